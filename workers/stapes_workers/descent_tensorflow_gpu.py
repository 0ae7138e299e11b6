"""TensorFlow's part of `compiled_descent`. It also runs on a CPU, but slowly."""

from collections.abc import Callable, Iterable

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from stapes_workers import compiled_descent
from stapes_workers.compiled_descent import State, Step
from stapes_workers.network import Array
from stapes_workers.objective import Objective, Stretch


def descend(
    objective: Objective,
    weights: NDArray[np.float32],
    examples: tuple[Array, ...],
    stretches: Iterable[Stretch],
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    to_device = tf.identity  # a constant may stay on the host
    return compiled_descent.descend(
        objective, weights, examples, stretches, to_device, _with_gradient, _compile_loop
    )


def _with_gradient(loss_of: Callable[[Array], Array]) -> Callable[[Array], tuple[Array, Array]]:
    def both(weights: Array) -> tuple[Array, Array]:
        loss = loss_of(weights)
        return loss, tf.gradients(loss, weights)[0]

    return both


def _compile_loop(step: Step) -> Step:
    def run(examples: tuple[Array, ...], state: State, stretch: Stretch) -> tuple[State, Array]:
        def advance(index: Array, state: State, losses: Array) -> tuple[Array, State, Array]:
            state, loss = step(examples, state, Stretch._make(part[index] for part in stretch))
            return index + 1, state, tf.tensor_scatter_nd_update(losses, [[index]], [loss])

        steps = stretch.rows.shape[0]
        start = (0, state, tf.zeros(steps))
        _, state, losses = tf.while_loop(lambda index, *_: index < steps, advance, start)
        return state, losses

    compiled: Step = tf.function(run, jit_compile=True, autograph=False)
    return compiled
