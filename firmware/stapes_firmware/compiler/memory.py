"""The static memory plan: which bytes of the arena hold each tensor, and what is left for scratch.

Tensors that are never alive together share bytes. So do a layer's output and an input that no later
layer reads, if the output starts far enough before it that it overwrites only what has been read.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from stapes_firmware.compiler.layers import WINDOWED, Layer, Network
from stapes_firmware.graph import ModelError, OpKind, Tensor

MAX_ARENA_BYTES = 1 << 28
_WORD_BYTES = 4
_ARENA_ALIGNMENT = 8


class Needs(NamedTuple):
    """What a layer's assembly asks beyond what its plain C does, in bytes."""

    before_source: int = 0
    after_source: int = 0
    after_target: int = 0
    scratch: int = 0  # the least that will do
    read_past_source: int = 0  # to no effect, so any tensor may lie there
    # From the target's start to the source's, where they overlap: at least the one, and a multiple
    # of the other. None if they may not.
    lead: int | None = 0
    lead_multiple: int = 1


class MemoryPlan(NamedTuple):
    """Offsets into the arena, each a multiple of 4."""

    offsets: dict[Tensor, int]
    scratch_offsets: tuple[int, ...]  # one for each layer
    arena_bytes: int
    live_bytes: tuple[int, ...]  # in use while each layer runs


@dataclass(eq=False)
class _Buffer:
    size: int
    first_step: int
    last_step: int
    read_end: int = 0
    spans: dict[int, tuple[int, int]] = field(default_factory=dict)  # at steps that use margins
    leads: dict["_Buffer", tuple[int, int]] = field(default_factory=dict)  # on its sources

    def span(self, first_step: int, last_step: int) -> tuple[int, int]:
        """The bytes that it takes during those steps, counted from its first value."""
        low, high = 0, self.size
        for step, (start, end) in self.spans.items():
            if first_step <= step <= last_step:
                low, high = min(low, start), max(high, end)
        return low, high

    def widen(self, step: int, before: int, size: int) -> None:
        self.spans[step] = -round_up(before, _WORD_BYTES), round_up(size, _WORD_BYTES)


class _Conflict(NamedTuple):
    """The distances from `other` at which a buffer would share bytes with it."""

    above: int  # the least distance that is clear again
    below: int  # the greatest one on the lower side
    other: _Buffer


class Layout:
    """Places the tensors, downward from address 0. Scratch then takes what gaps there are."""

    def __init__(self, network: Network, needs: Sequence[Needs]) -> None:
        self._buffers = _buffers(network, needs)
        tensors = list(self._buffers.values())
        scratches = [
            _Buffer(round_up(need.scratch, _WORD_BYTES), step, step)
            for step, need in enumerate(needs)
            if need.scratch
        ]
        everything = tensors + scratches
        conflicts = _conflicts(everything)
        load = [0] * (len(needs) + 1)
        for buffer in everything:
            for step in range(buffer.first_step, buffer.last_step + 1):
                load[step] += buffer.size
        self.apart_bytes = max(
            total - need.scratch for total, need in zip(load, [*needs, Needs()], strict=True)
        )
        """The least that the tensors alone would take if none overlapped."""

        # The best placement is NP-hard to find; one of these orders nearly always comes close.
        by_size = sorted(everything, key=lambda buffer: -buffer.size)
        by_load = sorted(everything, key=lambda b: -max(load[b.first_step : b.last_step + 1]))
        orders = everything, by_size, by_load, scratches + tensors
        bottom, self._addresses = max(
            (_place(order, conflicts) for order in orders), key=lambda placed: placed[0]
        )
        self.least_bytes = -bottom
        if -bottom > MAX_ARENA_BYTES:
            raise ModelError(
                f"the model needs {-bottom:,} bytes of RAM; the limit is {MAX_ARENA_BYTES:,}"
            )
        self._taken: list[list[tuple[int, int]]] = [[] for _ in load]
        for buffer in tensors:
            for step in range(buffer.first_step, buffer.last_step + 1):
                low, high = buffer.spans.get(step, (0, buffer.size))
                self._taken[step].append(
                    (self._addresses[buffer] + low, self._addresses[buffer] + high)
                )

    def room(self, step: int, arena_bytes: int) -> int:
        """The most scratch that a layer can have in an arena of that size."""
        return max(size for _, size in self._gaps(step, arena_bytes))

    def plan(self, scratch_bytes: Sequence[int]) -> MemoryPlan:
        starts, live = [], []
        for step, wanted in enumerate(round_up(size, _WORD_BYTES) for size in scratch_bytes):
            gaps = self._gaps(step, MAX_ARENA_BYTES)
            starts.append(next(end for end, size in gaps if size >= wanted) - wanted)
            live.append(MAX_ARENA_BYTES - sum(size for _, size in gaps) + wanted)
        lowest = min([*starts, *(low for spans in self._taken for low, _ in spans)])
        size = round_up(-lowest, _ARENA_ALIGNMENT)
        return MemoryPlan(
            {tensor: size + self._addresses[buffer] for tensor, buffer in self._buffers.items()},
            tuple(size + start for start in starts),
            size,
            tuple(live),
        )

    def _gaps(self, step: int, arena_bytes: int) -> list[tuple[int, int]]:
        """The end and size of each, from the top down."""
        gaps, end = [], 0
        for low, high in sorted(self._taken[step], key=lambda span: -span[1]):
            gaps.append((end, max(end - high, 0)))
            end = min(end, low)
        return [*gaps, (end, end + arena_bytes // _WORD_BYTES * _WORD_BYTES)]


def plan_memory(network: Network, needs: Sequence[Needs]) -> MemoryPlan:
    return Layout(network, needs).plan([need.scratch for need in needs])


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def last_uses(network: Network) -> dict[Tensor, int]:
    """The index of the last layer that reads each tensor; the output outlives them all."""
    uses = {source: step for step, layer in enumerate(network.layers) for source in layer.sources}
    return uses | {network.output: len(network.layers)}


def _buffers(network: Network, needs: Sequence[Needs]) -> dict[Tensor, _Buffer]:
    last_use = last_uses(network)

    def made_at(step: int, tensor: Tensor) -> _Buffer:
        return _Buffer(round_up(tensor.size, _WORD_BYTES), step, last_use.get(tensor, step))

    buffers = {network.input: made_at(0, network.input)}
    for step, (layer, need) in enumerate(zip(network.layers, needs, strict=True)):
        target = buffers[layer.target] = made_at(step, layer.target)
        target.widen(step, 0, layer.target.size + need.after_target)
        for tensor in (source for source in layer.sources if source.data is None):
            source = buffers[tensor]
            source.widen(step, need.before_source, tensor.size + need.after_source)
            source.read_end = max(source.read_end, tensor.size + need.read_past_source)
            portable_lead = _portable_lead(layer, tensor)
            if last_use[tensor] == step and portable_lead is not None and need.lead is not None:
                multiple = math.lcm(need.lead_multiple, _WORD_BYTES)
                target.leads[source] = max(portable_lead, need.lead), multiple
    return buffers


def _portable_lead(layer: Layer, source: Tensor) -> int | None:
    if layer.op.kind in WINDOWED:
        rows, columns, channels, _ = window = layer.window
        row_bytes = columns.length * channels
        return rows.before * row_bytes + columns.before * channels + window.lead(row_bytes)
    in_order = layer.op.kind not in (OpKind.PAD, OpKind.CONCATENATION)
    return 0 if in_order and source.size == layer.target.size else None


def _conflicts(buffers: Sequence[_Buffer]) -> dict[_Buffer, list[_Conflict]]:
    conflicts: dict[_Buffer, list[_Conflict]] = {buffer: [] for buffer in buffers}
    alive: list[_Buffer] = []
    for buffer in sorted(buffers, key=lambda each: each.first_step):
        alive = [other for other in alive if other.last_step >= buffer.first_step]
        for other in alive:
            steps = buffer.first_step, min(buffer.last_step, other.last_step)
            (low, high), (other_low, other_high) = buffer.span(*steps), other.span(*steps)
            conflicts[buffer].append(_Conflict(other_high - low, other_low - high, other))
            conflicts[other].append(_Conflict(high - other_low, low - other_high, buffer))
        alive.append(buffer)
    return conflicts


def _place(
    buffers: Sequence[_Buffer], conflicts: dict[_Buffer, list[_Conflict]]
) -> tuple[int, dict[_Buffer, int]]:
    """Puts each buffer in turn as high as it can go. Returns the lowest address in use, and all."""
    addresses: dict[_Buffer, int] = {}
    bottom = 0
    for buffer in buffers:
        low, high = buffer.span(buffer.first_step, buffer.last_step)
        address, previous = -max(high, round_up(buffer.read_end, _WORD_BYTES)), 0
        near = [
            (addresses[each.other], each) for each in conflicts[buffer] if each.other in addresses
        ]
        near.sort(key=lambda pair: -pair[0] - pair[1].above)
        while address != previous:
            previous = address
            for origin, (above, below, other) in near:
                if below < address - origin < above:
                    address = origin + _next_distance(buffer, other, address - origin, below)
        addresses[buffer] = address
        bottom = min(bottom, address + low)
    return bottom, addresses


def _next_distance(buffer: _Buffer, other: _Buffer, distance: int, clear: int) -> int:
    """The greatest allowed distance up to `distance`; at `clear` the two no longer overlap."""
    if other in buffer.leads:
        lead, multiple = buffer.leads[other]
        return max(min(distance, -lead) // multiple * multiple, clear)
    if buffer in other.leads:
        lead, multiple = other.leads[buffer]
        if distance // multiple * multiple >= lead:
            return distance // multiple * multiple
    return clear
