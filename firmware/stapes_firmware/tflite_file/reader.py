"""Reads a `.tflite` file into a `Graph`. No name or other text in the file is kept."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import tflite

from stapes_firmware.graph import (
    BINARY,
    CONVOLUTIONS,
    POOLS,
    REDUCTIONS,
    UNARY,
    WEIGHTED,
    Graph,
    ModelError,
    Op,
    OpKind,
    Tensor,
    broadcast_shape,
    check_graph,
)
from stapes_firmware.tflite_file import schema, shapes
from stapes_firmware.tflite_file.dilation import JOIN, ONLY_AROUND_A_CONVOLUTION, SPLIT, DealtOut
from stapes_firmware.tflite_file.tables import INTEGER_TYPES, Operator, Tables, refusing_damage

_Name = TypeVar("_Name")
_NO_TENSOR = -1
_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")
_SUPPORTED = {*OpKind, *shapes.RESHAPES, *_CONVERSIONS, SPLIT, JOIN}
_NOT_FOR_THE_INTERPRETER = (SPLIT, "REDUCE_PROD")  # as the converter writes them


def read_tflite(content: bytes) -> Graph:
    """Raises `ModelError` for a file that is damaged, too large, not int8, or uses other operators.

    A float or uint8 input or output is left out: the graph ends at the int8 tensor next to it.
    """
    if content[4:8] != schema.FILE_IDENTIFIER:
        raise ModelError("this is not a .tflite file")
    with refusing_damage():
        graph = _Reader(Tables(content)).graph()
    check_graph(graph)
    return graph


def _named(codes: Mapping[_Name, int], code: int, what: str, enumeration: type) -> _Name:
    for name, known in codes.items():
        if known == code:
            return name
    names = {value: name for name, value in vars(enumeration).items() if name.isupper()}
    raise ModelError(
        f"it uses the {what} {names.get(code, f'number {code}')}; "
        f"the supported ones are {', '.join(map(str, codes))}"
    )


class _Reader:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._ops: list[Op] = []
        # What each of the file's tensors stands for, by its index.
        self._tensors: dict[int, Tensor] = {}
        self._computed_shapes: dict[int, shapes.Integers] = {}
        self._dealt_out: dict[int, DealtOut] = {}

    def graph(self) -> Graph:
        tables = self._tables
        operators = tables.operators()
        unsupported = {
            operator.name
            for operator in operators
            if operator.name not in _SUPPORTED and not self._computes_a_shape(operator)
        }
        if unsupported:
            raise ModelError(
                f"the model uses operators that are not supported: {', '.join(sorted(unsupported))}"
                f". Supported are {', '.join(OpKind)}, and those that work out shapes"
            )
        if len(tables.inputs) != 1 or len(tables.outputs) != 1:
            raise ModelError("the model must have one input and one output")
        first, last = int(tables.inputs[0]), int(tables.outputs[0])
        if tables.has_open_length(first):
            raise ModelError("the model's input must have a fixed shape, but for the batch")
        for operator in [each for each in operators if each.name in _CONVERSIONS]:
            if operator.inputs == (first,) and tables.type_of(first) in ("float32", "uint8"):
                (first,) = operator.outputs
                operators.remove(operator)
            elif operator.outputs == (last,) and tables.type_of(last) in ("float32", "uint8"):
                (last,) = operator.inputs
                operators.remove(operator)
        source = self._tensor(first)
        for operator in operators:
            try:
                self._read(operator)
            except ModelError as error:
                raise ModelError(f"operator {operator.index} ({operator.name}): {error}") from None
        if any(operator.name in _NOT_FOR_THE_INTERPRETER for operator in operators):
            self._ops = [part for op in self._ops for part in _with_true_relu6(op)]
        return Graph(source, tuple(self._ops), self._tensor(last))

    def _computes_a_shape(self, operator: Operator) -> bool:
        return (
            operator.name in shapes.ARITHMETIC
            and self._tables.type_of(operator.outputs[0]) in INTEGER_TYPES
        )

    def _read(self, operator: Operator) -> None:
        name, (source, *arguments), (target,) = operator.name, operator.inputs, operator.outputs
        dealt_out = self._dealt_out.get(source)
        if name == "SHAPE":
            self._computed_shapes[target] = np.array(self._tensor(source).shape, np.int64)
        elif self._computes_a_shape(operator):
            inputs = [self._integers(index) for index in operator.inputs]
            self._computed_shapes[target] = shapes.evaluate(operator, inputs)
        elif name == "DEQUANTIZE":
            raise ModelError("the model must be int8 throughout, but for its input and output")
        elif name == SPLIT:
            block, margins = map(self._integers, arguments)
            self._dealt_out[target] = DealtOut(self._tensor(source), block, margins, operator.index)
        elif name == JOIN:
            if dealt_out is None:
                raise ModelError(ONLY_AROUND_A_CONVOLUTION)
            block, crops = map(self._integers, arguments)
            self._ops += dealt_out.joined(block, crops, operator.index)
            self._tensors[target] = self._ops[-1].output
        elif dealt_out is None:
            self._ops.append(self._op(operator, self._tensor(source)))
            self._tensors[target] = self._ops[-1].output
        elif name in shapes.RESHAPES:
            self._dealt_out[target] = dealt_out
        else:
            op = self._op(operator, self._tables.tensor(source))
            self._dealt_out[target] = dealt_out.convolved(op)

    def _op(self, operator: Operator, source: Tensor) -> Op:
        """The file's own shapes are wrong where they follow from an open batch size."""
        arguments, output = operator.inputs[1:], self._tables.tensor(operator.outputs[0])
        kind = OpKind.RESHAPE if operator.name in shapes.RESHAPES else OpKind(operator.name)
        op = Op(kind, (source,), output, file_indices=(operator.index,))
        shape = output.shape
        if kind is OpKind.RESHAPE:
            argument = self._integers(arguments[0]) if arguments else None
            if argument is not None or operator.name == "SQUEEZE":
                shape = shapes.reshaped(operator, source.shape, argument)
        elif kind is OpKind.PAD:
            margins = self._integers(arguments[0]).tolist()
            op = replace(op, margins=tuple((int(before), int(after)) for before, after in margins))
        elif kind in REDUCTIONS:
            op = replace(op, axes=_axes(self._integers(arguments[0]).ravel().tolist(), source))
        elif kind in UNARY:
            shape = source.shape
        else:
            options = operator.options(schema.OPTIONS_TABLES[kind])
            others = (
                self._weights(op, arguments) if kind in WEIGHTED else map(self._tensor, arguments)
            )
            op = _with_options(replace(op, inputs=(source, *others)), options)
            if kind in BINARY:
                shape = broadcast_shape(*op.inputs)
            elif kind is OpKind.SOFTMAX:
                shape = source.shape
            elif kind is OpKind.FULLY_CONNECTED:
                units, depth = op.inputs[1].shape
                keeps_dimensions = options is not None and options.KeepNumDims()
                shape = (
                    *(source.shape[:-1] if keeps_dimensions else [source.size // depth]),
                    units,
                )
        return replace(op, output=replace(output, shape=shape))

    def _weights(self, op: Op, indices: tuple[int, ...]) -> tuple[Tensor, Tensor]:
        axis = schema.channel_axis(op.kind)
        weights = self._tables.tensor(indices[0], channel_axis=axis)
        if len(indices) > 1 and indices[1] != _NO_TENSOR:
            return weights, self._tables.tensor(indices[1], "int32")
        zeros = np.broadcast_to(np.int32(0), weights.shape[axis])
        with np.errstate(all="ignore"):  # bad scales are refused later
            return weights, Tensor(
                zeros.shape, op.inputs[0].scales[:1] * weights.scales, data=zeros
            )

    def _tensor(self, index: int) -> Tensor:
        if index in self._dealt_out:
            raise ModelError(ONLY_AROUND_A_CONVOLUTION)
        if index not in self._tensors:
            self._tensors[index] = self._tables.tensor(index)
        return self._tensors[index]

    def _integers(self, index: int) -> shapes.Integers:
        computed = self._computed_shapes.get(index)
        return self._tables.integers(index) if computed is None else computed


def _with_true_relu6(op: Op) -> list[Op]:
    """TensorFlow Lite Micro's RELU6 ignores a change of scale, which its RELU carries out.

    A file that it can't run has no bytes of its to match, so there the result may as well be right.
    """
    if op.kind is not OpKind.RELU6:
        return [op]
    rescaled = replace(op.output)
    return [replace(op, kind=OpKind.RELU, output=rescaled), replace(op, inputs=(rescaled,))]


def _axes(listed: list[int], source: Tensor) -> tuple[int, ...]:
    return tuple(sorted({axis + len(source.shape) * (axis < 0) for axis in listed}))


def _with_options(op: Op, options: Any) -> Op:
    if op.kind is OpKind.SOFTMAX:
        return replace(op, beta=options.Beta())
    if options is None and op.kind in (*BINARY, OpKind.FULLY_CONNECTED):
        return op
    activation = _named(
        schema.ACTIVATIONS,
        options.FusedActivationFunction(),
        "activation",
        tflite.ActivationFunctionType,
    )
    op = replace(op, activation=activation)
    if op.kind is OpKind.CONCATENATION:
        return replace(op, axes=_axes([options.Axis()], op.inputs[0]))
    if op.kind is OpKind.FULLY_CONNECTED and options.WeightsFormat():
        raise ModelError("it has shuffled weights, which are not supported")
    if op.kind not in (*CONVOLUTIONS, *POOLS):
        return op
    padding = _named(schema.PADDINGS, options.Padding(), "padding", tflite.Padding)
    op = replace(op, padding=padding, stride=(options.StrideH(), options.StrideW()))
    if op.kind in POOLS:
        return replace(op, pool_size=(options.FilterHeight(), options.FilterWidth()))
    return replace(op, dilation=(options.DilationHFactor(), options.DilationWFactor()))
