"""The pyserial handler for `emulated://NAME`. pyserial fixes this module's name and the class's.

There is no thread: the chip runs while the host waits in `read`. So the timeout is in the chip's
time, and a busy host cannot turn a sound model into a hang.
"""

from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

import serial

from stapes_agent.emulator.chip import Chip
from stapes_core.chip import NRF52840

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_SLICE_CYCLES = 1_000_000

chips: WeakValueDictionary[str, Chip] = WeakValueDictionary()
"""The chip behind each URL."""

serial.protocol_handler_packages.append(__package__)


class Serial(serial.SerialBase):
    def open(self) -> None:
        self.is_open = True
        self.reset_input_buffer()

    def close(self) -> None:
        self.is_open = False

    @property
    def in_waiting(self) -> int:
        return len(self._chip().line_out)

    def reset_input_buffer(self) -> None:
        self._chip().line_out.clear()

    def write(self, data: "ReadableBuffer", /) -> int:
        self._chip().line_in += data
        return memoryview(data).nbytes

    def read(self, size: int = 1, /) -> bytes:
        """Returns short at once if the firmware is itself waiting, since nothing more can come."""
        chip = self._chip()
        timeout_s = float("inf") if self.timeout is None else self.timeout
        end = chip.cpu.cycles + timeout_s * NRF52840.clock_hz
        while len(chip.line_out) < size and (start := chip.cpu.cycles) < end:
            chip.run(_SLICE_CYCLES)
            if chip.cpu.cycles == start:
                break
        data = bytes(chip.line_out[:size])
        del chip.line_out[:size]
        return data if chip.baud_rate == self.baudrate else b""

    def _reconfigure_port(self) -> None:
        """pyserial calls this when a setting changes; here they are read as they are needed."""

    def _chip(self) -> Chip:
        if not self.is_open:
            raise serial.PortNotOpenError
        chip = chips.get(self.port or "")
        if chip is None:
            raise serial.SerialException(f"no emulated board is running at {self.port}")
        return chip
