"""Kits and meters, plugged into this process and into all that it starts."""

import os
import secrets
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress
from multiprocessing.connection import Client, Listener
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from serial.tools import list_ports

from board.rig.kit import Kit
from board.rig.meter import Meter
from board.rig.probe import Probe, ProbeError
from stapes_agent.hardware.setup import BoardSetup

_SITE = Path(__file__).with_name("site")


class Rig:
    def __init__(self):
        self.kits, self.meters, self.probes = [], [], {}
        self.library_installed = True

    def add_kit(self, metered=False, **options):
        # Unlike any other test's, since a board's reservation holds for the whole machine.
        kit = Kit(683_000_000 + secrets.randbelow(300_000_000), **options)
        kit.probe = self.probes[kit.serial] = Probe(kit)
        self.kits.append(kit)
        if metered:
            self.add_meter(kit)
        return kit

    def add_meter(self, kit=None):
        self.meters.append(Meter(f"PPK{len(self.meters) + 1}", kit))
        return self.meters[-1]

    def has_library(self):
        return self.library_installed

    def emulators(self):
        plugged = [kit for kit in self.kits if kit.ports]
        return [SimpleNamespace(SerialNumber=kit.serial, acProduct=b"J-Link") for kit in plugged]

    def comports(self):
        devices = [(0x1366, 0x1051, f"{kit.serial:012}", kit.ports) for kit in self.kits]
        devices += [(0x1915, 0xC00A, m.serial, [m.port] if m.port else []) for m in self.meters]
        return [
            SimpleNamespace(
                device=port, vid=vid, pid=pid, serial_number=serial, location=f"1-{n}:1.{2 * i}"
            )
            for n, (vid, pid, serial, ports) in enumerate(devices)
            for i, port in enumerate(ports)
        ]

    def answer(self, connection):
        with connection, suppress(EOFError, OSError):
            while True:
                serial, method, arguments, options = connection.recv()
                try:
                    if serial is None:
                        reply = None, getattr(self, method)()
                    else:
                        reply = None, self.probes[serial].call(method, arguments, options)
                except ProbeError as error:
                    reply = str(error), None
                connection.send(reply)


def setup_of(kit, **options):
    return BoardSetup(
        probe_serial=str(kit.serial),
        port_number=len(kit.ports) - 1,
        meter_serial=kit.meter and kit.meter.serial,
        **options,
    )


@contextmanager
def plugged_in():
    rig, done = Rig(), threading.Event()
    with tempfile.TemporaryDirectory() as folder, Listener(f"{folder}/rig") as listener:

        def accept():
            while (connection := listener.accept()) and not done.is_set():
                threading.Thread(target=rig.answer, args=(connection,), daemon=True).start()

        environment = {
            "STAPES_TEST_RIG": listener.address,
            "PYTHONPATH": str(_SITE),
            "PATH": os.pathsep.join([str(_SITE), str(Path(sys.executable).parent), os.defpath]),
            "XDG_STATE_HOME": folder,
        }
        acceptor = threading.Thread(target=accept, daemon=True)
        acceptor.start()
        with (
            mock.patch.dict(os.environ, environment),
            mock.patch.object(list_ports, "comports", rig.comports),
        ):
            try:
                yield rig
            finally:
                done.set()
                Client(listener.address).close()
                acceptor.join()
                for meter in rig.meters:
                    meter.unplug()
                for kit in rig.kits:
                    kit.probe.released.set()
                    kit.close()
