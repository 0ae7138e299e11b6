"""A `.tflite` file as the interpreter sees it: every operator in it, before any is folded away."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stapes_firmware.graph import ModelError, Tensor
from stapes_firmware.tflite_file.tables import Tables, refusing_damage

# Operator → what follows `Register_` for its smallest int8 kernel, and `Parse` for its options.
KERNELS = {
    "ADD": ("ADD_INT8", "Add"),
    "AVERAGE_POOL_2D": ("AVERAGE_POOL_2D_INT8", "Pool"),
    "BATCH_TO_SPACE_ND": ("BATCH_TO_SPACE_ND", "BatchToSpaceNd"),
    "CONCATENATION": ("CONCATENATION", "Concatenation"),
    "CONV_2D": ("CONV_2D_INT8", "Conv2D"),
    "DEPTHWISE_CONV_2D": ("DEPTHWISE_CONV_2D_INT8", "DepthwiseConv2D"),
    "DEQUANTIZE": ("DEQUANTIZE", "Dequantize"),
    "EXPAND_DIMS": ("EXPAND_DIMS", "ExpandDims"),
    "FULLY_CONNECTED": ("FULLY_CONNECTED_INT8", "FullyConnected"),
    "LOGISTIC": ("LOGISTIC", "Logistic"),
    "MAX_POOL_2D": ("MAX_POOL_2D_INT8", "Pool"),
    "MEAN": ("MEAN", "Reducer"),
    "MUL": ("MUL_INT8", "Mul"),
    "PACK": ("PACK", "Pack"),
    "PAD": ("PAD", "Pad"),
    "QUANTIZE": ("QUANTIZE", "Quantize"),
    "REDUCE_MAX": ("REDUCE_MAX", "Reducer"),
    "RELU": ("RELU", "Relu"),
    "RELU6": ("RELU6", "Relu6"),
    "RESHAPE": ("RESHAPE", "Reshape"),
    "SHAPE": ("SHAPE", "Shape"),
    "SOFTMAX": ("SOFTMAX_INT8", "Softmax"),
    "SPACE_TO_BATCH_ND": ("SPACE_TO_BATCH_ND", "SpaceToBatchNd"),
    "SQUEEZE": ("SQUEEZE", "Squeeze"),
    "STRIDED_SLICE": ("STRIDED_SLICE", "StridedSlice"),
    "SUB": ("SUB", "Sub"),
    # For kapre's STFT, which the compiler refuses but the interpreter can be timed on.
    "GATHER": ("GATHER", "Gather"),
    "SLICE": ("SLICE", "Slice"),
    "SQRT": ("SQRT", "Sqrt"),
    "SUM": ("SUM", "Reducer"),
}
_NO_TENSOR = -1
_FIX_THE_BATCH = "convert the model with a batch size of 1, as in `Input(shape, batch_size=1)`"


@dataclass(frozen=True)
class End:
    """The model's input or output."""

    dtype: np.dtype[Any]
    size: int

    @property
    def size_bytes(self) -> int:
        return self.size * self.dtype.itemsize

    def from_int8(self, values: NDArray[np.int8], inner: Tensor) -> bytes:
        """What the model's first operator quantises to `values`, of the tensor `inner`."""
        if self.dtype == np.float32:
            return bytes(((values.astype(np.float32) - inner.zero_point) * inner.scales[0]).data)
        return (values.astype(np.int16) + self._offset).astype(self.dtype).tobytes()

    def to_int8(self, content: bytes, inner: Tensor) -> NDArray[np.int8]:
        values = np.frombuffer(content, self.dtype)
        if self.dtype == np.float32:
            return np.asarray(np.rint(values / inner.scales[0]) + inner.zero_point, np.int8)
        return np.asarray(values.astype(np.int16) - self._offset, np.int8)

    @property
    def _offset(self) -> int:
        return 128 if self.dtype == np.uint8 else 0


@dataclass(frozen=True)
class FileLayer:
    operator: str
    output_shape: tuple[int, ...]
    flash_bytes: int  # constants that no earlier operator uses, with their scales
    ram_bytes: int  # the tensors alive while it runs


class ModelFile:
    """`content` must have passed `read_tflite`, since the interpreter trusts what it reads."""

    @refusing_damage()
    def __init__(self, content: bytes) -> None:
        self.content = content
        self._tables = tables = Tables(content)
        self._operators = tables.operators()
        self.kinds = sorted({operator.name for operator in self._operators})  # to register
        if unknown := [kind for kind in self.kinds if kind not in KERNELS]:
            raise ModelError(f"the tflm engine can't run {', '.join(unknown)}: {_FIX_THE_BATCH}")
        for operator in self._operators:
            if operator.name == "GATHER" and tables.type_of(operator.inputs[0]) == "int32":
                raise ModelError(f"the tflm engine can't run GATHER on a shape: {_FIX_THE_BATCH}")
            # The interpreter never resizes a tensor, so it would give a wrong result.
            if operator.name == "SPACE_TO_BATCH_ND":
                batches = tables.integers(operator.inputs[1]).prod()
                if tables.shape_of(operator.outputs[0])[0] != batches:
                    raise ModelError(f"the tflm engine can't run this dilation: {_FIX_THE_BATCH}")
        self.input, self.output = (
            End(np.dtype(tables.type_of(index)), math.prod(tables.shape_of(index)))
            for index in (tables.inputs[0], tables.outputs[0])
        )

    @refusing_damage()
    def layers(self) -> list[FileLayer]:
        tables = self._tables
        uses = [{*op.inputs, *op.outputs} - {_NO_TENSOR} for op in self._operators]
        last_use = {tensor: step for step, used in enumerate(uses) for tensor in used}
        last_use[tables.outputs[0]] = len(uses)
        seen: set[int] = set()
        alive: dict[int, int] = {}
        layers = []
        for step, operator in enumerate(self._operators):
            flash_bytes = 0
            for index in uses[step] - seen:
                if constant_bytes := tables.constant_bytes(index):
                    flash_bytes += constant_bytes
                else:
                    item_bytes = np.dtype(tables.type_of(index)).itemsize
                    alive[index] = math.prod(tables.shape_of(index)) * item_bytes
            seen |= uses[step]
            output_shape = tables.shape_of(operator.outputs[0])
            layers.append(FileLayer(operator.name, output_shape, flash_bytes, sum(alive.values())))
            alive = {index: size for index, size in alive.items() if last_use[index] > step}
        return layers
