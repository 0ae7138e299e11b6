"""Gradient descent on JAX, for GPUs: the data stays on the device and whole stretches compile."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import jax
import numpy as np
from jax import numpy as jnp
from numpy.typing import NDArray

from stapes_core.layers import Layer
from stapes_workers.network import Array, BatchStatistics, Network
from stapes_workers.objective import ADAM_BETAS, ADAM_EPSILON, Objective, Stretch

# Every candidate is a new program, and compiling takes longer than a short training. Trying out
# kernels, or generating them for matrix products, takes several times as long again.
_COMPILER_OPTIONS = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}


class _MatrixNetwork(Network):
    """Temporal layers as matrix products and plain sums: cuDNN is slow on tensors this small."""

    def apply(self, layer: Layer, inputs: list[Array], kernel: Array) -> Array:
        x = inputs[0]
        _, bands, frames, _ = x.shape
        if layer.kind in ("max_pool", "average_pool") and layer.window == (frames, bands):
            return (jnp.max if layer.kind == "max_pool" else jnp.mean)(x, (1, 2), keepdims=True)
        pointwise = layer.window == layer.stride == (1, 1)
        if layer.kind not in ("conv", "depthwise") or bands > 1 or pointwise:
            return super().apply(layer, inputs, kernel)
        starts = jnp.arange(layer.shape[0]) * layer.stride[0]
        padding = max((layer.shape[0] - 1) * layer.stride[0] + layer.window[0] - frames, 0)
        sources = starts[:, None] + jnp.arange(layer.window[0]) - padding // 2
        # A source outside the clip picks no frame, which pads with zeros.
        taps = jnp.einsum("tkf,nfc->ntkc", jax.nn.one_hot(sources, frames), x[:, 0])
        if layer.kind == "depthwise":
            return (taps * kernel[:, 0, :, 0]).sum(2)[:, None]
        return jnp.einsum("ntkc,kcd->ntd", taps, kernel[:, 0])[:, None]


def descend(
    objective: Objective,
    weights: NDArray[np.float32],
    examples: tuple[Array, ...],
    stretches: Iterable[Stretch],
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The trained weights, and each step's loss. `examples` are for `Objective.batch`."""
    objective = replace(objective, network=_MatrixNetwork(objective.network.layers))
    decay = objective.network.kernel_mask() * objective.recipe.weight_decay

    def run(state: Array, data: Array, stretch: Stretch) -> Array:
        def step(state: Array, drawn: Stretch) -> tuple[Array, Array]:
            now, mean, square = state
            x, y = objective.batch(data, drawn.rows, drawn.dice)
            loss, gradient = jax.value_and_grad(objective.loss)(now, x, y, BatchStatistics())
            mean += (gradient - mean) * (1 - ADAM_BETAS[0])
            square += (gradient**2 - square) * (1 - ADAM_BETAS[1])
            change = mean / (jnp.sqrt(square) + ADAM_EPSILON) + now * decay
            return (now - change * drawn.learning_rates, mean, square), loss

        return jax.lax.scan(step, state, stretch)

    compiled = jax.jit(run, compiler_options=_COMPILER_OPTIONS)
    data = jax.device_put(examples)
    state = jax.device_put((weights, np.zeros_like(weights), np.zeros_like(weights)))
    steps, losses = 0, []
    for stretch in stretches:
        steps = max(steps, len(stretch.rows))
        state, stretch_losses = compiled(state, data, _padded(stretch, steps))
        losses.append(stretch_losses)
    return np.asarray(state[0]), np.concatenate(losses)[: objective.recipe.steps]


def for_inference(function: Callable[..., Array]) -> Callable[..., Array]:
    """One program for the host: JAX would compile each operation, and more slowly for a GPU."""
    compiled, host = jax.jit(function), jax.devices("cpu")[0]
    return lambda *arguments: jax.device_get(compiled(*jax.device_put(arguments, host)))


def _padded(stretch: Stretch, steps: int) -> Stretch:
    """A shorter last stretch would compile anew. Steps at a learning rate of 0 move no weight."""
    missing = (0, steps - len(stretch.rows))
    return Stretch._make(np.pad(part, [missing] + [(0, 0)] * (part.ndim - 1)) for part in stretch)
