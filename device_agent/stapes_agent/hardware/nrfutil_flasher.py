"""Flashes through Nordic's `nrfutil`. Each step starts the tool anew, so it is the slower way."""

import shutil
import subprocess
import tempfile
from itertools import groupby
from pathlib import Path

from stapes_agent.faults import BoardError
from stapes_agent.hardware import flasher
from stapes_agent.hardware.flasher import PART_ADDRESS, LockedError, Pages, check_part
from stapes_core.chip import NRF52840
from stapes_firmware.image.intel_hex import read_hex, write_hex
from stapes_firmware.image.registers import register_addresses

# Its default erases the whole chip.
_PROGRAM_OPTIONS = "chip_erase_mode=ERASE_RANGES_TOUCHED_BY_FIRMWARE,reset=RESET_NONE"


class NrfutilFlasher:
    def __init__(self, probe_serial: str) -> None:
        self._probe_serial = probe_serial

    def connect(self, careful: bool = False) -> int:
        address = register_addresses()["FICR_DEVICEID0"]
        ficr = self._read(address, PART_ADDRESS + 4 - address)
        check_part(int.from_bytes(ficr[-4:], "little"))
        return int.from_bytes(ficr[:8], "little")

    def stale(self, pages: Pages) -> list[int]:
        size_bytes, stale = NRF52840.page_bytes, []
        for _, neighbours in groupby(enumerate(sorted(pages)), lambda pair: pair[1] - pair[0]):
            run = [page for _, page in neighbours]
            held = self._read(run[0] * size_bytes, len(run) * size_bytes)
            stale += [
                page
                for n, page in enumerate(run)
                if not held.startswith(pages[page], n * size_bytes)
            ]
        return stale

    def program(self, pages: Pages) -> None:
        with tempfile.TemporaryDirectory(prefix="stapes-") as folder:
            file = Path(folder) / "pages.hex"
            contents = {page * NRF52840.page_bytes: content for page, content in pages.items()}
            file.write_text(write_hex(contents), encoding="ascii")
            self._run("program", "--firmware", file, "--options", _PROGRAM_OPTIONS)

    def start(self, page: int) -> None:
        address = register_addresses()["POWER_GPREGRET"]
        self._run("write", "--address", hex(address), "--value", hex(page), "--direct")
        self._run("reset", "--reset-kind", "RESET_SYSTEM")  # the pin would clear GPREGRET

    def recover(self) -> None:
        self._run("recover")

    def close(self) -> None:
        """It holds nothing between steps."""

    def _read(self, address: int, size_bytes: int) -> bytes:
        with tempfile.TemporaryDirectory(prefix="stapes-") as folder:
            file = Path(folder) / "memory.hex"
            self._run("read", "--address", hex(address), "--bytes", size_bytes, "--to-file", file)
            memory = read_hex(file.read_text(encoding="ascii"), address)
        return memory.ljust(size_bytes, b"\xff")

    def _run(self, command: str, *arguments: object) -> None:
        program = shutil.which("nrfutil")
        if not program:
            raise BoardError(
                "nrfutil is not on the PATH. Get it from Nordic and run `nrfutil install device`, "
                "or use --flasher pyocd"
            )
        words = ["device", command, "--serial-number", self._probe_serial, *map(str, arguments)]
        try:
            done = subprocess.run(
                [program, *words],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=flasher.DEADLINE_S,
            )
        except subprocess.TimeoutExpired as error:
            raise BoardError(f"`nrfutil device {command}` took over {error.timeout:g} s") from None
        if done.returncode:
            printed = " ".join((done.stderr or done.stdout).split())
            if command == "read" and "protect" in printed.lower():
                raise LockedError
            raise BoardError(f"`nrfutil device {command}` failed: {printed}")
