"""Gradient descent on TensorFlow. On a CPU, one traced step is called in a plain loop."""

from collections.abc import Callable, Iterable

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from stapes_workers.gpus import was_given_one
from stapes_workers.network import BATCH_NORM_EPSILON, Array
from stapes_workers.objective import ADAM_BETAS, ADAM_EPSILON, Objective, Stretch

# One thread gives the same sums in the same order on any machine, and a pool fills the cores.
tf.config.threading.set_inter_op_parallelism_threads(1)
tf.config.threading.set_intra_op_parallelism_threads(1)
# Optimising a graph this small takes longer than it saves.
tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})

ON_GPU = was_given_one(lambda: bool(tf.config.list_physical_devices("GPU")))


def descend(
    objective: Objective,
    weights: NDArray[np.float32],
    examples: tuple[Array, ...],
    stretches: Iterable[Stretch],
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The trained weights, and each step's loss. `examples` are for `Objective.batch`."""
    if ON_GPU:
        from stapes_workers import descent_tensorflow_gpu

        return descent_tensorflow_gpu.descend(objective, weights, examples, stretches)
    variable = tf.Variable(weights)
    moments = [tf.Variable(np.zeros_like(weights)) for _ in range(2)]
    decay = objective.network.kernel_mask() * objective.recipe.weight_decay
    data = tuple(map(tf.constant, examples))

    def step(rows: Array, dice: Array, learning_rate: Array) -> Array:
        x, y = objective.batch(data, rows, dice)
        now = variable.read_value()
        loss = objective.loss(now, x, y, _batch_norm)
        (gradient,) = tf.gradients(loss, now)
        with tf.control_dependencies([gradient]):
            variable.assign_sub(now * decay * learning_rate)
        # The warm-up stands in for Adam's bias correction.
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=moments[0].handle,
            v=moments[1].handle,
            beta1_power=0.0,
            beta2_power=0.0,
            lr=learning_rate,
            beta1=ADAM_BETAS[0],
            beta2=ADAM_BETAS[1],
            epsilon=ADAM_EPSILON,
            grad=gradient,
        )
        return loss

    traced, losses = None, []
    for stretch in stretches:
        for arguments in zip(*map(tf.unstack, stretch), strict=True):
            traced = traced or tf.function(step, autograph=False).get_concrete_function(*arguments)
            losses.append(float(traced(*arguments)))
    return np.asarray(variable.numpy()), np.array(losses, np.float32)


def for_inference(function: Callable[..., Array]) -> Callable[..., Array]:
    """For a few calls, tracing takes longer than it saves. A GPU would round sums more coarsely."""

    def on_host(*arguments: Array) -> Array:
        with tf.device("CPU"):
            return function(*arguments)

    return on_host


def _batch_norm(_: int, x: Array, gain: Array, offset: Array) -> Array:
    return tf.compat.v1.nn.fused_batch_norm(x, gain, offset, epsilon=BATCH_NORM_EPSILON)[0]
