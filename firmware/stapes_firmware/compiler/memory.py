"""The static memory plan: buffers that are never alive together share bytes of the arena."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from stapes_firmware.compiler.layers import Network
from stapes_firmware.graph import ModelError, OpKind, Tensor

MAX_ARENA_BYTES = 1 << 28
_WORD_BYTES = 4
_ARENA_ALIGNMENT = 8


class Needs(NamedTuple):
    """What a layer's kernel uses beside its tensors, in bytes."""

    before_source: int = 0
    after_source: int = 0
    after_target: int = 0
    scratch: int = 0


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
    before: int = 0
    after: int = 0

    @property
    def extent(self) -> int:
        return round_up(self.before, _WORD_BYTES) + round_up(self.size + self.after, _WORD_BYTES)


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def last_uses(network: Network) -> dict[Tensor, int]:
    """The index of the last layer that reads each tensor; the output outlives them all."""
    uses = {source: step for step, layer in enumerate(network.layers) for source in layer.sources}
    return uses | {network.output: len(network.layers)}


def plan_memory(network: Network, needs: Sequence[Needs]) -> MemoryPlan:
    last_use = last_uses(network)
    buffers = {network.input: _Buffer(network.input.size, 0, last_use.get(network.input, 0))}
    scratches = []
    for step, (layer, need) in enumerate(zip(network.layers, needs, strict=True)):
        source = buffers[layer.sources[0]]
        source.before = max(source.before, need.before_source)
        source.after = max(source.after, need.after_source)
        target = _Buffer(layer.target.size, step, step)
        if layer.op.kind is OpKind.ADD:  # works in place, on an input that nothing else needs
            spent = (buffers[tensor] for tensor in layer.sources if last_use[tensor] == step)
            target = next(spent, target)
        target.last_step = last_use.get(layer.target, step)
        target.after = max(target.after, need.after_target)
        buffers[layer.target] = target
        scratches.append(_Buffer(need.scratch, step, step))

    # The best placement is NP-hard to find; one of these orders nearly always comes close.
    in_time = [*dict.fromkeys(buffers.values()), *scratches]
    by_size = sorted(in_time, key=lambda buffer: -buffer.extent)
    load = [0] * (len(network.layers) + 1)
    for buffer in in_time:
        for step in range(buffer.first_step, buffer.last_step + 1):
            load[step] += buffer.extent
    by_load = sorted(by_size, key=lambda b: -max(load[b.first_step : b.last_step + 1]))
    size, starts = min(map(_place, (by_size, by_load, in_time)), key=lambda placed: placed[0])
    if size > MAX_ARENA_BYTES:
        raise ModelError(f"the model needs {size:,} bytes of RAM; the limit is {MAX_ARENA_BYTES:,}")
    return MemoryPlan(
        {tensor: starts[b] + round_up(b.before, _WORD_BYTES) for tensor, b in buffers.items()},
        tuple(starts[scratch] for scratch in scratches),
        round_up(size, _ARENA_ALIGNMENT),
        tuple(load[:-1]),
    )


def _place(buffers: Sequence[_Buffer]) -> tuple[int, dict[_Buffer, int]]:
    """Puts each buffer in turn into the lowest gap that stays free for all of its life."""
    starts = {}
    taken: list[tuple[int, int, int, int]] = []
    for buffer in buffers:
        start, extent = 0, buffer.extent
        for low, high, first_step, last_step in taken:
            if first_step <= buffer.last_step and buffer.first_step <= last_step:
                if start + extent <= low:
                    break
                start = max(start, high)
        starts[buffer] = start
        taken.append((start, start + extent, buffer.first_step, buffer.last_step))
        taken.sort()
    return max(high for _, high, _, _ in taken), starts
