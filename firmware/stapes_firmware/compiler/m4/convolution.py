"""Splits convolutions and dense layers into passes, and picks their routines by cost."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from stapes_firmware.compiler.layers import Layer
from stapes_firmware.compiler.m4.code import CYCLES_PER_FLASH_BYTE, MISS_CYCLES_PER_BYTE, Code
from stapes_firmware.compiler.m4.gather import Gather, Patches
from stapes_firmware.compiler.m4.padding import PaddedInput
from stapes_firmware.compiler.m4.passes import (
    DESCRIPTOR_BYTES,
    FRAME_BYTES,
    Slot,
    call_pass,
    runner,
)
from stapes_firmware.compiler.m4.product import (
    MOST_LANES,
    Product,
    product_routine,
    stage_bytes,
    staged_weights_end,
    weight_records,
)
from stapes_firmware.compiler.m4.requantize import folded_bias, plan_requantization
from stapes_firmware.compiler.m4.step import Output, Places
from stapes_firmware.compiler.memory import Needs

_STAGING_BUDGET_BYTES = 4096  # or twice what a direct routine needs, if that is more
_UNROLLINGS = (1, 2, 3, 4, 6, 8)
_USUAL_UNROLLING = 4
_MOST_STRAIGHT_QUADS = 12  # more would not leave room in the instruction cache


class Pass(NamedTuple):
    product: Product
    tiles: int
    strips: int
    first_pixel: int

    @property
    def end_pixel(self) -> int:
        return self.first_pixel + self.product.lanes * self.tiles * self.strips


class Convolution:
    """The last tile may run past the last pixel; the memory plan leaves room for that."""

    def __init__(self, layer: Layer, source_is_spent: bool) -> None:
        self.layer = layer
        self._source = PaddedInput(layer.window, source_is_spent)
        self._patches = Patches.of(self._source)
        self._quads = self._patches.quads
        self._pairs = -(-layer.window.out_channels // 2)
        self.requantizer, self._words = plan_requantization(layer, layer.multipliers())
        self.passes: list[Pass] = []

    @property
    def needs(self) -> Needs:
        window, end = self.layer.window, self.passes[-1].end_pixel
        last_row, last_column = divmod(end - 1, window.columns.outputs)
        if window.rows.outputs == 1 and window.columns.outputs > 1:
            last_row, last_column = 0, end - 1
        needs = self._source.needs(last_row, last_column, 3, self._scratch_bytes)
        surplus = (end - window.pixels) * window.out_channels + window.out_channels % 2
        return needs._replace(after_target=surplus)

    def choose_passes(self, routines: Set[str]) -> None:
        """`routines` names those that are in the image anyway."""

        def cost(passes: list[Pass]) -> float:
            new = {c.name: c for p in passes for c in self.routines(p) if c.name not in routines}
            size = DESCRIPTOR_BYTES * len(passes) + sum(code.size_bytes for code in new.values())
            return sum(map(self.cycles, passes)) + CYCLES_PER_FLASH_BYTE * size

        self.passes = min(self._options(), key=cost)

    def routines(self, part: Pass) -> tuple[Code, Code]:
        return self._gather(part).code, product_routine(part.product).code

    def cycles(self, part: Pass) -> float:
        _, per_pass, per_strip = runner()
        routine = product_routine(part.product)
        per_strip += self._gather(part).strip_cycles
        per_strip += routine.strip_cycles(self._pairs, part.tiles, self._quads)
        return per_pass + part.strips * per_strip

    def emit(self, output: Output, places: Places) -> None:
        layer, code, quads = self.layer, output.code, self._quads
        channels = layer.window.out_channels
        origin = self._source.emit(code, places, layer.op.inputs[0].zero_point, self._scratch_bytes)
        weights = self._patches.arrange(layer.weights())
        table = output.table(weight_records(weights, folded_bias(layer), self._words))
        output.frame_bytes = FRAME_BYTES
        output.routines.append(runner()[0])
        for part in self.passes:
            gather, routine = self._gather(part), product_routine(part.product)
            lanes, quad_bytes = part.product.lanes, 8 * part.product.lanes
            stage = places.scratch + self._input_bytes(part)
            inputs_end = places.scratch + quads * quad_bytes
            first_output = part.first_pixel * channels + 2 * (self._pairs - 1)
            fields: dict[Slot, int | str] = {
                Slot.SOURCE: origin + self._patches.offset(part.first_pixel),
                Slot.STRIP_OUTPUT: places.target + first_output,
                Slot.INPUTS: places.scratch,
                Slot.STAGE: stage,
                Slot.DOT_END: stage + staged_weights_end(quads)
                if part.product.staged
                else inputs_end,
                Slot.WEIGHTS: table,
                Slot.GATHER: f"{gather.code.name} + 1",
                Slot.PRODUCT: f"{routine.code.name} + 1",
                Slot.DOT_ENTRY: f"{routine.entry(quads)} + 1",
                Slot.STRIPS: part.strips,
                Slot.STRIP_STEP: lanes * part.tiles * channels,
                Slot.LANE_STEP: part.tiles * channels,
                Slot.TILE_STEP: channels,
                Slot.PAIRS: self._pairs,
                Slot.QUADS: quads,
                Slot.ZERO_POINT: layer.target.zero_point,
                Slot.TILE_SKIP: (gather.tile_quads - quads) * quad_bytes,
            }
            call_pass(code, fields | gather.fields)
            code.cycles += self.cycles(part) - DESCRIPTOR_BYTES * MISS_CYCLES_PER_BYTE
            output.routines += [gather.code, routine.code]

    def _gather(self, part: Pass) -> Gather:
        return self._patches.gather(part.product.lanes, part.tiles, part.first_pixel)

    def _input_bytes(self, part: Pass) -> int:
        quads = (part.tiles - 1) * self._gather(part).tile_quads + self._quads
        return quads * 8 * part.product.lanes

    @property
    def _scratch_bytes(self) -> int:
        stage = stage_bytes(self._quads)
        return max(self._input_bytes(part) + stage * part.product.staged for part in self.passes)

    def _options(self) -> Iterator[list[Pass]]:
        whole_tiles, rest = divmod(self.layer.window.pixels, MOST_LANES)
        endings: list[tuple[int, list[Pass]]] = [(whole_tiles + bool(rest), [])]
        if rest:
            narrow = Product(rest, False, _USUAL_UNROLLING)
            endings.append((whole_tiles, [Pass(narrow, 1, 1, MOST_LANES * whole_tiles)]))
        forms = [(_USUAL_UNROLLING, True)]
        if self._quads <= _MOST_STRAIGHT_QUADS:
            forms.append((self._quads - 1, False))
        for tiles, ending in endings:
            if not tiles:
                yield ending
                continue
            for form in forms:
                yield [Pass(Product(MOST_LANES, False, *form), 1, tiles, 0), *ending]
                if staged := self._staged_passes(Product(MOST_LANES, True, *form), tiles):
                    yield staged + ending

    def _staged_passes(self, product: Product, tiles: int) -> list[Pass]:
        one_tile = self._input_bytes(Pass(product, 1, 1, 0))
        each_further = self._input_bytes(Pass(product, 2, 1, 0)) - one_tile
        room = max(_STAGING_BUDGET_BYTES, 2 * one_tile) - one_tile - stage_bytes(self._quads)
        most = min(1 + room // each_further, tiles)
        # A lone channel's partner would overwrite a pixel that another lane has made.
        if most < 2 or self.layer.window.out_channels == 1:
            return []
        per_strip = -(-tiles // -(-tiles // most))
        strips, rest = divmod(tiles, per_strip)
        first = Pass(product, per_strip, strips, 0)
        return [first, Pass(product, rest, 1, first.end_pixel)] if rest else [first]


def choose_routines(convolutions: Sequence[Convolution]) -> None:
    """Plans the layers together, since a routine that one of them pays for is free to the rest."""
    routines: set[str] = set()
    users = defaultdict(list)
    for convolution in sorted(convolutions, key=lambda each: -each.layer.op.macs):
        convolution.choose_passes(routines)
        for index, part in enumerate(convolution.passes):
            routines.update(code.name for code in convolution.routines(part))
            product = part.product._replace(requantizer=convolution.requantizer)
            users[product].append((convolution, index))

    for product, uses in users.items():
        unrollings = _UNROLLINGS if product.looped else (product.unrolled_quads,)
        costs = {}
        for option in (product._replace(unrolled_quads=quads) for quads in unrollings):
            costs[option] = CYCLES_PER_FLASH_BYTE * product_routine(option).code.size_bytes + sum(
                user.cycles(user.passes[index]._replace(product=option)) for user, index in uses
            )
        best = min(costs, key=costs.__getitem__)
        for user, index in uses:
            user.passes[index] = user.passes[index]._replace(product=best)
