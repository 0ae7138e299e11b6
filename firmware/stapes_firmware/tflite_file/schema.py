"""How a `Graph`'s terms are spelled in TensorFlow Lite's schema."""

from typing import Literal

import tflite

from stapes_firmware.graph import OpKind

SCHEMA_VERSION = 3
FILE_IDENTIFIER = b"TFL3"

ACTIVATIONS: dict[Literal["none", "relu", "relu6"], int] = {
    "none": tflite.ActivationFunctionType.NONE,
    "relu": tflite.ActivationFunctionType.RELU,
    "relu6": tflite.ActivationFunctionType.RELU6,
}
PADDINGS: dict[Literal["same", "valid"], int] = {
    "same": tflite.Padding.SAME,
    "valid": tflite.Padding.VALID,
}
OPTIONS_TABLES = {
    OpKind.CONV_2D: "Conv2DOptions",
    OpKind.DEPTHWISE_CONV_2D: "DepthwiseConv2DOptions",
    OpKind.FULLY_CONNECTED: "FullyConnectedOptions",
    OpKind.ADD: "AddOptions",
    OpKind.SUB: "SubOptions",
    OpKind.MUL: "MulOptions",
    OpKind.AVERAGE_POOL_2D: "Pool2DOptions",
    OpKind.MAX_POOL_2D: "Pool2DOptions",
    OpKind.MEAN: "ReducerOptions",
    OpKind.REDUCE_MAX: "ReducerOptions",
    OpKind.CONCATENATION: "ConcatenationOptions",
    OpKind.RESHAPE: "ReshapeOptions",
    OpKind.SOFTMAX: "SoftmaxOptions",
}


def channel_axis(kind: OpKind) -> int:
    """The axis of an operator's weights along which the scales run."""
    return 3 if kind is OpKind.DEPTHWISE_CONV_2D else 0
