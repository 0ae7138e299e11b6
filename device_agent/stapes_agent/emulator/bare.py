"""Runs one function under the cycle model, with no firmware around it: for kernels' tests."""

from contextlib import closing

from unicorn import arm_const

from stapes_agent.emulator.cpu import Cpu, CpuFault
from stapes_agent.emulator.timings import NRF52840_TIMINGS, Timings
from stapes_core.chip import NRF52840
from stapes_core.errors import FailureKind, JobError
from stapes_firmware.image.linker import check_size, code_files, link
from stapes_firmware.toolchain import Sources

_STACK_BYTES = 16 * 1024
_RETURN_ADDRESS = NRF52840.flash_start + NRF52840.flash_bytes - 4


def run_function(
    sources: Sources,
    entry: str,
    memory: bytes,
    timings: Timings = NRF52840_TIMINGS,
    max_cycles: int = 1_000_000_000,
) -> tuple[bytes, int]:
    """Builds `sources` for the M4 and calls `entry` with a pointer to `memory`, 8-byte aligned.

    Returns that memory afterwards, and the cycles from the branch into `entry` to its return
    instruction. The FPU is on, and the cache is on and starts empty. Raises `BuildError`, or
    `JobError` for a fault, a hang or too much memory.
    """
    program = link(sources, code_files(sources), entry, _STACK_BYTES)
    check_size(len(program.flash), program.ram_bytes + len(memory) + -len(memory) % 8)
    # At the very end of RAM, so that running over the end is a fault.
    address = (NRF52840.ram_start + NRF52840.ram_bytes - len(memory)) & ~7
    with closing(Cpu(program.flash, timings)) as cpu:
        cpu.engine.mem_write(NRF52840.ram_start + _STACK_BYTES, program.initial_data)
        cpu.engine.mem_write(address, bytes(memory))
        cpu.engine.reg_write(arm_const.UC_ARM_REG_R0, address)
        cpu.engine.reg_write(arm_const.UC_ARM_REG_SP, NRF52840.ram_start + _STACK_BYTES)
        cpu.engine.reg_write(arm_const.UC_ARM_REG_LR, _RETURN_ADDRESS | 1)
        cpu.enable_cache(True)
        cpu.enable_fpu(True)
        cpu.jump(program.entry_address)
        try:
            cpu.run(max_cycles, until=_RETURN_ADDRESS)
        except CpuFault as fault:
            raise JobError(FailureKind.BOARD_FAULT, f"{entry} faulted: {fault}") from fault
        if cpu.pc != _RETURN_ADDRESS:
            raise JobError(FailureKind.BOARD_FAULT, f"{entry} did not return; at {cpu.pc:#010x}")
        return bytes(cpu.engine.mem_read(address, len(memory))), cpu.cycles
