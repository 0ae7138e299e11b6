"""An nRF52840 from reset on: the core, and those peripherals that the firmware uses.

It is stricter than silicon. A register that is not modelled, or a peripheral used out of order,
raises `FirmwareError`, so that the firmware cannot come to rely on what was never checked.
"""

import struct
from collections.abc import Callable

from unicorn import arm_const
from unicorn.unicorn_py3.unicorn import Uc

from stapes_agent.emulator.cpu import Cause, Cpu, CpuFault
from stapes_agent.emulator.nvmc import Nvmc
from stapes_agent.emulator.timings import NRF52840_TIMINGS, Timings
from stapes_agent.faults import FirmwareError
from stapes_core.chip import NRF52840
from stapes_firmware.image.protocol import TIMER_HZ
from stapes_firmware.image.registers import register_addresses

_PAGE_BYTES = 0x1000
_HARD_FAULT_VECTOR = 12
_STACKING_ERROR = 1 << 12
_EXCEPTION_FRAME = struct.Struct("<24xI4x")  # of the stacked registers, only the PC is filled in
_UARTE_ENABLED = 8
_DK_SERIAL_SETTINGS = {"UARTE0_PSEL_TXD": 6, "UARTE0_PSEL_RXD": 8, "UARTE0_CONFIG": 0}
_MARKER_PIN = 3
_TIMER_32_BITS = 3
_BAUD_RATES = {0x01D6_0000: 115_200, 0x1000_0000: 1_000_000}


class Chip:
    """Time passes only inside `run`. Call `close` when done."""

    def __init__(
        self, flash: bytes, device_id: int, timings: Timings = NRF52840_TIMINGS, gpregret: int = 0
    ) -> None:
        self.cpu = Cpu(flash, timings)
        self.nvmc = Nvmc(self.cpu)
        self._device_id = device_id
        self.line_in = bytearray()  # from the host, not yet taken by DMA
        self.line_out = bytearray()
        self.marker_edges: list[int] = []  # the cycles at which it rose, fell, rose and so on
        self._names = {address: name for name, address in register_addresses().items()}
        self._on_write: dict[str, Callable[[int], None]] = {
            "CLOCK_TASKS_HFCLKSTART": self._start_crystal,
            "NVMC_CONFIG": self.nvmc.configure,
            "NVMC_ERASEPAGE": self.nvmc.erase,
            "NVMC_ICACHECNF": lambda value: self.cpu.enable_cache(bool(value & 1)),
            "SCB_CPACR": lambda value: self.cpu.enable_fpu(value >> 20 & 0xF == 0xF),
            "UARTE0_ENABLE": self._enable_uarte,
            "UARTE0_TASKS_STARTRX": self._start_receiving,
            "UARTE0_TASKS_STARTTX": self._transmit,
            "UARTE0_TASKS_STOPRX": lambda _: self._stop_uarte("RXD", "UARTE0_EVENTS_RXTO"),
            "UARTE0_TASKS_STOPTX": lambda _: self._stop_uarte("TXD", "UARTE0_EVENTS_TXSTOPPED"),
            "TIMER0_TASKS_START": self._start_timer,
            "TIMER0_TASKS_SHUTDOWN": self._shut_timer_down,
            "TIMER0_TASKS_CAPTURE0": lambda _: self._capture("TIMER0_CC0"),
            "TIMER0_TASKS_CAPTURE1": lambda _: self._capture("TIMER0_CC1"),
            "P0_OUTSET": lambda pins: self._drive(pins, high=True),
            "P0_OUTCLR": lambda pins: self._drive(pins, high=False),
        }
        for page in {address & -_PAGE_BYTES for address in self._names}:
            self.cpu.engine.mmio_map(page, _PAGE_BYTES, self._read, page, self._write, page)
        self.power_up(gpregret)

    def power_up(self, gpregret: int = 0) -> None:
        """Starts afresh, with nothing kept but flash."""
        self._values = dict.fromkeys(self._names.values(), 0) | {
            "FICR_DEVICEID0": self._device_id & 0xFFFF_FFFF,
            "FICR_DEVICEID1": self._device_id >> 32,
            "UICR_APPROTECT": 0x5A,
            "POWER_GPREGRET": gpregret,
            "TIMER0_PRESCALER": 4,
        }
        self._started_directions: set[str] = set()
        self._timer_started_at: int | None = None
        self._crystal_running = self._receiving = self._waiting = self._in_fault_handler = False
        self._counted_until = self.cpu.cycles
        self.line_in.clear()
        self.line_out.clear()
        self.nvmc.power_up()
        self.cpu.enable_cache(False)
        self.cpu.enable_fpu(False)
        engine = self.cpu.engine
        engine.mem_write(NRF52840.ram_start, b"\xb7" * NRF52840.ram_bytes)  # not zero at power-up
        engine.reg_write(arm_const.UC_ARM_REG_SP, self._vector(0))
        self.cpu.jump(self._vector(4))

    @property
    def baud_rate(self) -> int | None:
        return _BAUD_RATES.get(self._values["UARTE0_BAUDRATE"])

    def register(self, name: str) -> int:
        return self._values[name]

    @property
    def waiting(self) -> bool:
        """For more than the host has sent."""
        return self._waiting

    def run(self, max_cycles: int) -> None:
        """Until the firmware waits for more than `line_in` holds, or for about `max_cycles`."""
        end = self.cpu.cycles + max_cycles
        self._receive()
        while self.cpu.cycles < end and not self._waiting and self.nvmc.flash.powered:
            try:
                self.cpu.run(end - self.cpu.cycles)
            except CpuFault as fault:
                self._enter_fault_handler(fault)

    def close(self) -> None:
        self.cpu.close()
        self._on_write.clear()

    def _vector(self, address: int) -> int:
        return int.from_bytes(self.cpu.engine.mem_read(address, 4), "little")

    def _enter_fault_handler(self, fault: CpuFault) -> None:
        if self._in_fault_handler:
            raise FirmwareError(f"locked up in its fault handler: {fault}")
        self._in_fault_handler = True
        engine = self.cpu.engine
        self._values["SCB_CFSR"] = fault.cause.value
        if fault.cause is Cause.BAD_DATA_ADDRESS:
            self._values["SCB_BFAR"] = fault.data_address
        stack = (engine.reg_read(arm_const.UC_ARM_REG_SP) - _EXCEPTION_FRAME.size) & 0xFFFF_FFF8
        if in_ram(stack, _EXCEPTION_FRAME.size):
            engine.mem_write(stack, _EXCEPTION_FRAME.pack(fault.pc))
        else:
            self._values["SCB_CFSR"] |= _STACKING_ERROR
        engine.reg_write(arm_const.UC_ARM_REG_SP, stack)
        self.cpu.jump(self._vector(self._values["SCB_VTOR"] + _HARD_FAULT_VECTOR))

    def _name(self, address: int, size_bytes: int) -> str:
        if address not in self._names or size_bytes != 4:
            raise FirmwareError(f"touched {size_bytes} bytes at {address:#010x}: no known register")
        name = self._names[address]
        if name in ("DWT_CYCCNT", "DWT_CTRL", "SCB_DEMCR"):
            self._advance_cycle_counter()
        return name

    def _read(self, _: Uc, offset: int, size_bytes: int, page: int) -> int:
        name = self._name(page + offset, size_bytes)
        if name == "UARTE0_EVENTS_ENDRX" and self._receiving:
            self._waiting = True
            self.cpu.pause()
        if name == "NVMC_READY":
            return self.nvmc.ready()
        return self._values[name]

    def _write(self, _: Uc, offset: int, size_bytes: int, value: int, page: int) -> None:
        name = self._name(page + offset, size_bytes)
        if name.startswith(("FICR", "UICR")):
            raise FirmwareError(f"wrote to {name}")
        if name.startswith("UARTE0_PSEL") and self._values["UARTE0_ENABLE"]:
            raise FirmwareError("changed the UARTE's pins while it was enabled")
        if name in ("TIMER0_BITMODE", "TIMER0_PRESCALER") and self._timer_started_at is not None:
            raise FirmwareError("set the timer up while it was running")
        self._values[name] = value
        if name in self._on_write:
            self._on_write[name](value)

    def _advance_cycle_counter(self) -> None:
        values, now = self._values, self.cpu.cycles
        if values["SCB_DEMCR"] >> 24 & values["DWT_CTRL"] & 1:
            values["DWT_CYCCNT"] = (values["DWT_CYCCNT"] + now - self._counted_until) & 0xFFFF_FFFF
        self._counted_until = now

    def _start_crystal(self, _: int) -> None:
        self._crystal_running = True
        self._values["CLOCK_EVENTS_HFCLKSTARTED"] = 1

    def _start_timer(self, _: int) -> None:
        if self._values["TIMER0_BITMODE"] != _TIMER_32_BITS or not self._crystal_running:
            raise FirmwareError("started the timer before making it 32 bits wide, or the crystal")
        if self._timer_started_at is None:
            self._timer_started_at = self.cpu.cycles

    def _shut_timer_down(self, _: int) -> None:
        self._timer_started_at = None

    def _capture(self, register: str) -> None:
        cycles = 0 if self._timer_started_at is None else self.cpu.cycles - self._timer_started_at
        ticks = cycles * TIMER_HZ // NRF52840.clock_hz >> self._values["TIMER0_PRESCALER"]
        self._values[register] = ticks & 0xFFFF_FFFF

    def _drive(self, pins: int, high: bool) -> None:
        if not pins >> _MARKER_PIN & 1 or len(self.marker_edges) % 2 == high:
            return
        if not self._values[f"P0_PIN_CNF{_MARKER_PIN}"] & 1:
            raise FirmwareError("drove the marker before making its pin an output")
        if self._values["UARTE0_ENABLE"] or self._timer_started_at is not None:
            raise FirmwareError("moved the marker while the UARTE or the timer drew current")
        self.marker_edges.append(self.cpu.cycles)

    def _enable_uarte(self, value: int) -> None:
        if not value and self._started_directions:
            raise FirmwareError("disabled the UARTE before stopping it")

    def _stop_uarte(self, direction: str, event: str) -> None:
        if not self._values["UARTE0_ENABLE"]:
            raise FirmwareError("stopped the UARTE while it was disabled")
        self._started_directions.discard(direction)
        self._values[event] = 1

    def _dma_buffer(self, direction: str) -> tuple[int, int]:
        values = self._values
        if values["UARTE0_ENABLE"] != _UARTE_ENABLED or not self._crystal_running:
            raise FirmwareError("started the UARTE before enabling it and the crystal")
        if not _DK_SERIAL_SETTINGS.items() <= values.items():
            raise FirmwareError("set the UARTE's pins or format wrongly for the DK's serial port")
        address, size_bytes = (values[f"UARTE0_{direction}_{part}"] for part in ("PTR", "MAXCNT"))
        if not in_ram(address, size_bytes):
            raise FirmwareError(f"pointed DMA at {address:#010x}, which is not RAM")
        self._started_directions.add(direction)
        return address, size_bytes

    def _start_receiving(self, _: int) -> None:
        self._receive_buffer = self._dma_buffer("RXD")
        self._receiving = True
        self._receive()

    def _receive(self) -> None:
        if not self._receiving:
            return
        address, size_bytes = self._receive_buffer
        if len(self.line_in) >= size_bytes:
            self.cpu.engine.mem_write(address, bytes(self.line_in[:size_bytes]))
            del self.line_in[:size_bytes]
            self._values["UARTE0_EVENTS_ENDRX"] = 1
            self._receiving = self._waiting = False

    def _transmit(self, _: int) -> None:
        self.line_out += self.cpu.engine.mem_read(*self._dma_buffer("TXD"))
        self._values["UARTE0_EVENTS_ENDTX"] = 1


def in_ram(address: int, size_bytes: int) -> bool:
    return 0 <= address - NRF52840.ram_start <= NRF52840.ram_bytes - size_bytes
