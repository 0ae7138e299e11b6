"""Gradient descent for GPUs, on either backend: a whole stretch of steps is one compiled call."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
from keras import ops
from numpy.typing import NDArray

from stapes_core.layers import Layer
from stapes_workers.network import Array, BatchStatistics, Network
from stapes_workers.objective import ADAM_BETAS, ADAM_EPSILON, Objective, Stretch

State = tuple[Array, Array, Array]
"""The weights, and Adam's two moments."""

Step = Callable[[tuple[Array, ...], State, Stretch], tuple[State, Array]]
"""(examples, state, what was drawn) → (new state, loss), for one step or for a stretch of them."""


def descend(
    objective: Objective,
    weights: NDArray[np.float32],
    examples: tuple[Array, ...],
    stretches: Iterable[Stretch],
    to_device: Callable[[Array], Array],
    with_gradient: Callable[[Callable[[Array], Array]], Callable[[Array], tuple[Array, Array]]],
    compile_loop: Callable[[Step], Step],
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The trained weights, and each step's loss."""
    objective = replace(objective, network=_MatrixNetwork(objective.network.layers))
    decay = objective.network.kernel_mask() * objective.recipe.weight_decay

    def step(data: tuple[Array, ...], state: State, drawn: Stretch) -> tuple[State, Array]:
        now, mean, square = state
        x, y = objective.batch(data, drawn.rows, drawn.dice)
        loss, gradient = with_gradient(lambda w: objective.loss(w, x, y, BatchStatistics()))(now)
        mean += (gradient - mean) * (1 - ADAM_BETAS[0])
        square += (gradient * gradient - square) * (1 - ADAM_BETAS[1])
        change = mean / (ops.sqrt(square) + ADAM_EPSILON) + now * decay
        return (now - change * drawn.learning_rates, mean, square), loss

    run, resident = compile_loop(step), tuple(map(to_device, examples))
    zeros = to_device(np.zeros_like(weights))
    state, steps, losses = (to_device(weights), zeros, zeros), 0, []
    for stretch in stretches:
        steps = max(steps, len(stretch.rows))
        state, stretch_losses = run(resident, state, _padded(stretch, steps))
        losses.append(stretch_losses)  # read only at the end, so that the host never waits
    return np.asarray(state[0]), np.concatenate(losses)[: objective.recipe.steps]


class _MatrixNetwork(Network):
    """Temporal layers as matrix products and plain sums: cuDNN is slow on tensors this small."""

    def apply(self, layer: Layer, inputs: list[Array], kernel: Array) -> Array:
        x = inputs[0]
        _, bands, frames, _ = x.shape
        if layer.kind in ("max_pool", "average_pool") and layer.window == (frames, bands):
            return (ops.max if layer.kind == "max_pool" else ops.mean)(x, (1, 2), keepdims=True)
        pointwise = layer.window == layer.stride == (1, 1)
        if layer.kind not in ("conv", "depthwise") or bands > 1 or pointwise:
            return super().apply(layer, inputs, kernel)
        starts = np.arange(layer.shape[0]) * layer.stride[0]
        padding = max((layer.shape[0] - 1) * layer.stride[0] + layer.window[0] - frames, 0)
        sources = starts[:, None] + np.arange(layer.window[0]) - padding // 2
        # A source outside the clip picks no frame, which pads with zeros.
        picks = ops.cast(ops.equal(sources[:, :, None], ops.arange(frames)), "float32")
        taps = ops.einsum("tkf,nfc->ntkc", picks, x[:, 0])
        if layer.kind == "depthwise":
            return ops.sum(taps * kernel[:, 0, :, 0], 2)[:, None]
        return ops.einsum("ntkc,kcd->ntd", taps, kernel[:, 0])[:, None]


def _padded(stretch: Stretch, steps: int) -> Stretch:
    """A shorter last stretch would compile anew. Steps at a learning rate of 0 move no weight."""
    missing = (0, steps - len(stretch.rows))
    return Stretch._make(np.pad(part, [missing] + [(0, 0)] * (part.ndim - 1)) for part in stretch)
