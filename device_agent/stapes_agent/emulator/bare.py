"""Calls functions under the cycle model, with no firmware around them."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from unicorn import arm_const

from stapes_agent.emulator.cpu import Cpu, CpuFault
from stapes_agent.emulator.timings import NRF52840_TIMINGS, Timings
from stapes_core.chip import NRF52840
from stapes_core.errors import FailureKind, JobError
from stapes_firmware.fit import check_size
from stapes_firmware.image.linker import Program, code_files, link
from stapes_firmware.toolchain import Sources

RAM_END = NRF52840.ram_start + NRF52840.ram_bytes
PAINT = b"\xa5"

_TEST_STACK_BYTES = 16 * 1024
_RETURN_ADDRESS = NRF52840.flash_start + NRF52840.flash_bytes - 4
_MAX_CYCLES = 1_000_000_000


class BareChip:
    """A program with its variables set up and the FPU on. Call `close` when done.

    A fault or a hang raises `JobError`, and the chip can be called again.
    """

    def __init__(
        self, program: Program, stack_bytes: int, timings: Timings = NRF52840_TIMINGS
    ) -> None:
        check_size(len(program.flash), program.ram_bytes)
        self._cpu = Cpu(program.flash, timings)
        self._stack_bytes = stack_bytes
        self._called_at_cycles = 0
        self._cpu.enable_fpu(True)
        self.write(NRF52840.ram_start + stack_bytes, program.initial_data)
        self.repaint_stack()

    @property
    def cycles(self) -> int:
        """Since the branch into the last function that was entered."""
        return self._cpu.cycles - self._called_at_cycles

    @property
    def peak_stack_bytes(self) -> int:
        """Since `repaint_stack`, in whole words."""
        touched = self.read(NRF52840.ram_start, self._stack_bytes).lstrip(PAINT)
        return -(-len(touched) // 4) * 4

    @property
    def caller(self) -> int:
        """Where the function that has just been entered will return to."""
        return int(self._cpu.engine.reg_read(arm_const.UC_ARM_REG_LR))

    def repaint_stack(self) -> None:
        self.write(NRF52840.ram_start, PAINT * self._stack_bytes)

    def read(self, address: int, size_bytes: int) -> bytes:
        return bytes(self._cpu.engine.mem_read(address, size_bytes))

    def write(self, address: int, content: bytes) -> None:
        self._cpu.engine.mem_write(address, content)

    def enter(self, function: int, argument: int) -> None:
        """Stops before the function's first instruction. The cache is on, and empty."""
        cpu = self._cpu
        cpu.engine.reg_write(arm_const.UC_ARM_REG_R0, argument)
        cpu.engine.reg_write(arm_const.UC_ARM_REG_SP, NRF52840.ram_start + self._stack_bytes)
        cpu.engine.reg_write(arm_const.UC_ARM_REG_LR, _RETURN_ADDRESS | 1)
        cpu.enable_cache(False)
        cpu.enable_cache(True)
        cpu.jump(function)
        self._called_at_cycles = cpu.cycles

    def run_to(self, address: int, max_cycles: int = _MAX_CYCLES) -> None:
        """Stopping changes no count. `address` must not lie inside an IT block."""
        cpu, address = self._cpu, address & ~1
        if cpu.pc == address:
            return
        # Code that Unicorn has already translated would run past the stop.
        cpu.engine.ctl_remove_cache(address, address + 2)
        try:
            cpu.run(max_cycles, until=address)
        except CpuFault as fault:
            raise JobError(FailureKind.MODEL_FAULT, f"the code faulted: {fault}") from fault
        if cpu.pc != address:
            raise JobError(
                FailureKind.MODEL_FAULT,
                f"the code did not return within {max_cycles:,} cycles; at {cpu.pc:#010x}",
            )

    def finish(self, max_cycles: int = _MAX_CYCLES) -> int:
        """Runs the entered function to its end, and gives what it returned."""
        self.run_to(_RETURN_ADDRESS, max_cycles)
        return int(self._cpu.engine.reg_read(arm_const.UC_ARM_REG_R0))

    def close(self) -> None:
        self._cpu.close()


def run_function(
    sources: Sources,
    entry: str,
    memory: bytes,
    timings: Timings = NRF52840_TIMINGS,
    max_cycles: int = _MAX_CYCLES,
    libraries: Sequence[Path] = (),
) -> tuple[bytes, int]:
    """Builds `sources` for the M4 and calls `entry` with a pointer to `memory`, 8-byte aligned.

    Returns that memory afterwards, and the cycles from the branch into `entry` to its return
    instruction. The FPU is on, and the cache is on and starts empty. Raises `BuildError`, or
    `JobError` for a fault, a hang or too much memory.
    """
    program = link(sources, code_files(sources), entry, _TEST_STACK_BYTES, libraries)
    check_size(len(program.flash), program.ram_bytes + len(memory) + -len(memory) % 8)
    # At the very end of RAM, so that running over the end is a fault.
    address = (RAM_END - len(memory)) & ~7
    with closing(BareChip(program, _TEST_STACK_BYTES, timings)) as chip:
        chip.write(address, bytes(memory))
        chip.enter(program.entry_address, address)
        chip.finish(max_cycles)
        return chip.read(address, len(memory)), chip.cycles
