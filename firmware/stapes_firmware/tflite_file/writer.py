"""Writes a `Graph` as a `.tflite` file, without TensorFlow's converter."""

from collections.abc import Mapping, Sequence
from typing import Any

import flatbuffers
import numpy as np
import tflite
from numpy.typing import ArrayLike

from stapes_firmware.graph import BINARY, POOLS, REDUCTIONS, Graph, Op, OpKind, Tensor, check_graph
from stapes_firmware.tflite_file import schema

_BUFFER_ALIGNMENT = 16  # the schema's force_align

# The first version of each operator that takes int8.
_INT8_VERSIONS = dict.fromkeys(OpKind, 2) | {
    OpKind.CONV_2D: 3,
    OpKind.DEPTHWISE_CONV_2D: 3,
    OpKind.FULLY_CONNECTED: 4,
    OpKind.RESHAPE: 1,
    OpKind.QUANTIZE: 1,
}
_KEEP_DIMENSIONS_VERSION = 5
_PER_CHANNEL_DENSE_VERSION = 12


def write_tflite(graph: Graph) -> bytes:
    """The same graph always gives the same bytes. Raises `ModelError` for an invalid one."""
    check_graph(graph)
    return _Writer().model(graph)


def _version(op: Op) -> int:
    if op.kind is OpKind.FULLY_CONNECTED:
        if op.inputs[1].scales.size > 1:
            return _PER_CHANNEL_DENSE_VERSION
        if _keeps_dimensions(op):
            return _KEEP_DIMENSIONS_VERSION
    return _INT8_VERSIONS[op.kind]


def _keeps_dimensions(dense: Op) -> bool:
    return len(dense.output.shape) != 2


class _Writer:
    def __init__(self) -> None:
        self._builder = flatbuffers.Builder(1 << 16)
        self._buffers = [self._table("Buffer")]  # by convention, buffer 0 is empty
        self._tensors: list[int] = []
        self._tensor_indices: dict[Tensor, int] = {}
        self._codes: dict[tuple[OpKind, int], int] = {}
        self._vectors: dict[tuple[str, bytes], int] = {}

    def model(self, graph: Graph) -> bytes:
        inputs = [self._tensor(graph.input, name="input")]
        outputs = [self._tensor(graph.output, name="output")]
        operators = [self._operator(op) for op in graph.ops]
        subgraph = self._table(
            "SubGraph",
            Tensors=self._tables(self._tensors),
            Inputs=self._vector(inputs, "<i4"),
            Outputs=self._vector(outputs, "<i4"),
            Operators=self._tables(operators),
        )
        codes = []
        for kind, version in self._codes:
            code = getattr(tflite.BuiltinOperator, kind)
            codes.append(
                self._table(
                    "OperatorCode", DeprecatedBuiltinCode=code, BuiltinCode=code, Version=version
                )
            )
        model = self._table(
            "Model",
            Version=schema.SCHEMA_VERSION,
            OperatorCodes=self._tables(codes),
            Subgraphs=self._tables([subgraph]),
            Description=self._builder.CreateString("Stapes"),
            Buffers=self._tables(self._buffers),
        )
        self._builder.Finish(model, schema.FILE_IDENTIFIER)
        return bytes(self._builder.Output())

    def _operator(self, op: Op) -> int:
        inputs = [
            self._tensor(tensor, axis=schema.channel_axis(op.kind) if position == 1 else 0)
            for position, tensor in enumerate(op.inputs)
        ]
        arguments = {OpKind.RESHAPE: op.output.shape, OpKind.PAD: op.margins}
        arguments |= dict.fromkeys(REDUCTIONS, op.axes)
        if op.kind in arguments:
            array = np.array(arguments[op.kind], np.int32)
            inputs.append(self._tensor(Tensor(array.shape, np.empty(0, np.float32), data=array)))
        fields = {
            "OpcodeIndex": self._codes.setdefault((op.kind, _version(op)), len(self._codes)),
            "Inputs": self._vector(inputs, "<i4"),
            "Outputs": self._vector([self._tensor(op.output)], "<i4"),
        }
        if table := schema.OPTIONS_TABLES.get(op.kind):
            fields["BuiltinOptionsType"] = getattr(tflite.BuiltinOptions, table)
            fields["BuiltinOptions"] = self._table(table, **self._options(op))
        return self._table("Operator", **fields)

    def _options(self, op: Op) -> Mapping[str, float]:
        if op.kind is OpKind.RESHAPE:
            return {"NewShape": self._vector(op.output.shape, "<i4")}
        if op.kind in REDUCTIONS:
            return {"KeepDims": len(op.output.shape) == len(op.inputs[0].shape)}
        if op.kind is OpKind.CONCATENATION:
            return {"Axis": op.axes[0]}
        if op.kind is OpKind.SOFTMAX:
            return {"Beta": op.beta}
        options = {"FusedActivationFunction": schema.ACTIVATIONS[op.activation]}
        if op.kind in BINARY:
            return options
        if op.kind is OpKind.FULLY_CONNECTED:
            return options | {"KeepNumDims": _keeps_dimensions(op)}
        options["Padding"] = schema.PADDINGS[op.padding]
        options["StrideH"], options["StrideW"] = op.stride
        if op.kind in POOLS:
            options["FilterHeight"], options["FilterWidth"] = op.pool_size
        else:
            options["DilationHFactor"], options["DilationWFactor"] = op.dilation
        if op.kind is OpKind.DEPTHWISE_CONV_2D:
            options["DepthMultiplier"] = op.output.shape[3] // op.inputs[0].shape[3]
        return options

    def _tensor(self, tensor: Tensor, axis: int = 0, name: str | None = None) -> int:
        if tensor in self._tensor_indices:
            return self._tensor_indices[tensor]
        fields = {"Shape": self._vector(tensor.shape, "<i4"), "Type": tflite.TensorType.INT8}
        if name:
            fields["Name"] = self._builder.CreateString(name)
        if tensor.scales.size:
            fields["Quantization"] = self._table(
                "QuantizationParameters",
                Scale=self._vector(tensor.scales, "<f4"),
                ZeroPoint=self._vector(np.full(tensor.scales.size, tensor.zero_point), "<i8"),
                QuantizedDimension=axis,
            )
        if tensor.data is not None:
            if tensor.data.dtype == np.int32:
                fields["Type"] = tflite.TensorType.INT32
            content = tensor.data.astype(tensor.data.dtype.newbyteorder("<")).tobytes()
            self._builder.Prep(_BUFFER_ALIGNMENT, len(content))
            fields["Buffer"] = len(self._buffers)
            self._buffers.append(
                self._table("Buffer", Data=self._builder.CreateByteVector(content))
            )
        self._tensor_indices[tensor] = len(self._tensors)
        self._tensors.append(self._table("Tensor", **fields))
        return self._tensor_indices[tensor]

    def _table(self, table: str, **fields: Any) -> int:
        getattr(tflite, f"{table}Start")(self._builder)
        for field, value in fields.items():
            getattr(tflite, f"{table}Add{field}")(self._builder, value)
        return int(self._builder.EndObject())

    def _vector(self, values: ArrayLike, dtype: str) -> int:
        """Equal vectors are stored once: zero points alone take 8 bytes for each channel."""
        array = np.asarray(values, dtype).ravel()
        key = dtype, array.tobytes()
        if key not in self._vectors:
            self._vectors[key] = self._builder.CreateNumpyVector(array)
        return self._vectors[key]

    def _tables(self, offsets: Sequence[int]) -> int:
        self._builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self._builder.PrependUOffsetTRelative(offset)
        return int(self._builder.EndVector())
