"""The operators and tensors of a `.tflite` file, as they stand in its tables."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

from stapes_firmware.graph import MAX_OPERANDS, MAX_OPS, MAX_RANK, ModelError, Tensor
from stapes_firmware.tflite_file import schema

INTEGER_TYPES = ("int32", "int64")
MOST_INTEGERS = 64  # in a tensor that holds a shape, axes or margins
_TYPE_NAMES = {
    code: name.lower() for name, code in vars(tflite.TensorType).items() if name.isupper()
}


@contextmanager
def refusing_damage() -> Iterator[None]:
    """Flatbuffers has no verifier for Python: a bad offset or number shows as any of these."""
    try:
        yield
    except (struct.error, LookupError, ValueError, TypeError, AttributeError, ArithmeticError) as e:
        raise ModelError("the .tflite file is damaged or cut short") from e


@dataclass(frozen=True)
class Operator:
    index: int
    name: str  # the schema's, never text from the file
    inputs: tuple[int, ...]  # indices of tensors
    outputs: tuple[int, ...]
    table: Any

    def options(self, name: str) -> Any:
        """None if the file leaves them out."""
        found = self.table.BuiltinOptions()
        if found is None:
            return None
        if self.table.BuiltinOptionsType() != getattr(tflite.BuiltinOptions, name):
            raise ValueError("options of another operator")
        options = getattr(tflite, name)()
        options.Init(found.Bytes, found.Pos)
        return options


class Tables:
    def __init__(self, content: bytes) -> None:
        self._model = tflite.Model.GetRootAs(content)
        if self._model.Version() != schema.SCHEMA_VERSION:
            raise ModelError(f"only version {schema.SCHEMA_VERSION} of .tflite is supported")
        self._subgraph = _item(self._model, "Subgraphs", 0)
        self.inputs = vector(self._subgraph, "Inputs")
        self.outputs = vector(self._subgraph, "Outputs")

    def operators(self) -> list[Operator]:
        count = self._subgraph.OperatorsLength()
        if count > MAX_OPS:
            raise ModelError(f"the model has more than {MAX_OPS} operators")
        tables = [self._subgraph.Operators(index) for index in range(count)]
        if sum(max(table.InputsLength(), table.OutputsLength()) for table in tables) > MAX_OPERANDS:
            raise ModelError(f"the model's operators have more than {MAX_OPERANDS} inputs in all")
        operators = []
        for index, table in enumerate(tables):
            entry = _item(self._model, "OperatorCodes", table.OpcodeIndex())
            code = max(entry.BuiltinCode(), entry.DeprecatedBuiltinCode())
            name = tflite.BUILTIN_OPCODE2NAME.get(code, f"number {code}")
            inputs, outputs = (tuple(vector(table, end).tolist()) for end in ("Inputs", "Outputs"))
            operators.append(Operator(index, name, inputs, outputs, table))
        return operators

    def type_of(self, index: int) -> str:
        return str(_TYPE_NAMES.get(self._entry(index).Type(), "unknown"))

    def shape_of(self, index: int) -> tuple[int, ...]:
        """Lengths that follow from a batch size that is left open are stored as 1."""
        entry = self._entry(index)
        if entry.ShapeLength() > MAX_RANK:
            raise ModelError(f"the model has a tensor of more than {MAX_RANK} dimensions")
        return tuple(vector(entry, "Shape").tolist())

    def has_open_length(self, index: int) -> bool:
        """On any axis but the batch's."""
        return bool((vector(self._entry(index), "ShapeSignature")[1:] < 0).any())

    def integers(self, index: int) -> NDArray[np.int64]:
        dtype = self.type_of(index)
        data = self._data(index, dtype) if dtype in INTEGER_TYPES else None
        if data is None and 0 in self.shape_of(index):
            return np.empty(0, np.int64)
        if data is None or data.size > MOST_INTEGERS:
            raise ModelError("a shape, an axis or a margin is not a short constant of integers")
        return data.astype(np.int64)

    def tensor(self, index: int, dtype: str = "int8", channel_axis: int = 0) -> Tensor:
        entry, shape = self._entry(index), self.shape_of(index)
        if (found := self.type_of(index)) != dtype:
            raise ModelError(
                f"the model has {found} tensors where {dtype} is needed: convert it with full "
                "int8 quantisation (a representative dataset, and TFLITE_BUILTINS_INT8)"
            )
        if entry.Sparsity() is not None:
            raise ModelError("the model has sparse tensors, which are not supported")
        quantization = entry.Quantization()
        scales = vector(quantization, "Scale").astype(np.float32, copy=False)
        zero_points = vector(quantization, "ZeroPoint")
        if np.any(zero_points != zero_points[:1]):
            raise ModelError("the model has a zero point for each channel, which is not supported")
        if len(shape) > 1 and scales.size > 1 and quantization.QuantizedDimension() != channel_axis:
            raise ModelError("the model has scales along an axis other than the output channels")
        zero_point = int(zero_points[0]) if zero_points.size else 0
        return Tensor(shape, scales, zero_point, self._data(index, dtype))

    def constant_bytes(self, index: int) -> int:
        """With its scales; 0 for a tensor that is computed."""
        data_bytes = self._content(index).size
        return data_bytes and data_bytes + vector(self._entry(index).Quantization(), "Scale").nbytes

    def _content(self, index: int) -> NDArray[np.uint8]:
        return vector(_item(self._model, "Buffers", self._entry(index).Buffer()), "Data")

    def _entry(self, index: int) -> Any:
        return _item(self._subgraph, "Tensors", index)

    def _data(self, index: int, dtype: str) -> NDArray[Any] | None:
        content = self._content(index)
        return content.view(dtype).reshape(self.shape_of(index)) if content.size else None


def vector(table: Any, field: str) -> NDArray[Any]:
    if table is None or not getattr(table, f"{field}Length")():
        return np.empty(0, np.uint8)
    return np.asarray(getattr(table, f"{field}AsNumpy")())


def _item(table: Any, field: str, index: int) -> Any:
    if not 0 <= index < getattr(table, f"{field}Length")():
        raise IndexError(field)
    return getattr(table, field)(index)
