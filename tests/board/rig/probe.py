"""A J-Link and the chip's debug port, at the level of SEGGER's library.

So all of pyOCD runs as it would on a board: it finds the core, checks the lock, and loads its own
flash routines, which Unicorn then runs against a model of the flash controller.
"""

import struct
import threading
from collections import defaultdict

from unicorn import UC_ARCH_ARM, UC_MODE_MCLASS, UC_MODE_THUMB, Uc, arm_const

from board.rig.kit import PAGE_BYTES, UICR_OPEN
from stapes_agent.emulator.cpu import REGISTER_IDS
from stapes_core.chip import NRF52840

RAM = NRF52840.ram_start
_PROGRAM_ROUTINE, _CRC_ROUTINE = RAM + 0x70, RAM + 0x4000
_NVMC, _NVMC_READY, _NVMC_CONFIG = 0x4001_E000, 0x400, 0x504
_ERASE_PAGE, _ERASE_ALL = 0x508, 0x50C
_WRITE_ENABLED, _ERASE_ENABLED = 1, 2
_UICR_APPROTECT, _GPREGRET = 0x1000_1208, 0x4000_051C
_AIRCR, _DHCSR, _DCRSR, _DCRDR, _DEMCR = 0xE000_ED0C, *range(0xE000_EDF0, 0xE000_EE00, 4)
_ROM_TABLE, _SCS = 0xE00F_F000, 0xE000_E000
_LOCKED_READ = 0x2300_0000


class ProbeError(Exception):
    pass


def _component(base, part, kind):
    ids = [4, 0, 0, 0, part & 0xFF, 0xB0 | part >> 8, 0x0B, 0, 0x0D, kind << 4, 0x05, 0xB1]
    return {base + 0xFD0 + 4 * n: byte for n, byte in enumerate(ids)}


class Probe:
    def __init__(self, kit):
        self.kit = kit
        self.hangs = self.refuses_blocks = False
        self.released = threading.Event()
        self._connected, self._dp, self._ap = False, defaultdict(int), defaultdict(int)
        self._core = defaultdict(int)
        self._words = defaultdict(int, {_ROM_TABLE: (_SCS - _ROM_TABLE) % 2**32 | 3})
        self._words |= _component(_ROM_TABLE, 0x4C4, 1) | _component(_SCS, 0x00C, 0xE)
        self._words |= {0xE000_ED00: 0x410F_C241, _NVMC + _NVMC_READY: 1}
        self._engine = engine = Uc(UC_ARCH_ARM, UC_MODE_THUMB | UC_MODE_MCLASS)
        engine.ctl_set_tcg_buffer_size(4 << 20)
        engine.mem_map(RAM, NRF52840.ram_bytes)
        engine.mem_map(0, NRF52840.flash_bytes)
        engine.mem_map(0x4001_0000, 0x1000)  # the watchdog, which is off
        engine.mmio_map(
            _NVMC,
            0x1000,
            lambda _, offset, *__: self._read(_NVMC + offset),
            None,
            lambda _, offset, __, value, ___: self._write(_NVMC + offset, value),
            None,
        )

    def call(self, method, arguments, options):
        if self.hangs:
            self.released.wait()
        if not self.kit.ports:
            raise ProbeError("Cannot connect to J-Link.")
        with self.kit.mutex:
            self.kit.tally["probe round trips"] += 1
            return getattr(self, method)(*arguments, **options)

    # SEGGER's library, as pylink offers it.

    def open(self):
        self._connected = False
        self.kit.tally["probe connections"] += 1

    def supported_tifs(self):
        return 0b10

    def set_tif(self, _):
        pass

    set_speed = set_tif

    def coresight_configure(self):
        pass

    def connect(self, device):
        if self.kit.locked and device.lower().startswith("nrf"):
            self.kit.erase_all()
        if self.kit.locked or not self.kit.powered or self.refuses_blocks:
            raise ProbeError("Could not connect to the target device.")
        self._connected = True

    def target_connected(self):
        return self._connected

    def memory_read32(self, address, count):
        self.kit.tally["probe words"] += count
        return [self._read(address + 4 * n) for n in range(count)]

    def memory_write32(self, address, words):
        self.kit.tally["probe words"] += len(words)
        for n, word in enumerate(words):
            self._write(address + 4 * n, word)

    def coresight_read(self, register, ap):
        self._transfer()
        if not ap:
            return [0x2BA0_1477, self._dp[1] | (self._dp[1] & 0x5000_0000) << 1, 0, 0][register]
        port, register = self._selected(register)
        if port:
            return {(1, 0xFC): 0x0288_0000, (1, 0x0C): int(not self.kit.locked)}.get(
                (port, register), 0
            )
        if register == 0xFC:
            return 0x2477_0011
        if self.kit.locked:
            return _LOCKED_READ
        if register == 0x0C:
            return self._read(self._next_address())
        return {0: self._ap[0] | 0x40, 0xF8: _ROM_TABLE | 3}.get(register, self._ap[register])

    def coresight_write(self, register, value, ap):
        self._transfer()
        if not ap:
            self._dp[register] = value
            self.kit.debug_powered = bool(self._dp[1] & 0x1000_0000)
        elif self._selected(register) == (1, 4) and value:
            self.kit.erase_all()
        elif self._selected(register) == (0, 0x0C):
            self._write(self._next_address(), value)
        elif not self._selected(register)[0]:
            self._ap[self._selected(register)[1]] = value

    # What `nrfutil` does.

    def tool_locked(self):
        return self.kit.locked

    def tool_recover(self):
        self.kit.erase_all()
        self.kit.uicr_approtect = UICR_OPEN

    def tool_read(self, address, size_bytes):
        return struct.pack(f"<{size_bytes // 4}I", *self.memory_read32(address, size_bytes // 4))

    def tool_write(self, address, value):
        self._write(address, value)

    def tool_program(self, contents, erase_all):
        if erase_all:
            self.kit.erase_all()
        for address, content in contents.items():
            for start in range(0, len(content), PAGE_BYTES):
                self.kit.erase((address + start) // PAGE_BYTES)
                self.kit.program(address + start, content[start:][:PAGE_BYTES])

    def tool_reset(self, by_pin):
        self.kit.gpregret *= not by_pin
        self.kit.boot()

    # The chip.

    def _transfer(self):
        self.kit.tally["probe words"] += 1
        if not self.kit.powered:
            raise ProbeError("Unspecified error.")

    def _selected(self, register):
        return self._dp[2] >> 24, self._dp[2] & 0xF0 | 4 * register

    def _next_address(self):
        self._ap[4] += 4
        return self._ap[4] - 4

    def _read(self, address):
        kit = self.kit
        if address < NRF52840.flash_bytes:
            return int.from_bytes(kit.flash[address : address + 4].tobytes(), "little")
        if 0 <= address - RAM < NRF52840.ram_bytes:
            return int.from_bytes(self._engine.mem_read(address, 4), "little")
        return {
            0x1000_0060: kit.device_id % 2**32,
            0x1000_0064: kit.device_id >> 32,
            0x1000_0100: kit.part,
            0x1000_0104: int.from_bytes(b"AAF0" if kit.hardened else b"AAD0"),
            _UICR_APPROTECT: kit.uicr_approtect,
            _DHCSR: 1 << 16 | 1 | (1 << 17 | 2) * kit.halted,
        }.get(address, self._words[address])

    def _write(self, address, value):
        kit, mode = self.kit, self._words[_NVMC + _NVMC_CONFIG]
        if 0 <= address - RAM < NRF52840.ram_bytes:
            self._engine.mem_write(address, value.to_bytes(4, "little"))
            return
        self._words[address] = value
        if address == _GPREGRET:
            kit.gpregret = value & 0xFF
        elif address == _UICR_APPROTECT and mode == _WRITE_ENABLED:
            kit.uicr_approtect &= value
        elif address == _NVMC + _ERASE_PAGE and mode == _ERASE_ENABLED:
            kit.erase(value // PAGE_BYTES)
        elif address == _NVMC + _ERASE_ALL and mode == _ERASE_ENABLED:
            kit.erase_all()
        elif address == _DCRSR and value >> 16:
            self._core[value & 0x7F] = self._words[_DCRDR]
        elif address == _DCRSR:
            self._words[_DCRDR] = 1 << 24 if value == 16 else self._core[value]
        elif address == _AIRCR and value & 4:
            kit.tally["resets"] += 1
            self._core.clear()
            kit.boot()
            kit.halted = bool(self._words[_DEMCR] & 1)
        elif address == _DHCSR and value & 2:
            kit.halted = True
        elif address == _DHCSR and kit.halted:
            kit.halted = self._core[15] > RAM
            if kit.halted:
                self._run_routine()

    def _run_routine(self):
        """It ends at the breakpoint at the start of RAM."""
        engine, core, kit = self._engine, self._core, self.kit
        entry, address, size_bytes = core[15] & ~1, core[0], core[1]
        if entry == _CRC_ROUTINE:
            kit.tally["pages checked"] += core[1]
            engine.mem_write(0, kit.flash.tobytes())
        for number, register in enumerate(REGISTER_IDS[:15]):
            engine.reg_write(register, core[number])
        engine.emu_start(entry | 1, RAM)
        core[0], core[15] = engine.reg_read(arm_const.UC_ARM_REG_R0), RAM + 2
        if entry == _PROGRAM_ROUTINE:
            kit.program(address, bytes(engine.mem_read(address, size_bytes)))
