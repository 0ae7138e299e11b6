"""Gradient descent on JAX, for GPUs: the data stays on the device and whole stretches compile."""

from collections.abc import Iterable

import jax
import numpy as np
from jax import numpy as jnp
from numpy.typing import NDArray

from stapes_workers.network import BatchStatistics, Array
from stapes_workers.objective import ADAM_BETAS, ADAM_EPSILON, Objective, Stretch


def descend(
    objective: Objective,
    weights: NDArray[np.float32],
    features: NDArray[np.int8],
    labels: NDArray[np.int32],
    stretches: Iterable[Stretch],
) -> NDArray[np.float32]:
    decay = objective.network.kernel_mask() * objective.recipe.weight_decay

    def run(state: Array, data: Array, stretch: Stretch) -> Array:
        def step(state: Array, drawn: Stretch) -> tuple[Array, None]:
            now, mean, square = state
            x, y = objective.batch(data[0], data[1], drawn.rows, drawn.dice)
            gradient = jax.grad(objective.loss)(now, x, y, BatchStatistics())
            mean += (gradient - mean) * (1 - ADAM_BETAS[0])
            square += (gradient**2 - square) * (1 - ADAM_BETAS[1])
            change = mean / (jnp.sqrt(square) + ADAM_EPSILON) + now * decay
            return (now - change * drawn.learning_rates, mean, square), None

        return jax.lax.scan(step, state, stretch)[0]

    compiled, data = jax.jit(run), jax.device_put((features, labels))
    state = jax.device_put((weights, np.zeros_like(weights), np.zeros_like(weights)))
    for stretch in stretches:
        state = compiled(state, data, stretch)
    return np.asarray(state[0])
