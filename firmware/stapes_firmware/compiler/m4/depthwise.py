"""Depthwise convolution: one channel at a time, with a few outputs of one line in registers.

Taps go in pairs, so that one SMLAD takes two. Each input pair is loaded and packed once for all
the outputs that use it. Weights stay in registers if they fit, and else come from the stack in
groups. Which axis to run along, how to pair and how many outputs to hold is chosen by cost.
Where one tile covers a whole line, it may leave out the taps that fall past the line's ends.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stapes_firmware.compiler.layers import Layer, Window
from stapes_firmware.compiler.m4.code import (
    CYCLES_PER_FLASH_BYTE,
    FIRST_FREE_SLOT,
    REGISTERS,
    Code,
    Pointer,
    slot,
)
from stapes_firmware.compiler.m4.padding import PaddedInput
from stapes_firmware.compiler.m4.requantize import Requantizer, folded_bias, plan_requantization
from stapes_firmware.compiler.m4.step import Output, Places
from stapes_firmware.compiler.memory import Needs

Tap = tuple[int, int]  # row, column
Pair = tuple[Tap, ...]  # two taps, or a last one alone

_RECORD, _OUTPUT, _LINE_END, _LINES, _COPIES, _CHANNELS, _FIRST, _SECOND, _BIASES = range(
    FIRST_FREE_SLOT, FIRST_FREE_SLOT + 36, 4
)
*_WORKING, _SOURCE = REGISTERS
_MOST_PAIRS_HELD = 8
_MOST_PAIRS = 900  # a stack slot must be in reach of one instruction
_CYCLES_PER_RAM_BYTE, _CYCLES_PER_SCARCE_RAM_BYTE = 4, 1000  # for not working in place


class Tiling(NamedTuple):
    axis: int  # along which a tile's outputs lie: 0 for rows, 1 for columns
    outputs: int
    groups: tuple[tuple[Pair, ...], ...]  # each is in registers at one time
    clips: bool = False

    @property
    def pairs(self) -> list[Pair]:
        return [pair for group in self.groups for pair in group]

    def source(self, window: Window, source_is_spent: bool) -> PaddedInput:
        return PaddedInput(window, source_is_spent, self.axis if self.clips else None)

    def taps_taken(self, window: Window) -> list[range]:
        """Along the axis, for each output of a tile. Each distinct range has a bias of its own."""
        length, _, taps, stride, _, before = (window.rows, window.columns)[self.axis]
        if not self.clips:
            return [range(taps)] * self.outputs
        starts = range(-before, self.outputs * stride - before, stride)
        return [range(max(-start, 0), min(length - start, taps)) for start in starts]


class Depthwise:
    """A line's last tile may run past its end; what it overwrites is made later, or is margin.

    A channel's record in flash holds two words to requantise, the biases, and the weights.
    """

    def __init__(self, layer: Layer, source_is_spent: bool, least_ram: bool) -> None:
        self._layer = layer
        self._tiling = _cheapest_tiling(layer.window, least_ram)
        self._source = self._tiling.source(layer.window, source_is_spent)

    @property
    def needs(self) -> Needs:
        """Channels keep to their own bytes if the output lies whole pixels before the input."""
        window, (axis, outputs, *_) = self._layer.window, self._tiling
        last = [window.rows.outputs - 1, window.columns.outputs - 1]
        surplus = -(last[axis] + 1) % outputs
        last[axis] += surplus
        after_target = surplus * _output_steps(window)[axis]
        lead = self._source.lead + after_target * axis
        return self._source.needs(last[0], last[1], overrun=0)._replace(
            after_target=after_target,
            lead=lead if _works_in_place(window, axis) else None,
            lead_multiple=window.in_channels,
        )

    def emit(self, output: Output, places: Places) -> None:
        layer, code = self._layer, output.code
        requantizer, words = plan_requantization(layer, layer.multipliers())
        biases = [
            folded_bias(layer, np.take(layer.weights(), taps, 1 + self._tiling.axis))
            for taps in dict.fromkeys(self._tiling.taps_taken(layer.window))
        ]
        records = np.column_stack([words, *biases, self._packed_weights()])
        origin = self._source.emit(code, places, layer.op.inputs[0].zero_point)
        code.address("r0", output.table(records))
        code.store("r0", slot(_RECORD))
        code.arena_address("r0", places.target)
        code.store("r0", slot(_OUTPUT))
        code.arena_address(_SOURCE, origin)
        _Emitter(code, self._source, self._tiling, requantizer, layer.target.zero_point).channels()
        self._source.restore(code, places)
        staged_pairs = len(self._tiling.pairs) if len(self._tiling.groups) > 1 else 0
        output.frame_bytes = _BIASES + 4 * (len(biases) + staged_pairs)

    def _packed_weights(self) -> NDArray[np.uint32]:
        """Two pairs to a word, interleaved so that each SXTB16 gives one."""
        weights, pairs = self._layer.weights(), self._tiling.pairs
        packed = np.zeros((len(weights), -(-len(pairs) // 2) * 4), np.int8)
        places, rows, columns = zip(
            *(
                (index // 2 * 4 + index % 2 + 2 * half, *tap)
                for index, pair in enumerate(pairs)
                for half, tap in enumerate(pair)
            ),
            strict=True,
        )
        packed[:, places] = weights[:, rows, columns, 0]
        return packed.view("<u4")


def _output_steps(window: Window) -> tuple[int, int]:
    return window.columns.outputs * window.out_channels, window.out_channels


def _works_in_place(window: Window, axis: int) -> bool:
    in_order = axis == 1 or window.columns.outputs == 1
    return in_order and window.in_channels == window.out_channels


@lru_cache(maxsize=4096)
def _cheapest_tiling(window: Window, least_ram: bool) -> Tiling:
    def cost(tiling: Tiling) -> float:
        code, source = Code("trial"), tiling.source(window, source_is_spent=True)
        source.emit(code, Places((0,), 0, 0), 0)
        code.size_bytes += 4 * window.out_channels * len(set(tiling.taps_taken(window)))
        _Emitter(code, source, tiling, Requantizer(), 0).channels()
        apart_bytes = (
            0 if _works_in_place(window, tiling.axis) else window.pixels * window.out_channels
        )
        ram_cost = apart_bytes * (
            _CYCLES_PER_SCARCE_RAM_BYTE if least_ram else _CYCLES_PER_RAM_BYTE
        )
        return code.cycles + CYCLES_PER_FLASH_BYTE * code.size_bytes + ram_cost

    return min(dict.fromkeys(_tilings(window)), key=cost)


def _tilings(window: Window) -> Iterator[Tiling]:
    axes = window.rows, window.columns
    for axis in (0, 1):
        along, across = axes[axis], axes[1 - axis]
        if along.outputs == 1 < across.outputs:
            continue
        # Otherwise an output might be left with no tap at all.
        may_clip = along.dilation == 1 and 0 < max(along.before, along.after) < along.taps
        lines = [
            [(at, line) if axis == 0 else (line, at) for at in range(along.taps)]
            for line in range(across.taps)
        ]
        within = [[tuple(line[at : at + 2]) for at in range(0, along.taps, 2)] for line in lines]
        between: list[list[Pair]] = [
            list(zip(*lines[at : at + 2], strict=True)) for at in range(0, across.taps - 1, 2)
        ]
        for pairing in (within, between + within[2 * len(between) :]):
            every_pair = [pair for line in pairing for pair in line]
            if len(every_pair) > _MOST_PAIRS:
                continue
            groupings = [_split(pairing, most) for most in (_MOST_PAIRS_HELD, 4)]
            if len(every_pair) <= _MOST_PAIRS_HELD:
                groupings.append((tuple(every_pair),))
            for groups in groupings:
                for for_inputs in (2, 3):
                    most = len(_WORKING) - max(map(len, groups)) - for_inputs
                    yield Tiling(axis, -(-along.outputs // -(-along.outputs // most)), groups)
                    if may_clip and along.outputs <= most:
                        yield Tiling(axis, along.outputs, groups, clips=True)


def _split(lines: Sequence[Sequence[Pair]], most: int) -> tuple[tuple[Pair, ...], ...]:
    groups = []
    for line in lines:
        size = -(-len(line) // -(-len(line) // most))
        groups += [tuple(line[at : at + size]) for at in range(0, len(line), size)]
    return tuple(groups)


class _Emitter:
    def __init__(
        self,
        code: Code,
        source: PaddedInput,
        tiling: Tiling,
        requantizer: Requantizer,
        zero_point: int,
    ) -> None:
        self._code, self._source, self._tiling = code, source, tiling
        self._requantizer, self._zero_point = requantizer, zero_point
        held = max(map(len, tiling.groups))
        self._weights, self._sums = _WORKING[:held], _WORKING[held : held + tiling.outputs]
        self._spare = _WORKING[held + tiling.outputs :]
        self._weights_stay = len(tiling.groups) == 1
        self._taps_taken = dict(zip(self._sums, tiling.taps_taken(source.window), strict=True))
        distinct = dict.fromkeys(self._taps_taken.values())
        self._bias_slots = {taps: _BIASES + 4 * index for index, taps in enumerate(distinct)}
        self._weights_slot = _BIASES + 4 * len(distinct)
        self._read = Pointer(code, _SOURCE)
        self._write = Pointer(code, self._spare[0])  # in its slot, but for the end of each tile

    def channels(self) -> None:
        code, window, (axis, outputs, *_) = self._code, self._source.window, self._tiling
        counts = window.rows.outputs, window.columns.outputs
        tiles, lines = -(-counts[axis] // outputs), counts[1 - axis]
        steps, output_steps = self._source.steps, _output_steps(window)
        tile_step, tile_output_step = outputs * steps[axis], outputs * output_steps[axis]
        copies, counter = window.out_channels // window.in_channels, self._spare[1]

        def step(source_bytes: int, output_bytes: int, settle: bool) -> None:
            self._read.advance(source_bytes)
            self._write.advance(output_bytes)
            if settle:
                self._read.settle()
                self._write.settle()
                code.store(self._write.register, slot(_OUTPUT))

        with code.loop(counter, window.in_channels, _CHANNELS):
            with code.loop(counter, copies, _COPIES):
                self._load_record()
                with code.loop(counter, lines, _LINES):
                    if tiles > 1:
                        code.add(counter, tiles * tile_step, _SOURCE)
                        code.store(counter, slot(_LINE_END))
                        with code.until_equal(tiles):
                            self._tile(line_end=counter)
                            step(tile_step, tile_output_step, settle=True)
                            code.op(f"cmp.w {_SOURCE}, {counter}")
                        step(-tiles * tile_step, -tiles * tile_output_step, settle=False)
                    else:
                        self._tile(line_end=None)
                    step(steps[1 - axis], output_steps[1 - axis], settle=lines > 1)
                step(-lines * steps[1 - axis], 1 - lines * output_steps[1 - axis], copies > 1)
            step(1, 0, settle=True)

    def _load_record(self) -> None:
        code, pairs = self._code, len(self._tiling.pairs)
        *registers, record = _WORKING
        code.load(record, slot(_RECORD))
        words, header_slots = -(-pairs // 2), [_FIRST, _SECOND, *self._bias_slots.values()]
        for first in range(0, words, _MOST_PAIRS_HELD // 2):
            count = min(words - first, _MOST_PAIRS_HELD // 2)
            packed = registers[-count:]
            while True:  # the header's last words come in one load with the first weights
                header = registers[: min(len(header_slots), len(registers) - count)]
                is_last = len(header) == len(header_slots)
                code.load_next(record, header + packed * is_last, flash=True)
                for register in header:
                    code.store(register, slot(header_slots.pop(0)))
                if is_last:
                    break
            wide = registers[: min(2 * count, pairs - 2 * first)]
            for index, register in enumerate(wide):
                code.op(f"sxtb16 {register}, {packed[index // 2]}{', ror #8' * (index % 2)}")
                if not self._weights_stay:
                    code.store(register, slot(self._weights_slot + 4 * (2 * first + index)))
        code.store(record, slot(_RECORD))

    def _tile(self, line_end: str | None) -> None:
        code, sums = self._code, self._sums
        every_operand = [self._operands(group) for group in self._tiling.groups]
        uses_in_order = (use for each in every_operand for uses in each.values() for use in uses)
        unstarted = dict.fromkeys(total for _, total, _ in uses_in_order)
        # Of the sums with one bias, the one that is started last holds it for the others.
        holders = {self._taps_taken[total]: total for total in unstarted}
        code.load_slots(*((total, self._bias_slots[taps]) for taps, total in holders.items()))
        weights_slot = self._weights_slot
        for group, operands in zip(self._tiling.groups, every_operand, strict=True):
            if not self._weights_stay:
                for index in range(len(group)):
                    code.load(self._weights[index], slot(weights_slot + 4 * index))
            weights_slot += 4 * len(group)
            for register, uses in zip(self._fetch(list(operands)), operands.values(), strict=True):
                for verb, total, weight in uses:
                    addend = holders[self._taps_taken[total]] if total in unstarted else total
                    unstarted.pop(total, None)
                    code.op(f"{verb} {total}, {register}, {weight}, {addend}")

        first, second = self._spare[:2]
        code.load_slots((first, _FIRST), (second, _SECOND))
        self._requantizer.scale(code, sums, first, second)
        code.constant(first, self._zero_point)
        self._requantizer.finish(code, sums, second, first)
        code.load(self._write.register, slot(_OUTPUT))
        if line_end:
            code.load(line_end, slot(_LINE_END))
        step = _output_steps(self._source.window)[self._tiling.axis]
        for index, total in enumerate(sums):
            code.store(total, self._write.at(index * step), "strb")

    def _operands(self, group: Sequence[Pair]) -> dict[tuple[int, ...], list[tuple[str, str, str]]]:
        """The offsets of one or two inputs → the instructions, sums and weights that use them."""
        window, axis = self._source.window, self._tiling.axis
        row_step, column_step = self._source.tap_steps
        step, tap_step = self._source.steps[axis], self._source.tap_steps[axis]
        origin = -(window.rows, window.columns)[axis].before * tap_step * self._tiling.clips
        uses, lone_taps = defaultdict(list), []
        halves: dict[int, tuple[tuple[int, ...], str]] = {}
        for pair, weight in zip(group, self._weights, strict=False):
            for index, (total, taken) in enumerate(self._taps_taken.items()):
                found = {
                    origin + index * step + tap[0] * row_step + tap[1] * column_step: half
                    for tap, half in zip(pair, "bt", strict=False)
                    if tap[axis] in taken
                }
                offsets = tuple(found)
                if len(found) == 2:
                    uses[offsets].append(("smlad", total, weight))
                    halves |= {offset: (offsets, half) for offset, half in found.items()}
                elif found:
                    lone_taps.append((*found.popitem(), total, weight))
        for offset, weight_half, total, weight in lone_taps:
            # It takes its input from a pair that is loaded anyway, if there is one.
            offsets, half = halves.get(offset, ((offset,), "b"))
            uses[offsets].append((f"smla{half}{weight_half}", total, weight))
        return dict(sorted(uses.items(), key=lambda item: (item[0][0] % tap_step, item[0][0])))

    def _fetch(self, operands: Sequence[tuple[int, ...]]) -> Iterator[str]:
        """Yields a register with each operand in turn. Loads run ahead, since they overlap."""
        chained = [
            len(this) == 2 and this[1] == following[0]
            for this, following in zip(operands, [*operands[1:], (None,)], strict=False)
        ]
        pending = deque(
            offset
            for offsets, has_first in zip(operands, [False, *chained], strict=False)
            for offset in offsets[has_first:]
        )
        free, loaded = list(self._spare), deque[str]()
        for offsets, keeps_second in zip(operands, chained, strict=True):
            if len(loaded) < len(offsets):
                while free and pending:
                    loaded.append(free.pop())
                    self._code.load(loaded[-1], self._read.at(pending.popleft()), "ldrsb")
            register = loaded.popleft()
            if len(offsets) == 2:
                self._code.op(f"pkhbt {register}, {register}, {loaded[0]}, lsl #16")
                if not keeps_second:
                    free.append(loaded.popleft())
            yield register
            free.append(register)
