"""A chip with a microphone, which takes the PDM's interrupt and sleeps."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from unicorn import arm_const
from unicorn.unicorn_py3.unicorn import Uc, UcContext

from stapes_agent.emulator import pdm
from stapes_agent.emulator.chip import Chip, in_ram
from stapes_agent.emulator.cpu import Cause, CpuFault
from stapes_agent.emulator.timings import NRF52840_TIMINGS, Timings
from stapes_agent.faults import FirmwareError
from stapes_core.chip import NRF52840
from stapes_core.listening import Microphone

_PDM_INTERRUPT = 29
_PDM_VECTOR = 4 * (16 + _PDM_INTERRUPT)
_RETURN_ADDRESS = 0x0FFF_FFF0  # unmapped, so a handler that returns stops the core
_STACKED_BYTES = 104  # with the FPU's registers
_ENTRY_S, _RETURN_S = 12 / NRF52840.clock_hz, 10 / NRF52840.clock_hz
_BITS_PER_BYTE = 10
_PIN_DISCONNECTED = 2
_PATIENCE_CYCLES = 20 * NRF52840.clock_hz


class ListeningChip(Chip):
    """Call `listen` once. Faults that the firmware reports are in `line_out`."""

    def __init__(
        self,
        flash: bytes,
        wiring: Microphone,
        chunks: Iterable[NDArray[np.int16]],
        timings: Timings = NRF52840_TIMINGS,
    ) -> None:
        super().__init__(flash, device_id=0, timings=timings)
        self.asleep_cycles = 0
        self._pdm = pdm.Pdm(self.cpu, self.register, wiring, chunks)
        self._interrupted: tuple[UcContext, int] | None = None
        self._asleep = False
        addresses = {name: address for address, name in self._names.items()}
        for port, pins in enumerate((32, 16)):
            for pin in range(pins):
                self._names[addresses[f"P{port}_PIN_CNF0"] + 4 * pin] = f"P{port}_PIN_CNF{pin}"
                self._values[f"P{port}_PIN_CNF{pin}"] = _PIN_DISCONNECTED
        self._values |= pdm.RESET_VALUES
        self._on_write |= {"PDM_TASKS_START": self._start_pdm, "SCB_AIRCR": self._reset}

    @property
    def awake_cycles(self) -> int:
        return self.cpu.cycles

    def listen(self) -> None:
        """From reset until the core sleeps after the last block. Raises `FirmwareError`."""
        last_block = 0
        while True:
            now, block_end = self.awake_cycles + self.asleep_cycles, self._pdm.block_end
            if block_end is not None and now >= block_end:
                self._pdm.finish_block()
                self._values["PDM_EVENTS_STARTED"] = 1
                last_block = block_end
            elif self._asleep and not self._pending:
                self._check_can_sleep()
                if block_end is None:
                    return
                self.asleep_cycles += block_end - now
            elif now - last_block > _PATIENCE_CYCLES:
                raise FirmwareError("hung, or never started the PDM")
            else:
                self._step(_PATIENCE_CYCLES if block_end is None else block_end - now)

    @property
    def _pending(self) -> bool:
        values = self._values
        enabled = values["PDM_INTENSET"] & values["NVIC_ISER0"] >> _PDM_INTERRUPT & 1
        return bool(enabled and values["PDM_EVENTS_STARTED"]) and not self._in_fault_handler

    def _check_can_sleep(self) -> None:
        if not self._pdm.started or self._values["PDM_EVENTS_STARTED"]:
            raise FirmwareError("went to sleep with nothing to wake it")
        if self._values["UARTE0_ENABLE"]:
            raise FirmwareError("went to sleep while the UARTE drew current")

    def _step(self, max_cycles: int) -> None:
        if self._pending and not self._interrupted:
            if self.cpu.engine.reg_read(arm_const.UC_ARM_REG_PRIMASK):
                max_cycles = 1  # to the next branch, by when it may be unmasked
            else:
                self._enter_interrupt()
        self._asleep = False
        try:
            self.cpu.run(max_cycles)
            self._asleep = self.cpu.asleep
        except CpuFault as fault:
            if self._interrupted and (fault.cause, fault.pc) == (Cause.BAD_FETCH, _RETURN_ADDRESS):
                self.cpu.resume(*self._interrupted)
                self.cpu.stall(_RETURN_S)
                self._interrupted = None
            else:
                self._enter_fault_handler(fault)

    def _enter_interrupt(self) -> None:
        engine = self.cpu.engine
        stack = (engine.reg_read(arm_const.UC_ARM_REG_SP) - _STACKED_BYTES) & ~7
        if not in_ram(stack, _STACKED_BYTES):
            raise FirmwareError("had no stack left for an interrupt")
        self._interrupted = engine.context_save(), self.cpu.pc
        engine.mem_write(stack, bytes(_STACKED_BYTES))
        engine.reg_write(arm_const.UC_ARM_REG_SP, stack)
        engine.reg_write(arm_const.UC_ARM_REG_LR, _RETURN_ADDRESS | 1)
        self.cpu.jump(self._vector(self._values["SCB_VTOR"] + _PDM_VECTOR))
        self.cpu.stall(_ENTRY_S)

    def _write(self, engine: Uc, offset: int, size_bytes: int, value: int, page: int) -> None:
        self._pdm.check_write(self._name(page + offset, size_bytes))
        super()._write(engine, offset, size_bytes, value, page)

    def _start_pdm(self, _: int) -> None:
        self._pdm.start(self.awake_cycles + self.asleep_cycles)
        self._values["PDM_EVENTS_STARTED"] = 1
        self.cpu.pause()

    def _transmit(self, value: int) -> None:
        """The core polls while the line carries the bytes."""
        super()._transmit(value)
        if not self.baud_rate:
            raise FirmwareError("sent at an unknown baud rate")
        self.cpu.stall(self._values["UARTE0_TXD_MAXCNT"] * _BITS_PER_BYTE / self.baud_rate)

    def _reset(self, _: int) -> None:
        last_line = self.line_out.decode(errors="replace").strip().rpartition("\n")[2]
        raise FirmwareError(f"reset the chip, after printing {last_line!r}")
