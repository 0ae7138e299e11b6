"""JAX's part of `compiled_descent`."""

from collections.abc import Callable, Iterable
from functools import partial

import jax
import numpy as np
from numpy.typing import NDArray

from stapes_workers import compiled_descent
from stapes_workers.compiled_descent import State, Step
from stapes_workers.gpus import was_given_one
from stapes_workers.network import Array
from stapes_workers.objective import Objective, Stretch

was_given_one(lambda: jax.default_backend() == "gpu")


def descend(
    objective: Objective,
    weights: NDArray[np.float32],
    examples: tuple[Array, ...],
    stretches: Iterable[Stretch],
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The trained weights, and each step's loss. `examples` are for `Objective.batch`."""
    return compiled_descent.descend(
        objective, weights, examples, stretches, jax.device_put, jax.value_and_grad, _compile_loop
    )


def for_inference(function: Callable[..., Array]) -> Callable[..., Array]:
    """One program for the host: JAX would compile each operation, and more slowly for a GPU."""
    compiled, host = jax.jit(function), jax.devices("cpu")[0]
    return lambda *arguments: jax.device_get(compiled(*jax.device_put(arguments, host)))


def _compile_loop(step: Step) -> Step:
    def run(examples: tuple[Array, ...], state: State, stretch: Stretch) -> Array:
        return jax.lax.scan(partial(step, examples), state, stretch)

    compiled: Step = jax.jit(run)
    return compiled
