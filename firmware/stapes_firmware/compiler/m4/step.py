"""What every kernel generator is given, and what it hands back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from stapes_firmware.compiler.m4.code import FIRST_FREE_SLOT, REGISTERS, Code, Pointer
from stapes_firmware.compiler.memory import Needs
from stapes_firmware.compiler.walks import Walk
from stapes_firmware.graph import Tensor

WALK_COUNTER = REGISTERS[-1]  # free for the innermost loop too


class Places(NamedTuple):
    """Offsets into the arena."""

    sources: tuple[int, ...]  # 0 for a constant
    target: int
    scratch: int


@dataclass
class Output:
    """One layer's share of the assembly file."""

    code: Code  # runs in line, and may change every register
    routines: list[Code] = field(default_factory=list)  # layers share those of one name
    tables: dict[str, NDArray[np.uint32]] = field(default_factory=dict)  # by label
    frame_bytes: int = FIRST_FREE_SLOT

    def table(self, words: NDArray[np.uint32]) -> str:
        label = self.code.new_label()
        self.tables[label] = words
        return label

    def byte_table(self, values: NDArray[np.int8]) -> str:
        return self.table(np.pad(values.ravel(), (0, -values.size % 4)).view("<u4"))

    def point_at(self, register: str, tensor: Tensor, offset: int) -> Pointer:
        """At a constant, which it puts in flash, or else at `offset` in the arena."""
        if tensor.data is None:
            self.code.arena_address(register, offset)
            return Pointer(self.code, register)
        self.code.address(register, self.byte_table(np.asarray(tensor.data, np.int8)))
        return Pointer(self.code, register, in_flash=True)

    def walk(self, walk: Walk, pointers: Sequence[Pointer], run: Callable[[int], None]) -> None:
        """Emits the outer loops. `run(n)` is the innermost; it moves the pointers past n items."""
        code, counts = self.code, walk.counts
        self.frame_bytes = max(self.frame_bytes, FIRST_FREE_SLOT + 4 * (len(counts) - 1))

        def nest(depth: int) -> None:
            if depth == len(counts) - 1:
                run(counts[depth])
                return
            with code.loop(WALK_COUNTER, counts[depth], FIRST_FREE_SLOT + 4 * depth):
                nest(depth + 1)
                for pointer, steps in zip(pointers, walk.steps, strict=True):
                    pointer.advance(steps[depth] - counts[depth + 1] * steps[depth + 1])
                    pointer.settle()

        nest(0)


class Step(Protocol):
    """A layer's kernel, chosen but not yet placed. Its needs depend on shapes alone."""

    @property
    def needs(self) -> Needs: ...

    def emit(self, output: Output, places: Places) -> None: ...
