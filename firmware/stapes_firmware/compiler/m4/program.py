"""Puts the layers' kernels together into one function, with its constants and its cost."""

from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from stapes_firmware.compiler.layers import Layer, Network
from stapes_firmware.compiler.m4.arithmetic import Arithmetic
from stapes_firmware.compiler.m4.code import (
    ARENA_SLOT,
    FIRST_FREE_SLOT,
    MISS_CYCLES_PER_BYTE,
    REFILL_CYCLES,
    Code,
    slot,
)
from stapes_firmware.compiler.m4.convolution import Convolution, choose_routines
from stapes_firmware.compiler.m4.copying import Copies
from stapes_firmware.compiler.m4.depthwise import Depthwise
from stapes_firmware.compiler.m4.lookup import Lookup, Softmax
from stapes_firmware.compiler.m4.pooling import Pool
from stapes_firmware.compiler.m4.step import Output, Places, Step
from stapes_firmware.compiler.memory import Layout, last_uses, round_up
from stapes_firmware.graph import BINARY, POOLS, REDUCTIONS, UNARY, WEIGHTED, OpKind

# Scratch buys speed. It may take what an interpreter would: the bytes that overlapping the tensors
# saves, and those that it keeps for the model as a whole and for each channel's multiplier.
_ALLOWANCE_BYTES, _ALLOWANCE_BYTES_PER_CHANNEL = 1024, 8
_MOST_USEFUL_SCRATCH_BYTES = 16384
_SAVED_REGISTERS = "r3-r11"  # with lr; r3 only keeps the stack 8-byte aligned
_SAVED_WORDS = 10
_WORDS_PER_LINE = 8


class Program:
    def __init__(self, network: Network, least_ram: bool) -> None:
        self._layers = network.layers
        last_use = last_uses(network)
        steps = [
            _step(layer, last_use[layer.sources[0]] == index, least_ram)
            for index, layer in enumerate(network.layers)
        ]
        layout = Layout(network, [step.needs for step in steps])
        channels = sum(each.target.shape[-1] for each in self._layers if each.op.kind in WEIGHTED)
        allowance = _ALLOWANCE_BYTES + _ALLOWANCE_BYTES_PER_CHANNEL * channels
        allowed = min(
            layout.apart_bytes + allowance, layout.least_bytes + _MOST_USEFUL_SCRATCH_BYTES
        )
        choose_routines(
            {
                step: layout.room(index, max(0 if least_ram else allowed, layout.least_bytes))
                for index, step in enumerate(steps)
                if isinstance(step, Convolution)
            }
        )
        self.plan = layout.plan(
            [step.scratch_bytes if isinstance(step, Convolution) else 0 for step in steps]
        )
        self._outputs = [Output(Code(f"layer{index}")) for index in range(len(steps))]
        offsets = self.plan.offsets
        for step, layer, output, scratch in zip(
            steps, network.layers, self._outputs, self.plan.scratch_offsets, strict=True
        ):
            sources = tuple(offsets.get(source, 0) for source in layer.sources)
            step.emit(output, Places(sources, offsets[layer.target], scratch))

        largest_frame = max((out.frame_bytes for out in self._outputs), default=FIRST_FREE_SLOT)
        frame_bytes = round_up(largest_frame, 8)
        self.stack_bytes = frame_bytes + 4 * _SAVED_WORDS
        self._start, self._end = Code("start"), Code("end")
        self._start.op(f"push.w {{{_SAVED_REGISTERS}, lr}}", 1 + _SAVED_WORDS)
        self._start.add("sp", -frame_bytes)
        self._start.store("r0", slot(ARENA_SLOT))
        self._end.add("sp", frame_bytes)
        self._end.op(f"pop.w {{{_SAVED_REGISTERS}, pc}}", 1 + _SAVED_WORDS + REFILL_CYCLES)
        self._routines = {code.name: code for out in self._outputs for code in out.routines}

    @property
    def layer_cycles(self) -> list[int]:
        """Each layer is taken to find none of its code in the instruction cache."""
        cycles = []
        for output in self._outputs:
            fetched = sum(code.size_bytes for code in {output.code, *output.routines})
            cycles.append(round(output.code.cycles + fetched * MISS_CYCLES_PER_BYTE))
        return cycles

    @property
    def layer_flash_bytes(self) -> list[int]:
        """A shared routine counts for the first layer that uses it."""
        sizes, unclaimed = [], dict(self._routines)
        for output in self._outputs:
            own = [unclaimed.pop(code.name) for code in output.routines if code.name in unclaimed]
            tables = sum(table.nbytes for table in output.tables.values())
            sizes.append(sum(code.size_bytes for code in (output.code, *own)) + tables)
        return sizes

    @property
    def layer_spans(self) -> list[tuple[int, int]]:
        sizes = (output.code.size_bytes for output in self._outputs)
        return list(pairwise(accumulate(sizes, initial=self._start.size_bytes)))

    @property
    def cycles(self) -> int:
        return round(self._start.cycles + self._end.cycles) + sum(self.layer_cycles)

    @property
    def flash_bytes(self) -> int:
        parts = [self._start, self._end, *self._routines.values()]
        parts += [output.code for output in self._outputs]
        tables = (table for output in self._outputs for table in output.tables.values())
        return sum(code.size_bytes for code in parts) + sum(table.nbytes for table in tables)

    def text(self, function: str) -> str:
        lines = [
            ".syntax unified",
            ".thumb",
            f'.section .text.{function}, "ax", %progbits',
            ".balign 8",
            f".global {function}",
            f".type {function}, %function",
            f"{function}:",
            *self._start.lines,
        ]
        for layer, output in zip(self._layers, self._outputs, strict=True):
            lines += [f"\n/* {layer.op.kind} to {list(layer.target.shape)} */", *output.code.lines]
        lines += self._end.lines
        for name, routine in self._routines.items():
            lines += [f"\n{name}:", *routine.lines]
        lines += [f".size {function}, . - {function}", ""]
        lines += [f'.section .rodata.{function}, "a", %progbits', ".balign 4"]
        for output in self._outputs:
            for label, table in output.tables.items():
                lines += [f"{label}:", _words(table)]
        return "\n".join(lines) + "\n"


def _step(layer: Layer, source_is_spent: bool, least_ram: bool) -> Step:
    kind = layer.op.kind
    if kind is OpKind.DEPTHWISE_CONV_2D:
        return Depthwise(layer, source_is_spent, least_ram)
    if kind in WEIGHTED:
        return Convolution(layer, source_is_spent, least_ram)
    if kind in (*POOLS, *REDUCTIONS):
        return Pool(layer, source_is_spent)
    if kind in BINARY:
        return Arithmetic(layer)
    if kind in UNARY:
        return Lookup(layer)
    return Softmax(layer) if kind is OpKind.SOFTMAX else Copies(layer)


def _words(table: NDArray[np.uint32]) -> str:
    words = table.astype(">u4").tobytes().hex(" ", 4).split()
    starts = range(0, len(words), _WORDS_PER_LINE)
    return "\n".join(f".word 0x{',0x'.join(words[at : at + _WORDS_PER_LINE])}" for at in starts)
