"""Keras's EfficientNet-B0, with ImageNet weights from a file in timm's layout."""

import re
from pathlib import Path

import keras
import numpy as np
from keras import layers

from stapes_core.errors import FailureKind, JobError

# What those weights were trained with. Keras has another epsilon, and pads one side more.
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_EPSILON = 1e-5

_ENDS = {"stem_conv": "conv_stem", "stem_bn": "bn1", "top_conv": "conv_head", "top_bn": "bn2"}
_IN_BLOCK = {
    "expand_conv": "conv_pw",
    "expand_bn": "bn1",
    "dwconv": "conv_dw",
    "bn": "bn2",
    "se_reduce": "se.conv_reduce",
    "se_expand": "se.conv_expand",
    "project_conv": "conv_pwl",
    "project_bn": "bn3",
}
_IN_FIRST_BLOCK = _IN_BLOCK | {"bn": "bn1", "project_conv": "conv_pw", "project_bn": "bn2"}


def efficientnet_b0(shape: tuple[int, int, int], imagenet: Path | None) -> keras.Model:
    """From an image with values up to 255 to its 1,280 pooled features."""
    model = keras.applications.EfficientNetB0(False, None, input_shape=shape, pooling="avg")
    if not imagenet:
        return model
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    try:
        tensors = load_file(imagenet)
        for layer in model.layers:
            _adopt(layer, tensors)
    except (KeyError, ValueError, TypeError, SafetensorError) as error:
        message = f"The ImageNet file is not timm's `efficientnet_b0` as safetensors: {error}"
        raise JobError(FailureKind.MODEL_FAULT, message) from None
    return model


def _adopt(layer: layers.Layer, tensors: dict[str, np.typing.NDArray[np.float32]]) -> None:
    if isinstance(layer, layers.ZeroPadding2D):
        layer.padding = tuple((max(sides),) * 2 for sides in layer.padding)
    elif isinstance(layer, layers.Normalization):
        layer.set_weights([np.array(_MEAN), np.square(_DEVIATION), np.array(0)])
        layer.finalize_state()
    elif isinstance(layer, layers.BatchNormalization):
        layer.epsilon, name = _EPSILON, _timm_name(layer.name)
        roles = "weight", "bias", "running_mean", "running_var"
        layer.set_weights([tensors[f"{name}.{role}"] for role in roles])
    elif layer.weights:
        name = _timm_name(layer.name)
        axes = (2, 3, 0, 1) if isinstance(layer, layers.DepthwiseConv2D) else (2, 3, 1, 0)
        bias = [tensors[f"{name}.bias"]] if layer.use_bias else []
        layer.set_weights([tensors[f"{name}.weight"].transpose(axes), *bias])


def _timm_name(keras_name: str) -> str:
    if not (block := re.fullmatch(r"block(\d)([a-z])_(.+)", keras_name)):
        return _ENDS[keras_name]
    stage, repeat = int(block[1]) - 1, ord(block[2]) - ord("a")
    return f"blocks.{stage}.{repeat}.{(_IN_BLOCK if stage else _IN_FIRST_BLOCK)[block[3]]}"
