"""Flash as a chip has it: a write only clears bits, an erase sets a page, and either can fail."""

from collections import Counter
from mmap import mmap

import numpy as np
from numpy.typing import NDArray

from stapes_core.chip import NRF52840

# The nRF52840's, by its Product Specification.
WORD_WRITE_S = 41e-6
PAGE_ERASE_S = 85e-3
WRITES_PER_ERASE = 2  # of one word

WORD_BYTES = 4
ERASED = b"\xff"


class NorFlash:
    """Changes `content` in place. A step is one word written or one page erased."""

    def __init__(self, content: bytearray | mmap, page_bytes: int = NRF52840.page_bytes) -> None:
        self.content, self.page_bytes = content, page_bytes
        self.powered = True
        self.steps = 0
        self.erases: Counter[int] = Counter()
        """By page. One that has had its rated erases takes no more."""
        self.writes: Counter[int] = Counter()
        """By address, since its page was last wholly erased."""
        self._words = np.frombuffer(content, "<u4")
        self._cut: tuple[int, float, np.random.Generator] | None = None

    def cut_power(self, after_steps: int, done_share: float, rng: np.random.Generator) -> None:
        """The step after those changes only that share of its bits, and later ones nothing."""
        self._cut = self.steps + after_steps, done_share, rng

    def power_up(self) -> None:
        self.powered, self._cut = True, None

    def write(self, address: int, value: int) -> None:
        if self.powered:
            self.writes[address] += 1
            self._step(address, np.array([self._words[address // WORD_BYTES] & value], "<u4"))

    def erase(self, page: int) -> None:
        if not self.powered or self.erases[page] >= NRF52840.rated_erases:
            return
        self.erases[page] += 1
        start = page * self.page_bytes
        self._step(start, np.full(self.page_bytes // WORD_BYTES, 0xFFFF_FFFF, "<u4"))
        if self.powered:
            for address in range(start, start + self.page_bytes, WORD_BYTES):
                self.writes.pop(address, None)

    def _step(self, address: int, wanted: NDArray[np.uint32]) -> None:
        words = self._words[address // WORD_BYTES :][: len(wanted)]
        changed = words ^ wanted
        if self._cut and self.steps == self._cut[0]:
            _, done_share, rng = self._cut
            reached = rng.random((len(words), 32)) < done_share
            changed &= np.packbits(reached).view("<u4")
            self.powered = False
        words ^= changed
        self.steps += 1
