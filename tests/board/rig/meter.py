"""ppk2lab's simulated PPK2 behind a pty. It powers a kit, and sees its marker."""

import os
import select
import threading
import time
import tty
from collections import deque
from contextlib import suppress

from ppk2lab import SAMPLE_RATE_HZ
from ppk2lab.protocol.commands import Opcode
from ppk2lab.transport.mock import SimulatedPPK2

RUNNING_UA = 4000.0
_DEBUG_PORT_UA = 1500.0
_IDLE = (900.0, 0)


class Meter:
    def __init__(self, serial, kit=None):
        self.serial, self.kit = serial, kit
        self.simulator = SimulatedPPK2(
            profile=self, rate_limit_hz=SAMPLE_RATE_HZ, initial_vdd_mv=5000
        )
        self.highest_output_mv = 0
        self.running_ua, self.marker_wired = RUNNING_UA, True
        self.losses = deque()  # of samples, from each of the next windows
        self._trace = deque()
        if kit:
            kit.meter = self
            kit.power(False)
        self.plug_in()

    def plug_in(self):
        master, slave = os.openpty()
        tty.setraw(slave)
        os.set_blocking(master, False)
        self.port = os.ttyname(slave)
        os.close(slave)
        self._thread = threading.Thread(target=self._serve, args=(master,), daemon=True)
        self._thread.start()

    def unplug(self):
        self.port = None
        self._thread.join()

    def see_window(self, length_s, debug_powered):
        self.play([self.running_ua + debug_powered * _DEBUG_PORT_UA] * round(length_s * 1e5))

    def play(self, currents_ua):
        """Under the marker, and then a pause."""
        samples = [(current_ua, int(self.marker_wired)) for current_ua in currents_ua]
        if self.losses:
            samples.insert(len(samples) // 2, self.losses.popleft())
        self._trace.extend([*samples, *[_IDLE] * 50])

    def sample(self, index):
        """The simulator's profile."""
        sample = self._trace.popleft() if self._trace else _IDLE
        if isinstance(sample, int):
            self.simulator.gaps[index + 1] = sample
            for _ in range(sample):
                self._trace.popleft()
            return self._trace.popleft()
        return sample

    def _serve(self, master):
        simulator, unsent = self.simulator, b""
        while self.port:
            if select.select([master], [], [], 0.005)[0]:
                try:
                    self._obey(os.read(master, 100))
                except OSError:  # nobody has the port open
                    simulator.dut_power = simulator.measuring = False
                    unsent = b""
                    time.sleep(0.005)
            if self.kit:
                self.kit.power(simulator.dut_power)
            with suppress(OSError):
                for _ in range(8):
                    unsent = unsent or simulator.read(4096, timeout_s=0)
                    unsent = unsent[os.write(master, unsent) :]
        simulator.dut_power = False
        if self.kit:
            self.kit.power(False)
        os.close(master)

    def _obey(self, commands):
        for byte in commands:
            self.simulator.handle_write(bytes([byte]))
            if self.simulator.dut_power:
                self.highest_output_mv = max(self.highest_output_mv, self.simulator.vdd_mv)
            if byte == Opcode.STOP_MEASURING and not self.simulator.measuring:
                self._trace.clear()

    @property
    def recordings(self):
        return sum(opcode is Opcode.START_MEASURING for opcode, _ in self.simulator.command_log)
