"""The layout of a temporal network that suits CMSIS-NN. The compiled engine is as fast on both."""

from dataclasses import replace

from stapes_firmware.graph import POOLS, WEIGHTED, Graph, OpKind, Tensor

_TURNABLE = (*WEIGHTED, *POOLS, OpKind.ADD, OpKind.RESHAPE)


def time_along_width(graph: Graph) -> Graph:
    """Lays the tensors [1, time, 1, channels] that end a network out as Keras's Conv1D does.

    No byte of the input or output changes. CMSIS-NN's kernels work a row at a time, so they take
    up to three times as long on rows of one value.
    """
    for start in range(len(graph.ops)):
        reshapes = graph.ops[start].kind is OpKind.RESHAPE
        if (start == 0 or reshapes) and (turned := _turn_from(graph, start, reshapes)):
            return turned
    return graph


def _turn_from(graph: Graph, start: int, after_reshape: bool) -> Graph | None:
    first = graph.ops[start].output if after_reshape else graph.input
    if len(first.shape) != 4 or first.shape[2] != 1:
        return None
    turned = {first: _turn(first)}
    ops = list(graph.ops[: start + after_reshape])
    if after_reshape:
        ops[-1] = replace(ops[-1], output=turned[first])
    for op in graph.ops[len(ops) :]:
        if op.kind not in _TURNABLE or not turned.keys() >= set(op.sources):
            return None
        if any(
            len(tensor.shape) == 4 and tensor.shape[2] != 1 for tensor in (*op.inputs, op.output)
        ):
            return None
        if op.kind is OpKind.ADD and len({len(tensor.shape) for tensor in op.inputs}) > 1:
            return None
        turned[op.output] = _turn(op.output)
        inputs = tuple(turned.get(tensor) or _turn(tensor) for tensor in op.inputs)
        window = {name: getattr(op, name)[::-1] for name in ("stride", "dilation", "pool_size")}
        ops.append(replace(op, inputs=inputs, output=turned[op.output], **window))
    ends = (turned.get(end, end) for end in (graph.input, graph.output))
    return replace(graph, input=next(ends), ops=tuple(ops), output=next(ends))


def _turn(tensor: Tensor) -> Tensor:
    if len(tensor.shape) != 4:
        return tensor
    count, height, width, channels = tensor.shape
    shape = count, width, height, channels
    data = None if tensor.data is None else tensor.data.reshape(shape)
    return replace(tensor, shape=shape, data=data)
