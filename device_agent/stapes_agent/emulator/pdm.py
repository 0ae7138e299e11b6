"""The PDM peripheral, with a microphone on its pins that plays a stream of samples."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from stapes_agent.emulator.chip import in_ram
from stapes_agent.emulator.cpu import Cpu
from stapes_agent.faults import FirmwareError
from stapes_core.chip import NRF52840
from stapes_core.dataset import STORED_RATE_HZ
from stapes_core.listening import Microphone
from stapes_firmware.image.microphone import (
    BLOCK_SAMPLES,
    PINS_IN_PORT,
    SETTLING_BLOCKS,
    pin_number,
)

RESET_VALUES = {
    "PDM_PDMCLKCTRL": 0x0840_0000,
    "PDM_GAINL": 0x28,
    "PDM_GAINR": 0x28,
    "PDM_PSEL_CLK": 0xFFFF_FFFF,
    "PDM_PSEL_DIN": 0xFFFF_FFFF,
}
CLOCK_DIVISORS = {
    0x0800_0000: 32,
    0x0840_0000: 31,
    0x0880_0000: 30,
    0x0980_0000: 26,
    0x0A00_0000: 25,
    0x0A80_0000: 24,
}
_SOURCE_HZ = 32_000_000
_RATIOS = (64, 80)
_MOST_GAIN = 0x50
_MOST_SAMPLES = 0x7FFF
_FIXED_WHILE_RUNNING = (
    "PDM_PDMCLKCTRL",
    "PDM_RATIO",
    "PDM_MODE",
    "PDM_ENABLE",
    "PDM_SAMPLE_MAXCNT",
)
_CYCLES_PER_SAMPLE = NRF52840.clock_hz // STORED_RATE_HZ
_JUNK = b"\x00\x70"


class Pdm:
    """The stream is what the peripheral's filter puts out, so the gain does not change it."""

    def __init__(
        self,
        cpu: Cpu,
        register: Callable[[str], int],
        wiring: Microphone,
        chunks: Iterable[NDArray[np.int16]],
    ) -> None:
        self._cpu, self._register, self._wiring = cpu, register, wiring
        self._chunks: Iterator[NDArray[np.int16]] = iter(chunks)
        self._waiting = bytearray(_JUNK * (SETTLING_BLOCKS * BLOCK_SAMPLES))
        self._address: int | None = None
        self._block_bytes = 0
        self.block_end: int | None = None
        """In the chip's time. None before the start, and after the stream's last whole block."""

    @property
    def started(self) -> bool:
        return self._address is not None

    def check_write(self, name: str) -> None:
        if name.startswith("PDM_PSEL") and self._register("PDM_ENABLE"):
            raise FirmwareError("changed the PDM's pins while it was enabled")
        if self.started and name in (*_FIXED_WHILE_RUNNING, "PDM_TASKS_START"):
            raise FirmwareError(f"wrote to {name} while the PDM was running")

    def start(self, now: int) -> None:
        if self._register("PDM_ENABLE") != 1 or not self._register("CLOCK_EVENTS_HFCLKSTARTED"):
            raise FirmwareError("started the PDM before enabling it and the crystal")
        self._check_pins()
        self._check_format()
        self._block_bytes = 2 * self._register("PDM_SAMPLE_MAXCNT")
        self._start_block(now)

    def finish_block(self) -> None:
        """Fills the buffer, and goes on to the one that the firmware has named since."""
        assert self._address is not None and self.block_end is not None
        self._cpu.engine.mem_write(self._address, bytes(self._waiting[: self._block_bytes]))
        del self._waiting[: self._block_bytes]
        if abs(self._register("PDM_SAMPLE_PTR") - self._address) < self._block_bytes:
            raise FirmwareError("gave the PDM no other buffer in time, so it wrote over a full one")
        self._start_block(self.block_end)

    def _start_block(self, now: int) -> None:
        address, size_bytes = self._register("PDM_SAMPLE_PTR"), self._block_bytes
        if address % 4 or not in_ram(address, size_bytes):
            raise FirmwareError(f"pointed the PDM at {address:#010x}, which is not a word of RAM")
        self._address = address
        self._cpu.engine.mem_write(address, _JUNK * (size_bytes // 2))  # it is the DMA's now
        while len(self._waiting) < size_bytes and (chunk := next(self._chunks, None)) is not None:
            self._waiting += chunk.astype("<i2").tobytes()
        has_block = len(self._waiting) >= size_bytes
        self.block_end = now + size_bytes // 2 * _CYCLES_PER_SAMPLE if has_block else None

    def _check_pins(self) -> None:
        wiring = self._wiring
        for select, name, is_output in (("CLK", wiring.clock_pin, 1), ("DIN", wiring.data_pin, 0)):
            if self._register(f"PDM_PSEL_{select}") != pin_number(name):
                raise FirmwareError(f"did not put the PDM's {select} on {name}, where it is wired")
            port, pin = divmod(pin_number(name), PINS_IN_PORT)
            configuration = self._register(f"P{port}_PIN_CNF{pin}")
            if configuration & 1 != is_output or (not is_output and configuration & 2):
                raise FirmwareError(f"started the PDM before setting up the pin {name}")

    def _check_format(self) -> None:
        register = self._register
        divisor = CLOCK_DIVISORS.get(register("PDM_PDMCLKCTRL"))
        if not divisor:
            raise FirmwareError("gave the PDM a clock that it does not have")
        rate_hz = _SOURCE_HZ / divisor / _RATIOS[register("PDM_RATIO") & 1]
        if rate_hz != STORED_RATE_HZ:
            raise FirmwareError(f"set the PDM to {rate_hz:,.0f} Hz, not {STORED_RATE_HZ:,}")
        if register("PDM_MODE") != 1 | (self._wiring.edge == "rising") << 1:
            raise FirmwareError(f"did not set the PDM to mono, on the {self._wiring.edge} edge")
        samples = register("PDM_SAMPLE_MAXCNT")
        if register("PDM_GAINL") > _MOST_GAIN or samples % 2 or not 0 < samples <= _MOST_SAMPLES:
            raise FirmwareError("gave the PDM a gain or a buffer's length that it can't take")
