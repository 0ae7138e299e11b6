"""What differs from board to board: how an image gets onto it, and where its serial port is."""

import itertools
from typing import Protocol

from stapes_agent.emulator import protocol_emulated
from stapes_agent.emulator.chip import Chip
from stapes_agent.emulator.timings import NRF52840_TIMINGS, Timings
from stapes_core.figures import Source
from stapes_firmware.image.intel_hex import read_hex
from stapes_firmware.image.protocol import MAX_FRAME_BYTES


class Board(Protocol):
    """One nRF52840. One thread uses it at a time."""

    port: str
    """A device or URL that pyserial opens, once the board has been flashed."""
    frame_bytes: int
    """The longest frame that its serial line carries safely."""
    cycles_origin: Source

    def flash(self, hex_text: str) -> int:
        """Programs and resets the chip, whatever its state, and returns its FICR device id."""

    def close(self) -> None:
        """Frees what the board holds. It can be flashed again."""


class EmulatedBoard:
    cycles_origin: Source = "modelled"
    _device_ids = itertools.count(1)

    def __init__(
        self, frame_bytes: int = MAX_FRAME_BYTES, timings: Timings = NRF52840_TIMINGS
    ) -> None:
        self._device_id = next(self._device_ids)
        self._timings = timings
        self._chip: Chip | None = None
        self.port = f"emulated://{self._device_id}"
        self.frame_bytes = frame_bytes

    def flash(self, hex_text: str) -> int:
        self.close()
        self._chip = Chip(read_hex(hex_text), self._device_id, self._timings)
        protocol_emulated.chips[self.port] = self._chip
        return self._device_id

    def close(self) -> None:
        if self._chip:
            del protocol_emulated.chips[self.port]
            self._chip.close()
            self._chip = None
