"""The nested loops of operators that pair up or move single values."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from stapes_firmware.graph import Op, OpKind


class Walk(NamedTuple):
    """Loops that step through some inputs and the output together, the outermost first."""

    counts: tuple[int, ...]
    steps: tuple[tuple[int, ...], ...]  # for each input and then the output, in each loop
    output_start: int = 0


def broadcast_walk(op: Op) -> Walk:
    shape = op.output.shape
    steps = []
    for tensor in (*op.inputs, op.output):
        lengths = (1,) * (len(shape) - len(tensor.shape)) + tensor.shape
        steps.append([step * (n > 1) for step, n in zip(_steps(lengths), lengths, strict=True)])
    return _merged(shape, steps)


def copy_walks(op: Op) -> list[Walk]:
    """For PAD and CONCATENATION, one for each input. The innermost loop is a run of bytes."""
    output_steps = _steps(op.output.shape)
    start = sum(before * step for (before, _), step in zip(op.margins, output_steps, strict=False))
    walks = []
    for source in op.inputs:
        walk = _merged(source.shape, [_steps(source.shape), output_steps])
        if walk.steps[1][-1] > 1:
            walk = Walk((*walk.counts, 1), tuple((*steps, 1) for steps in walk.steps))
        walks.append(walk._replace(output_start=start))
        if op.kind is OpKind.CONCATENATION:
            start += math.prod(source.shape[op.axes[0] :])
    return walks


def _steps(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _merged(counts: Sequence[int], steps: Sequence[Sequence[int]]) -> Walk:
    """Drops loops of one lap, and joins those where each tensor just goes on."""
    loops: list[tuple[int, ...]] = []
    for count, *inner in zip(counts, *steps, strict=True):
        if count == 1:
            continue
        if loops and loops[-1][1:] == tuple(step * count for step in inner):
            count *= loops.pop()[0]
        loops.append((count, *inner))
    merged_counts, *merged_steps = zip(*(loops or [(1,) * (1 + len(steps))]), strict=True)
    return Walk(merged_counts, tuple(merged_steps))
