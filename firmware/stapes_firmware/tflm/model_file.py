"""A `.tflite` file as the interpreter sees it: every operator in it, before any is folded away."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import tflite
from numpy.typing import NDArray

from stapes_firmware.graph import ModelError, Tensor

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
    "PADV2": ("PADV2", "PadV2"),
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
}
_WIDE_TYPE_BYTES = {tflite.TensorType.INT32: 4, tflite.TensorType.FLOAT32: 4}
_END_TYPES = {
    tflite.TensorType.INT8: np.int8,
    tflite.TensorType.UINT8: np.uint8,
    tflite.TensorType.FLOAT32: np.float32,
}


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


@dataclass(frozen=True)
class ModelFile:
    content: bytes
    operators: tuple[str, ...]  # in the order that they run
    input: End
    output: End

    @classmethod
    def of(cls, content: bytes) -> Self:
        """`content` must have passed `read_tflite`, since the interpreter trusts what it reads."""
        model = tflite.Model.GetRootAs(content)
        subgraph = model.Subgraphs(0)
        operators = []
        for index in range(subgraph.OperatorsLength()):
            entry = model.OperatorCodes(subgraph.Operators(index).OpcodeIndex())
            code = max(entry.BuiltinCode(), entry.DeprecatedBuiltinCode())
            operators.append(tflite.BUILTIN_OPCODE2NAME[code])
        if unknown := sorted(set(operators) - set(KERNELS)):
            raise ModelError(f"the tflm engine does not register {', '.join(unknown)}")
        ends = (subgraph.Tensors(subgraph.Inputs(0)), subgraph.Tensors(subgraph.Outputs(0)))
        return cls(content, tuple(operators), *map(_end, ends))

    @property
    def kinds(self) -> list[str]:
        """The operators to register."""
        return sorted(set(self.operators))

    def layers(self) -> list[FileLayer]:
        model = tflite.Model.GetRootAs(self.content)
        subgraph = model.Subgraphs(0)
        operators = [subgraph.Operators(index) for index in range(len(self.operators))]
        uses = [{*op.InputsAsNumpy(), *op.OutputsAsNumpy()} - {-1} for op in operators]
        last_use = {tensor: step for step, used in enumerate(uses) for tensor in used}
        last_use[subgraph.Outputs(0)] = len(uses)
        seen: set[int] = set()
        alive: dict[int, int] = {}
        layers = []
        for step, (name, operator) in enumerate(zip(self.operators, operators, strict=True)):
            flash_bytes = 0
            for index in uses[step] - seen:
                tensor = subgraph.Tensors(index)
                if data_bytes := model.Buffers(tensor.Buffer()).DataLength():
                    flash_bytes += data_bytes + _scale_bytes(tensor.Quantization())
                else:
                    item_bytes = _WIDE_TYPE_BYTES.get(tensor.Type(), 1)
                    alive[index] = math.prod(_shape(tensor)) * item_bytes
            seen |= uses[step]
            output_shape = _shape(subgraph.Tensors(operator.Outputs(0)))
            layers.append(FileLayer(name, output_shape, flash_bytes, sum(alive.values())))
            alive = {index: size for index, size in alive.items() if last_use[index] > step}
        return layers


def _shape(tensor: Any) -> tuple[int, ...]:
    return tuple(tensor.Shape(axis) for axis in range(tensor.ShapeLength()))


def _scale_bytes(quantization: Any) -> int:
    """Zero points are left out, since tensors may share them."""
    return 4 * int(quantization.ScaleLength()) if quantization else 0


def _end(tensor: Any) -> End:
    return End(np.dtype(_END_TYPES[tensor.Type()]), math.prod(_shape(tensor)))
