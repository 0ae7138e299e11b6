"""Which serial ports belong to which probes and meters."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import ppk2lab
from filelock import FileLock, Timeout
from serial.tools import list_ports

from stapes_agent.faults import BoardError
from stapes_agent.hardware.setup import BoardSetup
from stapes_core.errors import StapesError

_SEGGER_VENDOR_ID = 0x1366
_UNPLUGGING_S = 0.1

T = TypeVar("T")


def rescanning(scan: Callable[[], T]) -> T:
    """pyserial's list of ports raises `TypeError` if any USB device leaves while it is read."""
    with suppress(TypeError):
        return scan()
    time.sleep(_UNPLUGGING_S)
    return scan()


def probes() -> dict[str, list[str]]:
    """Each J-Link's serial number, as SEGGER's library gives it, and its ports in USB order."""
    found: dict[str, list[str]] = {}
    ports = rescanning(list_ports.comports)
    for port in sorted(ports, key=lambda port: (port.location or "", port.device)):
        if port.vid == _SEGGER_VENDOR_ID and port.serial_number:
            found.setdefault(port.serial_number.lstrip("0"), []).append(port.device)
    return found


def meters() -> list[str]:
    """The serial number of each PPK2."""
    found = rescanning(lambda: ppk2lab.discover(simulate=False))
    return [info.serial_number for info in found if info.serial_number]


def probe_at(port: str) -> tuple[str, int]:
    """The probe's serial number, and which of its ports this is."""
    found = probes()
    for serial, ports in found.items():
        for number, device in enumerate(ports):
            if os.path.realpath(device) == os.path.realpath(port):
                return serial, number
    if not found:
        raise StapesError(
            f"{port} is not the serial port of an nRF52840 DK, and none is plugged in. Use the "
            "USB socket on the board's short edge, and turn its power switch on."
        )
    others = ", ".join(ports[0] for ports in found.values())
    raise StapesError(f"{port} is not the serial port of an nRF52840 DK. These are: {others}.")


def present_port(setup: BoardSetup) -> str:
    """Raises `BoardError` if the board or its meter is unplugged."""
    ports = probes().get(setup.probe_serial, [])
    if setup.port_number >= len(ports):
        raise BoardError(f"the board with probe {setup.probe_serial} is unplugged")
    if setup.meter_serial and setup.meter_serial not in meters():
        raise BoardError(f"the meter {setup.meter_serial} is unplugged")
    return ports[setup.port_number]


@contextmanager
def reserved(setup: BoardSetup) -> Iterator[None]:
    """Keeps every other agent on this machine off the board, whoever runs it."""
    path = Path(tempfile.gettempdir()) / f"stapes-{setup.name}.lock"
    lock = FileLock(path, mode=0o666)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise StapesError(f"Another device-agent is using {setup.name}. Stop it first.") from None
    except PermissionError:
        raise StapesError(
            f"Another user's device-agent has reserved {setup.name}. If none runs, delete {path}."
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()  # no other user could lock a file of ours in a shared folder
        lock.release()
