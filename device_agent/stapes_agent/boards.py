"""What differs from board to board: how an image gets onto it, its serial port, and its meter."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from stapes_agent.emulator import protocol_emulated
from stapes_agent.emulator.chip import Chip
from stapes_agent.emulator.timings import NRF52840_TIMINGS, Timings
from stapes_core.chip import NRF52840
from stapes_firmware.image.protocol import MAX_FRAME_BYTES
from stapes_firmware.image.runtime import Image


@dataclass(frozen=True)
class Flashed:
    device_id: int  # from FICR
    port: str  # a device or URL that pyserial opens
    clip_addresses: tuple[int | None, ...]  # None where there was no room
    image_address: int = 0


class Meter(Protocol):
    def energies_mj(self, run_windows: Callable[[], Sequence[float]]) -> list[float]:
        """Of each time that `run_windows` raises the marker. It returns their lengths in seconds,
        and may be called again. Raises `BoardError`."""


class Board(Protocol):
    """One nRF52840. One thread uses it at a time."""

    real: bool
    """Its cycles are measured. They may vary, and the board itself may fail."""
    frame_bytes: int
    """The longest frame that its serial line carries safely."""
    line_timeout_s: float

    @property
    def meter(self) -> Meter | None: ...

    def flash(self, image: Image, clips: Sequence[bytes] = ()) -> Flashed:
        """Starts the image, whatever the chip's state, with as many clips in flash as fit.

        Raises `BoardError`.
        """

    def close(self) -> None:
        """Frees what the board holds. It can be flashed again."""


class EmulatedBoard:
    """Its flash never wears, so the image stays at the start."""

    real = False
    meter = None
    line_timeout_s = 0.2
    _device_ids = itertools.count(1)

    def __init__(
        self, frame_bytes: int = MAX_FRAME_BYTES, timings: Timings = NRF52840_TIMINGS
    ) -> None:
        self._device_id = next(self._device_ids)
        self._timings = timings
        self.chip: Chip | None = None
        self._port = f"emulated://{self._device_id}"
        self.frame_bytes = frame_bytes

    def flash(self, image: Image, clips: Sequence[bytes] = ()) -> Flashed:
        self.close()
        flash = bytearray(image.moved_to(0))
        addresses: list[int | None] = []
        for clip in clips:
            fits = len(flash) + len(clip) <= NRF52840.flash_bytes
            addresses.append(len(flash) if fits else None)
            flash += clip * fits
        self.chip = Chip(bytes(flash), self._device_id, self._timings)
        protocol_emulated.chips[self._port] = self.chip
        return Flashed(self._device_id, self._port, tuple(addresses))

    def close(self) -> None:
        if self.chip:
            del protocol_emulated.chips[self._port]
            self.chip.close()
            self.chip = None
