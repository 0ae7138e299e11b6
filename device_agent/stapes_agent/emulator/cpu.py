"""A Cortex-M4F with flash and RAM, which counts modelled cycles as it runs."""

import ctypes
import mmap
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum
from functools import cache
from importlib import resources

from unicorn import arm_const, unicorn_const
from unicorn.unicorn_py3.unicorn import Uc, UcContext, UcError, uccallback, uclib

from stapes_agent.emulator.pricing import BRANCHES, PRICE, price_run
from stapes_agent.emulator.timings import NRF52840_TIMINGS, Timings
from stapes_core.chip import NRF52840
from stapes_firmware.toolchain import host_library

REGISTER_IDS = (
    *(arm_const.UC_ARM_REG_R0 + number for number in range(13)),
    arm_const.UC_ARM_REG_SP,
    arm_const.UC_ARM_REG_LR,
    arm_const.UC_ARM_REG_PC,
)
_NEVER_REACHED = 0xFFFF_FFFF  # odd
_THUMB_STATE = 1 << 24
_WFI = b"\x30\xbf"
_PriceRun = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_uint32)
_COPIED_TIMINGS = (
    "refill",
    "split_target_penalty",
    "half_aligned_penalty",
    "odd_word_penalty",
    "flash_read_wait",
    "cache_miss_wait",
    "uncached_fetch_wait",
)


class Cause(Enum):
    """Why the core faulted. The value is the cause's bits in the CFSR register."""

    BAD_FETCH = 1 << 8
    BAD_DATA_ADDRESS = 1 << 9 | 1 << 15
    UNDEFINED_INSTRUCTION = 1 << 16
    FPU_OFF = 1 << 19
    UNALIGNED = 1 << 24


_HOOK_CAUSES = {2: Cause.UNALIGNED, 3: Cause.FPU_OFF, 4: Cause.UNDEFINED_INSTRUCTION}


class CpuFault(Exception):
    def __init__(self, cause: Cause, pc: int, data_address: int = 0) -> None:
        where = f" ({data_address:#010x})" if cause is Cause.BAD_DATA_ADDRESS else ""
        super().__init__(f"{cause.name.lower().replace('_', ' ')}{where} at {pc:#010x}")
        self.cause, self.pc, self.data_address = cause, pc, data_address


class _Counter(ctypes.Structure):
    """`counter_t` in cycle_hook.c."""

    _fields_ = (
        *((name, ctypes.c_uint64) for name in ("cycles", "pause_at_cycles")),
        *((name, ctypes.c_void_p) for name in ("prices", "cache_tags")),
        ("price_run", _PriceRun),
        *((name, ctypes.c_void_p) for name in ("read_register", "stop")),
        ("register_ids", ctypes.c_int32 * 16),
        *(
            (name, ctypes.c_uint32)
            for name in (
                *("flash_bytes", "cache_on", "fpu_on", "stop_reason"),
                *("address", "next_address", "previous_flags", "fetched"),
                *_COPIED_TIMINGS,
                *("cache_line_shift", "cache_index_mask"),
            )
        ),
    )


@cache
def _hook_library() -> ctypes.CDLL:
    source = (resources.files(__package__) / "cycle_hook.c").read_text(encoding="utf-8")
    return host_library("cycle_hook", {"cycle_hook.c": source})


@contextmanager
def _signals_deferred(hurry: Callable[[], None]) -> Iterator[None]:
    """ctypes drops an exception that a signal raises on the way into a callback, and the callback
    with it. Ctrl-C would be lost, and the count wrong."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    arrived = []

    def note(number: int, _: object) -> None:
        arrived.append(number)
        hurry()

    handled = [n for n in (signal.SIGINT, signal.SIGTERM) if callable(signal.getsignal(n))]
    handlers = {number: signal.signal(number, note) for number in handled}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for arrival in arrived:
            signal.raise_signal(arrival)


class Cpu:
    """Holds one image for its whole life. Code runs from flash only. Call `close` when done."""

    def __init__(self, flash: bytes, timings: Timings = NRF52840_TIMINGS) -> None:
        chip = NRF52840
        self.engine = Uc(
            unicorn_const.UC_ARCH_ARM,
            unicorn_const.UC_MODE_THUMB | unicorn_const.UC_MODE_MCLASS,
            arm_const.UC_CPU_ARM_CORTEX_M4,
        )
        self.engine.ctl_set_tcg_buffer_size(32 << 20)
        # Unicorn's stores are much faster to memory that cannot hold code.
        read = unicorn_const.UC_PROT_READ
        self.engine.mem_map(chip.ram_start, chip.ram_bytes, read | unicorn_const.UC_PROT_WRITE)
        self.flash = mmap.mmap(-1, chip.flash_bytes)
        """Whoever changes it must leave the code alone, which is translated and priced once."""
        self.flash.write(flash)
        self.engine.mem_map_ptr(
            chip.flash_start,
            chip.flash_bytes,
            read | unicorn_const.UC_PROT_EXEC,
            ctypes.addressof(ctypes.c_char.from_buffer(self.flash)),
        )
        self.on_flash_store: Callable[[int, int, int], bool] = lambda *_: False
        """Gets the address, size and value. The core faults unless it returns true."""
        self.engine.hook_add(unicorn_const.UC_HOOK_MEM_INVALID, self._on_bad_address)
        self._bad_access: tuple[int, int] | None = None
        self._pc = 0
        self._count_cycles(flash, timings)

    def _count_cycles(self, flash: bytes, timings: Timings) -> None:
        prices = mmap.mmap(-1, NRF52840.flash_bytes // 2 * PRICE.size)  # untouched pages are free
        self._prices = price_view = memoryview(prices)
        cache_lines = timings.cache_bytes // timings.cache_line_bytes
        self._cache_tags = (ctypes.c_uint32 * cache_lines)()
        self._counter = _Counter(
            prices=ctypes.addressof(ctypes.c_char.from_buffer(prices)),
            cache_tags=ctypes.addressof(self._cache_tags),
            price_run=uccallback(self.engine, _PriceRun)(
                lambda _, address: price_run(flash, address, price_view, timings)
            ),
            read_register=ctypes.cast(uclib.uc_reg_read, ctypes.c_void_p),
            stop=ctypes.cast(uclib.uc_emu_stop, ctypes.c_void_p),
            register_ids=REGISTER_IDS,
            flash_bytes=NRF52840.flash_bytes,
            cache_line_shift=timings.cache_line_bytes.bit_length() - 1,
            cache_index_mask=cache_lines - 1,
            **{name: getattr(timings, name) for name in _COPIED_TIMINGS},
        )
        # The bindings take only Python callbacks, which are over ten times slower.
        status = uclib.uc_hook_add(
            self.engine._uch,
            ctypes.byref(ctypes.c_size_t()),
            unicorn_const.UC_HOOK_CODE,
            _hook_library().on_instruction,
            ctypes.byref(self._counter),
            1,
            0,
        )
        if status:
            raise UcError(status)

    @property
    def cycles(self) -> int:
        return int(self._counter.cycles)

    @property
    def pc(self) -> int:
        """Where `run` will go on."""
        return self._pc

    @property
    def asleep(self) -> bool:
        """Whether `run` returned at a WFI, after which the next one goes on."""
        counter = self._counter
        return not counter.stop_reason and self.flash[counter.address : counter.address + 2] == _WFI

    def enable_cache(self, on: bool) -> None:
        """Turning the cache off empties it."""
        self._counter.cache_on = on
        if not on:
            ctypes.memset(self._cache_tags, 0, ctypes.sizeof(self._cache_tags))

    def enable_fpu(self, on: bool) -> None:
        self._counter.fpu_on = on

    def stall(self, seconds: float) -> None:
        self._counter.cycles += round(seconds * NRF52840.clock_hz)

    def jump(self, address: int) -> None:
        """Leaves any IT block, as taking an exception does."""
        self.engine.reg_write(arm_const.UC_ARM_REG_XPSR, _THUMB_STATE)
        self._pc = address & ~1
        self._counter.previous_flags = BRANCHES

    def resume(self, context: UcContext, address: int) -> None:
        """Goes back to where an interrupt came."""
        self.engine.context_restore(context)
        self._pc = address
        self._counter.previous_flags = BRANCHES

    def pause(self) -> None:
        """From a peripheral's callback: makes `run` return after the next branch."""
        self._counter.pause_at_cycles = 0

    def run(self, max_cycles: int, until: int = _NEVER_REACHED) -> None:
        """Returns at `until`, on `pause`, or soon after `max_cycles`. Raises `CpuFault`."""
        counter = self._counter
        counter.pause_at_cycles = counter.cycles + max_cycles
        counter.stop_reason = 0
        self._bad_access = None
        try:
            with _signals_deferred(self.pause):
                self.engine.emu_start(self._pc | 1, until)
        except UcError as error:
            if counter.stop_reason not in _HOOK_CAUSES:
                raise self._fault() from error
        if counter.stop_reason in _HOOK_CAUSES:
            raise CpuFault(_HOOK_CAUSES[counter.stop_reason], counter.address)
        self._pc = self.engine.reg_read(arm_const.UC_ARM_REG_PC)

    def close(self) -> None:
        """Frees Unicorn's memory now; its callbacks form cycles that would keep it for long."""
        self.engine._Uc__finalizer()  # type: ignore[attr-defined]
        self._prices.release()

    def _on_bad_address(
        self, _: Uc, access: int, address: int, size_bytes: int, value: int, __: object
    ) -> bool:
        to_flash = access == unicorn_const.UC_MEM_WRITE_PROT
        if to_flash and self.on_flash_store(address, size_bytes, value):
            return True
        self._bad_access = self._bad_access or (access, address)
        return False

    def _fault(self) -> CpuFault:
        if self._bad_access is None:
            return CpuFault(Cause.UNDEFINED_INSTRUCTION, self._counter.address)
        access, address = self._bad_access
        if access in (unicorn_const.UC_MEM_FETCH_UNMAPPED, unicorn_const.UC_MEM_FETCH_PROT):
            return CpuFault(Cause.BAD_FETCH, address)
        return CpuFault(Cause.BAD_DATA_ADDRESS, self._counter.address, address)
