"""The process behind `PyocdFlasher`: one JSON line in, and one out."""

import faulthandler
import json
import logging
import os
import sys
import tempfile
from binascii import crc32
from typing import Any

from pyocd.core.session import Session
from pyocd.flash.loader import FlashLoader
from pyocd.probe.aggregator import PROBE_CLASSES

from stapes_agent.faults import BoardError
from stapes_agent.hardware.flasher import DEADLINE_S, PART_ADDRESS, LockedError, check_part
from stapes_core.chip import NRF52840
from stapes_firmware.image.registers import register_addresses

_OPTIONS = {
    "target_override": "nrf52840",
    "auto_unlock": False,  # or merely connecting would erase a locked chip, and write UICR
    "connect_mode": "attach",  # so that a chip of another kind is not even halted
    "no_config": True,
    "frequency": 4_000_000,
    "jlink.power": False,
    "hide_programming_progress": True,
}
# With no device named, pyOCD sends a J-Link one word at a time, at about 2 kB/s. Given the chip's
# own name, SEGGER's library would offer to erase a locked one; it knows no such thing of a core.
_BLOCK_TRANSFERS = {"jlink.device": "Cortex-M4"}
_HexPages = list[tuple[int, str]]


class _WithoutSvd:
    """Parsing it would take a second of each connection."""

    def will_init_target(self, target: Any, init_sequence: Any) -> None:
        init_sequence.remove_task("load_svd")


class _Connection:
    def __init__(self, probe_serial: str, folder: str) -> None:
        if "jlink" not in PROBE_CLASSES:
            raise BoardError(
                "SEGGER's J-Link library is missing. Install the J-Link Software and "
                "Documentation Pack from https://www.segger.com/downloads/jlink/"
            )
        self._probe = PROBE_CLASSES["jlink"].get_probe_with_id(probe_serial)  # no partial match
        if self._probe is None:
            raise BoardError(
                f"SEGGER's library does not see probe {probe_serial}. On Linux, install its "
                "99-jlink.rules in /etc/udev/rules.d, and plug the board in again"
            )
        self._folder = folder
        self._session: Any = None
        self._seen_unlocked = False

    def connect(self, careful: bool) -> int:
        if careful or not self._seen_unlocked:
            self._open({})
            self._seen_unlocked = True
        target = self._session.target if careful else self._open(_BLOCK_TRANSFERS)
        check_part(target.read32(PART_ADDRESS))
        target.reset_and_halt()  # or the firmware's DMA could write over pyOCD's buffers
        low, high = target.read_memory_block32(register_addresses()["FICR_DEVICEID0"], 2)
        return int(high << 32 | low)

    def stale(self, pages: _HexPages) -> list[int]:
        """The chip works out the CRCs, so no page crosses the wire."""
        flash = self._session.target.memory_map.get_boot_memory().flash
        flash.init(flash.Operation.VERIFY)
        size_bytes = NRF52840.page_bytes
        crcs = flash.compute_crcs([(page * size_bytes, size_bytes) for page, _ in pages])
        return [
            page
            for (page, content), crc in zip(pages, crcs, strict=True)
            if crc != crc32(bytes.fromhex(content))
        ]

    def program(self, pages: _HexPages) -> None:
        loader = FlashLoader(self._session, chip_erase="sector", smart_flash=False)
        for page, content in pages:
            loader.add_data(page * NRF52840.page_bytes, bytes.fromhex(content))
        loader.commit()

    def start(self, page: int) -> None:
        self._session.target.write32(register_addresses()["POWER_GPREGRET"], page)
        self._session.target.reset()
        self._close()  # powers the debug port down, whose current the meter would see

    def recover(self) -> None:
        self._open({"auto_unlock": True})
        self._close()

    def _open(self, options: dict[str, Any]) -> Any:
        self._close()
        self._session = Session(self._probe, options=_OPTIONS | options, project_dir=self._folder)
        self._session.delegate = _WithoutSvd()
        try:
            self._session.open()
        except Exception:
            # pyOCD only warns of the lock, and then fails to find the core.
            target = self._session.target
            if not options and target.ctrl_ap and target.is_locked():
                raise LockedError from None
            raise
        self._probe.set_clock(_OPTIONS["frequency"])  # naming a device makes pylink choose one
        return self._session.target

    def _close(self) -> None:
        if self._session:
            self._session.close()
        self._session = None


def _serve(probe_serial: str, folder: str) -> None:
    # Whatever a library prints must not land among the replies.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    logging.disable()
    tempfile.tempdir = folder
    connection = None
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        # The parent keeps the deadline; this frees the probe if the parent has been killed.
        faulthandler.dump_traceback_later(2 * DEADLINE_S, exit=True)
        try:
            connection = connection or _Connection(probe_serial, folder)
            reply = {"result": getattr(connection, method)(*arguments)}
        except BoardError as error:
            reply = {"error": str(error), "locked": isinstance(error, LockedError)}
        except Exception as error:  # pylink's errors have no base in common with pyOCD's
            advice = " Is the chip powered?" if method == "connect" else ""
            reply = {"error": f"pyOCD failed at the step `{method}`: {error}{advice}"}
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
