"""What every kernel generator is given, and what it hands back."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from stapes_firmware.compiler.m4.code import FIRST_FREE_SLOT, Code
from stapes_firmware.compiler.memory import Needs


class Places(NamedTuple):
    """Offsets into the arena."""

    sources: tuple[int, ...]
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


class Step(Protocol):
    """A layer's kernel, chosen but not yet placed. Its needs depend on shapes alone."""

    @property
    def needs(self) -> Needs: ...

    def emit(self, output: Output, places: Places) -> None: ...
