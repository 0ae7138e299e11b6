"""Reads a `.tflite` file into a `Graph`. No name or other text in the file is kept."""

import struct
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import tflite
from numpy.typing import NDArray

from stapes_firmware.graph import (
    MAX_OPS,
    POOLS,
    WEIGHTED,
    Graph,
    ModelError,
    Op,
    OpKind,
    Tensor,
    check_graph,
)
from stapes_firmware.tflite_file import schema

_Name = TypeVar("_Name")
_MAX_RANK = 8
_NO_TENSOR = -1
_TYPE_NAMES = {
    code: name.lower() for name, code in vars(tflite.TensorType).items() if name.isupper()
}


def read_tflite(content: bytes, *, drop_final_softmax: bool = False) -> Graph:
    """Raises `ModelError` for a file that is damaged, not int8, or uses other operators.

    With `drop_final_softmax`, a model that ends in a softmax is read up to its logits.
    """
    if content[4:8] != schema.FILE_IDENTIFIER:
        raise ModelError("this is not a .tflite file")
    try:
        graph = _Reader(content).graph(drop_final_softmax)
    except (struct.error, IndexError, ValueError, TypeError, AttributeError) as error:
        # Flatbuffers has no verifier for Python: a bad offset shows as any of these.
        raise ModelError("the .tflite file is damaged or cut short") from error
    check_graph(graph)
    return graph


def _vector(table: Any, field: str) -> NDArray[Any]:
    if table is None or not getattr(table, f"{field}Length")():
        return np.empty(0, np.uint8)
    return np.asarray(getattr(table, f"{field}AsNumpy")())


def _item(table: Any, field: str, index: int) -> Any:
    if not 0 <= index < getattr(table, f"{field}Length")():
        raise IndexError(field)
    return getattr(table, field)(index)


def _named(codes: Mapping[_Name, int], code: int, what: str) -> _Name:
    for name, known in codes.items():
        if known == code:
            return name
    raise ModelError(f"the model uses {what} other than {', '.join(map(str, codes))}")


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._model = tflite.Model.GetRootAs(content)
        if self._model.Version() != schema.SCHEMA_VERSION:
            raise ModelError(f"only version {schema.SCHEMA_VERSION} of .tflite is supported")
        self._subgraph = _item(self._model, "Subgraphs", 0)
        self._tensors: dict[int, Tensor] = {}

    def graph(self, drop_final_softmax: bool) -> Graph:
        count = self._subgraph.OperatorsLength()
        if count > MAX_OPS:
            raise ModelError(f"the model has more than {MAX_OPS} operators")
        operators = [self._subgraph.Operators(index) for index in range(count)]
        names = [self._operator_name(operator) for operator in operators]
        inputs, outputs = _vector(self._subgraph, "Inputs"), _vector(self._subgraph, "Outputs")
        if drop_final_softmax and names[-1:] == ["SOFTMAX"]:
            names.pop()
            outputs = _vector(operators.pop(), "Inputs")[:1]
        if unsupported := sorted(set(names) - set(OpKind)):
            raise ModelError(
                f"the model uses operators that are not supported: {', '.join(unsupported)}. "
                f"It must be int8 from input to output, and made of {', '.join(OpKind)}"
            )
        if len(inputs) != 1 or len(outputs) != 1:
            raise ModelError("the model must have one input and one output")
        ops = tuple(map(self._op, map(OpKind, names), operators))
        ops = tuple(replace(op, file_indices=(index,)) for index, op in enumerate(ops))
        return Graph(self._tensor(inputs[0]), ops, self._tensor(outputs[0]))

    def _operator_name(self, operator: Any) -> str:
        entry = _item(self._model, "OperatorCodes", operator.OpcodeIndex())
        code = max(entry.BuiltinCode(), entry.DeprecatedBuiltinCode())
        return str(tflite.BUILTIN_OPCODE2NAME.get(code, f"number {code}"))

    def _op(self, kind: OpKind, operator: Any) -> Op:
        indices = _vector(operator, "Inputs")
        (output,) = map(self._tensor, _vector(operator, "Outputs")[:2])
        inputs = [self._tensor(indices[0])]
        if kind is OpKind.ADD:
            inputs.append(self._tensor(indices[1]))
        elif kind in WEIGHTED:
            weights = self._tensor(indices[1], axis=schema.channel_axis(kind))
            if len(indices) > 2 and indices[2] != _NO_TENSOR:
                bias = self._tensor(indices[2], "int32")
            else:
                zeros = np.broadcast_to(np.int32(0), weights.shape[schema.channel_axis(kind)])
                bias = Tensor(zeros.shape, inputs[0].scales[:1] * weights.scales, data=zeros)
            inputs += [weights, bias]
        op = Op(kind, tuple(inputs), output)
        return op if kind is OpKind.RESHAPE else self._with_options(op, operator)

    def _with_options(self, op: Op, operator: Any) -> Op:
        table, name = operator.BuiltinOptions(), schema.OPTIONS_TABLES[op.kind]
        has_window = op.kind not in (OpKind.ADD, OpKind.FULLY_CONNECTED)
        if table is None and not has_window:
            return op
        if operator.BuiltinOptionsType() != getattr(tflite.BuiltinOptions, name):
            raise ValueError("options of another operator")
        options = getattr(tflite, name)()
        options.Init(table.Bytes, table.Pos)
        activation = _named(schema.ACTIVATIONS, options.FusedActivationFunction(), "an activation")
        op = replace(op, activation=activation)
        if op.kind is OpKind.FULLY_CONNECTED and options.WeightsFormat():
            raise ModelError("the model has shuffled weights, which are not supported")
        if not has_window:
            return op
        padding = _named(schema.PADDINGS, options.Padding(), "a padding")
        op = replace(op, padding=padding, stride=(options.StrideH(), options.StrideW()))
        if op.kind in POOLS:
            return replace(op, pool_size=(options.FilterHeight(), options.FilterWidth()))
        return replace(op, dilation=(options.DilationHFactor(), options.DilationWFactor()))

    def _tensor(self, index: int, dtype: str = "int8", axis: int = 0) -> Tensor:
        index = int(index)
        if index not in self._tensors:
            entry = _item(self._subgraph, "Tensors", index)
            self._tensors[index] = self._read_tensor(entry, dtype, axis)
        return self._tensors[index]

    def _read_tensor(self, entry: Any, dtype: str, axis: int) -> Tensor:
        if (found := _TYPE_NAMES.get(entry.Type(), "unknown")) != dtype:
            raise ModelError(
                f"the model has {found} tensors where {dtype} is needed: "
                "convert it with full int8 quantisation, input and output included"
            )
        if entry.Sparsity() is not None:
            raise ModelError("the model has sparse tensors, which are not supported")
        if entry.ShapeLength() > _MAX_RANK:
            raise ModelError(f"the model has a tensor of more than {_MAX_RANK} dimensions")
        shape = tuple(_vector(entry, "Shape").tolist())
        quantization = entry.Quantization()
        scales = _vector(quantization, "Scale").astype(np.float32, copy=False)
        zero_points = _vector(quantization, "ZeroPoint")
        if np.any(zero_points != zero_points[:1]):
            raise ModelError("the model has a zero point for each channel, which is not supported")
        if len(shape) > 1 and scales.size > 1 and quantization.QuantizedDimension() != axis:
            raise ModelError("the model has scales along an axis other than the output channels")
        content = _vector(_item(self._model, "Buffers", entry.Buffer()), "Data")
        data = content.view(dtype).reshape(shape) if content.size else None
        return Tensor(shape, scales, int(zero_points[0]) if zero_points.size else 0, data)
