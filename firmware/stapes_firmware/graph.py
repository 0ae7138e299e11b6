"""An int8 network as plain data: what a `.tflite` file holds, and what the compiler reads."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

import numpy as np
from numpy.typing import NDArray


class OpKind(StrEnum):
    """Named as in TensorFlow Lite's schema."""

    CONV_2D = "CONV_2D"
    DEPTHWISE_CONV_2D = "DEPTHWISE_CONV_2D"
    FULLY_CONNECTED = "FULLY_CONNECTED"
    ADD = "ADD"
    AVERAGE_POOL_2D = "AVERAGE_POOL_2D"
    MAX_POOL_2D = "MAX_POOL_2D"
    RESHAPE = "RESHAPE"


@dataclass(frozen=True, eq=False)
class Tensor:
    """real = scale · (q − zero point). Layouts are TensorFlow Lite's; activations are NHWC."""

    shape: tuple[int, ...]
    scales: NDArray[np.float32]  # one, or one for each output channel of a weight or bias
    zero_point: int = 0
    data: NDArray[np.int8] | NDArray[np.int32] | None = None  # None for an activation


@dataclass(frozen=True, eq=False)
class Op:
    kind: OpKind
    inputs: tuple[Tensor, ...]  # for a weighted operator: activation, weights, bias
    output: Tensor
    activation: Literal["none", "relu", "relu6"] = "none"
    padding: Literal["same", "valid"] = "valid"
    stride: tuple[int, int] = (1, 1)  # height, width
    dilation: tuple[int, int] = (1, 1)
    pool_size: tuple[int, int] = (1, 1)


@dataclass(frozen=True, eq=False)
class Graph:
    input: Tensor
    ops: tuple[Op, ...]  # in the order that they run
    output: Tensor
