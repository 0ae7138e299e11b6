"""An nRF52840 DK up to its USB cable: flash that wears, a lock, and the emulator behind a pty."""

import os
import select
import threading
import tty
from collections import Counter
from contextlib import suppress

import numpy as np

from stapes_agent.emulator.chip import Chip
from stapes_core.chip import NRF52840
from stapes_core.errors import JobError

PAGE_BYTES = NRF52840.page_bytes
UICR_OPEN, ERASED = 0x5A, 0xFFFF_FFFF
_PATIENCE_CYCLES = 30_000_000  # after which a hung chip is left alone, to spare the CPU


class Kit:
    def __init__(self, serial, locked=False, ports=1):
        self.serial, self.device_id = serial, serial << 24 | 0xC0FFEE
        self.flash = np.full(NRF52840.flash_bytes, 0xFF, np.uint8)
        self.erases = np.zeros(NRF52840.pages, int)
        self.hardened = self.locked = locked  # from build code F0
        self.uicr_approtect, self.part, self.gpregret = ERASED, 0x52840, 0
        self.powered, self.halted, self.debug_powered = True, False, False
        self.tally = Counter()
        self.meter = None
        self.mutex = threading.RLock()
        # Faults, for tests to set:
        self.spoil = lambda data: data  # what the line does to bytes
        self.misread = lambda flash: flash  # what the core sees of flash
        self.dead_pages = set()
        self.before_erase = lambda page: None
        self._port_count, self._chip, self._ptys, self._old_ptys = ports, None, [], []
        self.plug_in()

    @property
    def ports(self):
        """The last one is the chip's."""
        return [name for _, _, name in self._ptys]

    def plug_in(self):
        ptys = [os.openpty() for _ in range(self._port_count)]
        for _, slave in ptys:
            tty.setraw(slave)
        self._ptys = [(master, slave, os.ttyname(slave)) for master, slave in ptys]
        self._line = threading.Thread(target=self._serve_line, args=(self._ptys,), daemon=True)
        self._line.start()
        if not self.meter:
            self.power(True)

    def unplug(self):
        self._ptys = []
        if threading.current_thread() is not self._line:
            self._line.join()
        if not self.meter:
            self.power(False)

    def close(self):
        self.unplug()
        self.stop_core()
        for descriptor in self._old_ptys:
            os.close(descriptor)

    def power(self, on):
        with self.mutex:
            if on and not self.powered:
                self.gpregret = 0
                self.boot()
                if self.hardened:
                    self._run(10_000)
                    opened = self._chip and self._chip.register("APPROTECT_DISABLE") == UICR_OPEN
                    self.locked = not (opened and self.uicr_approtect == UICR_OPEN)
            elif not on:
                self.stop_core()
            self.powered = on

    def stop_core(self):
        if self._chip:
            self._chip.close()
        self._chip = None

    def boot(self):
        self.stop_core()
        self.halted = False
        if self.flash[3] != 0xFF:
            flash = self.misread(self.flash.copy()).tobytes()
            self._chip = Chip(flash, self.device_id, gpregret=self.gpregret)

    def erase(self, page):
        self.before_erase(page)
        self.erases[page] += 1
        self.tally["pages erased"] += 1
        if page not in self.dead_pages:
            self.flash[page * PAGE_BYTES :][:PAGE_BYTES] = 0xFF

    def program(self, address, content):
        self.tally["words programmed"] += len(content) // 4
        if address // PAGE_BYTES not in self.dead_pages:
            self.flash[address:][: len(content)] &= np.frombuffer(content, np.uint8)

    def erase_all(self):
        self.stop_core()
        self.flash[:] = 0xFF
        self.erases += 1
        self.locked, self.uicr_approtect = False, ERASED

    def _run(self, cycles):
        """Gives what the chip sent."""
        chip = self._chip
        if not chip:
            return b""
        start = chip.cpu.cycles
        try:
            chip.run(cycles)
        except JobError:
            self.stop_core()
            return b""
        self._keep_own_writes(chip.nvmc.flash)
        self.tally["cycles"] += chip.cpu.cycles - start
        while len(chip.marker_edges) >= 2:
            rise, fall = chip.marker_edges.pop(0), chip.marker_edges.pop(0)
            if self.meter:
                self.meter.see_window((fall - rise) / NRF52840.clock_hz, self.debug_powered)
        sent = bytes(chip.line_out)
        chip.line_out.clear()
        return sent

    def _keep_own_writes(self, own):
        for page in {*own.erases, *(address // PAGE_BYTES for address in own.writes)}:
            span = slice(page * PAGE_BYTES, (page + 1) * PAGE_BYTES)
            self.flash[span] = np.frombuffer(own.content[span], np.uint8)
            self.erases[page] += own.erases.pop(page, 0)

    def _serve_line(self, ptys):
        master, patience_cycles = ptys[-1][0], 0
        while self._ptys is ptys:
            if select.select([master], [], [], 0 if patience_cycles > 0 else 0.02)[0]:
                received = os.read(master, 4096)
                self.tally["line bytes"] += len(received)
                self.tally["line round trips"] += 1
                received, patience_cycles = self.spoil(received), _PATIENCE_CYCLES
                with self.mutex:
                    if self._chip and not self.halted:
                        self._chip.line_in += received
            if patience_cycles > 0:
                with self.mutex:
                    sent = b"" if self.halted else self._run(500_000)
                    idle = self.halted or not self._chip or self._chip.waiting
                patience_cycles = 0 if idle else patience_cycles - 500_000
                if sent:
                    self.tally["line bytes"] += len(sent)
                    with suppress(OSError):
                        os.write(master, self.spoil(sent))
        for master, slave, _ in ptys:
            os.close(master)
            self._old_ptys.append(slave)  # keeps its name taken, so the next port has another
