"""Splits convolutions and dense layers into passes, and picks their routines by cost."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from stapes_firmware.compiler.layers import Layer
from stapes_firmware.compiler.m4 import packed, passes, sliding, sliding_code
from stapes_firmware.compiler.m4.code import CYCLES_PER_FLASH_BYTE, MISS_CYCLES_PER_BYTE, Code
from stapes_firmware.compiler.m4.gather import Gather, Patches
from stapes_firmware.compiler.m4.packed import Packed
from stapes_firmware.compiler.m4.padding import PaddedInput
from stapes_firmware.compiler.m4.passes import (
    DESCRIPTOR_BYTES,
    Fields,
    Slot,
    Strip,
    call_pass,
    runner,
)
from stapes_firmware.compiler.m4.product import MOST_LANES, Product
from stapes_firmware.compiler.m4.requantize import folded_bias, plan_requantization
from stapes_firmware.compiler.m4.step import Output, Places
from stapes_firmware.compiler.memory import Needs, round_up

_LANES_FOR_LEAST_RAM = 2  # one would save a little more, and take two thirds longer
_MOST_STRAIGHT_QUADS = 12  # more would not leave room in the instruction cache
_WIDEST_GROUP = 4


class Pass(NamedTuple):
    product: Product | Packed
    tiles: int
    strips: int
    first_pixel: int = 0

    @property
    def end_pixel(self) -> int:
        return self.first_pixel + self.product.lanes * self.tiles * self.strips


class Convolution:
    """The last tile may run past the last pixel, and the last group past the last channel.

    Those channels fall on the next pixel, whose first group is made later.
    """

    def __init__(self, layer: Layer, source_is_spent: bool, least_ram: bool) -> None:
        self.layer = layer
        self._source = PaddedInput(layer.window, source_is_spent)
        self._patches = Patches.of(self._source)
        self._quads, self._channels = self._patches.quads, layer.window.out_channels
        self._pixels = pixels = layer.window.pixels
        self._least_lanes = min(_LANES_FOR_LEAST_RAM if least_ram else MOST_LANES, pixels)
        self._most_pixels = max(round_up(pixels, 3), round_up(pixels, 4)) if pixels > 2 else pixels
        self._gathers: dict[tuple[int, bool, int, int], Gather] = {}
        self._lines = sliding_code.Lines.of(self._source)
        self._sliding: sliding.Sliding | None = None  # instead of any pass
        self.passes: list[Pass] = []

    @property
    def needs(self) -> Needs:
        """Whichever passes are chosen later."""
        window, surplus = self.layer.window, -self._channels % _WIDEST_GROUP
        last_row, last_column = divmod(self._most_pixels - 1, window.columns.outputs)
        if window.rows.outputs == 1 and window.columns.outputs > 1:
            last_row, last_column = 0, self._most_pixels - 1
        needs = self._source.needs(last_row, last_column, overrun=3)._replace(
            after_target=(self._most_pixels - self._pixels) * self._channels + surplus,
            lead=self._source.lead + surplus,
        )
        if not self._lines:
            return needs._replace(
                scratch=self._scratch_bytes(Pass(Product(self._least_lanes), 1, 1))
            )
        # With no scratch, a whole tile is written while its first window is still being read.
        along = self._lines.along
        further = min(along.outputs, sliding.MOST_TILE_PIXELS) - 1
        past_line = -along.outputs % (further + 1)
        return needs._replace(
            after_target=max(needs.after_target, past_line * self._channels + surplus),
            read_past_source=needs.read_past_source + past_line * along.stride * window.in_channels,
            lead=self._source.lead + surplus + further * self._channels,
        )

    @property
    def scratch_bytes(self) -> int:
        if self._sliding:
            return self._sliding.scratch_bytes
        return max(map(self._scratch_bytes, self.passes))

    def choose_passes(self, room_bytes: int, routines: Set[str]) -> None:
        """From shapes alone. `routines` names those that are in the image anyway."""

        def filler_bytes(group: int) -> int:
            return -self._channels % group * 4 * self._quads

        def cost(option: list[Pass]) -> float:
            new = {c.name: c for p in option for c in self.routines(p) if c.name not in routines}
            size = DESCRIPTOR_BYTES * len(option) + sum(code.size_bytes for code in new.values())
            size += filler_bytes(option[0].product.channels)
            return sum(map(self.cycles, option)) + CYCLES_PER_FLASH_BYTE * size

        least, self.passes = min(
            ((cost(option), option) for option in self._options(room_bytes)),
            key=itemgetter(0),
            default=(math.inf, []),
        )
        if self._lines:
            for option in sliding.slidings(self._lines, room_bytes):
                found = option.cost(least) + CYCLES_PER_FLASH_BYTE * filler_bytes(option.channels)
                if found < least:
                    least, self._sliding, self.passes = found, option, []

    def fit_passes(self) -> None:
        """To the weights and scales."""
        layer = self.layer
        requantizer, words = plan_requantization(layer, layer.multipliers())
        form = self._sliding or self.passes[0].product
        filled = np.arange(round_up(self._channels, form.channels)) % self._channels
        weights, words = layer.weights(), words[filled]
        weights, bias = weights[filled], folded_bias(layer, weights)[filled]
        if isinstance(form, sliding.Sliding):
            self._records, shares_halves = form.records(weights, bias, words)
            self._numbers = sliding_code.Numbers(
                requantizer, shares_halves, layer.target.zero_point
            )
            return
        weights = self._patches.arrange(weights, isinstance(form, Packed))
        fitted = {p: p.fitted(weights, requantizer) for p in {part.product for part in self.passes}}
        self.passes = [part._replace(product=fitted[part.product]) for part in self.passes]
        self._records = fitted[form].records(weights, bias, words)

    def routines(self, part: Pass) -> tuple[Code, Code]:
        return self._gather(part).code, part.product.code

    def cycles(self, part: Pass) -> float:
        _, per_pass, per_strip = runner()
        per_strip += self._gather(part).strip_cycles + part.product.cycles(self._strip(part))
        return per_pass + part.strips * per_strip

    def emit(self, output: Output, places: Places) -> None:
        origin = self._source.emit(output.code, places, self.layer.op.inputs[0].zero_point)
        table = output.table(self._records)
        if self._sliding:
            where = self._numbers._replace(table=table, origin=origin, target=places.target)
            self._sliding.emit(output.code, where._replace(scratch=places.scratch))
            output.frame_bytes = sliding_code.FRAME_BYTES
        else:
            self._call_passes(output, places, origin, table)
        self._source.restore(output.code, places)

    def _call_passes(self, output: Output, places: Places, origin: int, table: str) -> None:
        layer, code, channels = self.layer, output.code, self._channels
        is_packed = isinstance(self.passes[0].product, Packed)
        output.frame_bytes = packed.FRAME_BYTES if is_packed else passes.FRAME_BYTES
        output.routines.append(runner()[0])
        for part in self.passes:
            product, tiles, strips, first_pixel = part
            gather, groups = self._gather(part), len(self._records)
            stage = places.scratch + self._input_bytes(part)
            lane_step, tile_step = (1, product.lanes) if gather.lanes_adjoin else (tiles, 1)
            first_output = first_pixel * channels + product.channels * (groups - 1)
            fields: Fields = {
                Slot.SOURCE: origin + self._patches.offset(first_pixel),
                Slot.STRIP_OUTPUT: places.target + first_output,
                Slot.INPUTS: places.scratch,
                Slot.STAGE: stage,
                Slot.WEIGHTS: table,
                Slot.GATHER: f"{gather.code.name} + 1",
                Slot.PRODUCT: f"{product.code.name} + 1",
                Slot.STRIPS: strips,
                Slot.STRIP_STEP: product.lanes * tiles * channels,
                Slot.LANE_STEP: lane_step * channels,
                Slot.TILE_STEP: tile_step * channels,
                Slot.TILES_STEP: tiles * tile_step * channels,
                Slot.GROUPS: groups,
                Slot.ZERO_POINT: layer.target.zero_point,
            }
            fields |= product.fields(self._strip(part), places.scratch, stage)
            call_pass(code, fields | gather.fields)
            code.cycles += self.cycles(part) - DESCRIPTOR_BYTES * MISS_CYCLES_PER_BYTE
            output.routines += self.routines(part)

    def _gather(self, part: Pass) -> Gather:
        key = part.product.lanes, isinstance(part.product, Packed), part.tiles, part.first_pixel
        if key not in self._gathers:
            self._gathers[key] = self._patches.gather(*key)
        return self._gathers[key]

    def _strip(self, part: Pass) -> Strip:
        return Strip(self._quads, self._channels, part.tiles, self._gather(part).tile_quads)

    def _input_bytes(self, part: Pass) -> int:
        quads = (part.tiles - 1) * self._gather(part).tile_quads + self._quads
        return quads * part.product.quad_bytes

    def _scratch_bytes(self, part: Pass) -> int:
        return self._input_bytes(part) + part.product.stage_bytes(self._strip(part))

    def _options(self, room_bytes: int) -> Iterator[list[Pass]]:
        pixels = self._pixels
        lanes = min(room_bytes // (8 * self._quads), MOST_LANES, self._most_pixels)
        if not lanes:
            return
        if lanes == MOST_LANES and pixels % 3 == 0:
            yield [Pass(Product(3), 1, pixels // 3)]
        if pixels > 3 and self._channels >= _WIDEST_GROUP:
            form = Packed.for_usual_weights(self._quads)
            if strips := self._strips(form, -(-pixels // form.lanes), room_bytes):
                yield strips

        whole_tiles, rest = divmod(pixels, lanes)
        endings: list[tuple[int, list[Pass]]] = []
        if round_up(pixels, lanes) <= self._most_pixels:
            endings.append((whole_tiles + bool(rest), []))
        if rest and whole_tiles:
            endings.append((whole_tiles, [Pass(Product(rest), 1, 1, lanes * whole_tiles)]))
        forms = [Product(lanes)]
        if self._quads <= _MOST_STRAIGHT_QUADS and lanes == MOST_LANES:
            forms.append(Product(lanes, unrolled_quads=self._quads - 1, looped=False))
        for tiles, ending in endings:
            for direct in forms:
                yield [Pass(direct, 1, tiles), *ending]
                # A lone channel's partner would overwrite a pixel that another lane has made.
                if (
                    lanes == MOST_LANES
                    and self._channels > 1
                    and (strips := self._strips(direct._replace(staged=True), tiles, room_bytes))
                ):
                    yield strips + ending

    def _strips(self, product: Product | Packed, tiles: int, room_bytes: int) -> list[Pass]:
        """As few as fit the room, or none if that would leave only a tile to each."""
        one_tile = self._scratch_bytes(Pass(product, 1, 1))
        each_further = self._scratch_bytes(Pass(product, 2, 1)) - one_tile
        most = min(1 + (room_bytes - one_tile) // each_further, tiles)
        if most < 2:
            return []
        per_strip = -(-tiles // -(-tiles // most))
        strips, rest = divmod(tiles, per_strip)
        first = Pass(product, per_strip, strips)
        return [first, Pass(product, rest, 1, first.end_pixel)] if rest else [first]


def choose_routines(rooms: Mapping[Convolution, int]) -> None:
    """Plans the layers together, since a routine that one of them pays for is free to the rest.

    `rooms` has the most scratch, in bytes, that each may take.
    """
    routines: set[str] = set()
    users = defaultdict(list)
    for convolution in sorted(rooms, key=lambda each: -each.layer.op.macs):
        convolution.choose_passes(rooms[convolution], routines)
        routines.update(
            code.name for part in convolution.passes for code in convolution.routines(part)
        )
        convolution.fit_passes()
        for index, part in enumerate(convolution.passes):
            users[part.product.code].append((convolution, index))

    for uses in users.values():
        best, least_cost = [], float("inf")
        parts = [user.passes[index] for user, index in uses]
        for quads in parts[0].product.unrollings:
            option = [p._replace(product=p.product._replace(unrolled_quads=quads)) for p in parts]
            cost = CYCLES_PER_FLASH_BYTE * option[0].product.code.size_bytes
            cycles = sum(user.cycles(part) for (user, _), part in zip(uses, option, strict=True))
            if cost + cycles < least_cost:
                best, least_cost = option, cost + cycles
        for (user, index), part in zip(uses, best, strict=True):
            user.passes[index] = part
