"""An nRF52840 DK on USB."""

import hashlib
import logging
from collections.abc import Iterable, Sequence

from stapes_agent.boards import Flashed
from stapes_agent.faults import BoardError
from stapes_agent.hardware.flasher import Flasher, LockedError, Pages
from stapes_agent.hardware.nrfutil_flasher import NrfutilFlasher
from stapes_agent.hardware.ppk2 import Ppk2Meter
from stapes_agent.hardware.pyocd_flasher import PyocdFlasher
from stapes_agent.hardware.setup import BoardSetup
from stapes_agent.hardware.usb import present_port
from stapes_agent.hardware.wear import WearLedger, WornOutError
from stapes_core.chip import NRF52840
from stapes_firmware.image.runtime import Image, launcher

_PAGES_AT_ONCE = 8  # so that even the slowest probe keeps a step's deadline
_FALLBACKS_IN_A_ROW = 2  # after which the fast way is given up, since each try costs erases

log = logging.getLogger(__name__)


class RealBoard:
    """Reserve it first, with `usb.reserved`.

    With `boots_alone`, an image takes the launcher's place, and so outlasts a power cut.
    """

    real = True
    frame_bytes = 64  # a J-Link's serial port can drop or spoil longer ones
    line_timeout_s = 0.5

    def __init__(self, setup: BoardSetup, boots_alone: bool = False) -> None:
        self._boots_alone = boots_alone
        self.setup = setup
        self.device_id: int | None = None
        self.meter = Ppk2Meter(setup.meter_serial, setup.supply_v) if setup.meter_serial else None
        flasher_class = NrfutilFlasher if setup.flasher == "nrfutil" else PyocdFlasher
        self._flasher: Flasher = flasher_class(setup.probe_serial)
        self.fallbacks: list[str] = []
        """Why the fast way failed, for each image since it last worked."""
        self._bad_pages: set[int] = set()

    def flash(self, image: Image, clips: Sequence[bytes] = ()) -> Flashed:
        if len(self.fallbacks) >= _FALLBACKS_IN_A_ROW:
            return self._flash(image, clips, careful=True)
        try:
            flashed = self._flash(image, clips, careful=False)
            self.fallbacks.clear()
            return flashed
        except (LockedError, WornOutError):
            raise
        except BoardError as error:
            first_error = str(error)
        # The power stays on: a newer chip that starts with no launcher locks itself.
        self._flasher.close()
        flashed = self._flash(image, clips, careful=True)
        self.fallbacks.append(first_error)
        log.warning("%s was flashed only at the second try: %s", self.setup.name, first_error)
        return flashed

    def connect(self, careful: bool = False) -> WearLedger:
        """Powers the chip and halts it. Changes nothing in its flash."""
        present_port(self.setup)
        if self.meter:
            self.meter.power_on()
        self.device_id = self._flasher.connect(careful)
        return WearLedger(self.device_id, self.setup.erase_budget, self._bad_pages)

    def holds_launcher(self) -> bool:
        """After `connect`: whether an agent has flashed the chip, and nothing else since."""
        return not self._flasher.stale(_paged(0, launcher()))

    def count_own_erases(self, pages: Iterable[int]) -> None:
        """After `flash`: those that the image is about to make itself. Raises `WornOutError`."""
        assert self.device_id is not None
        ledger = WearLedger(self.device_id, self.setup.erase_budget)
        for page in pages:
            ledger.count_erases([page])

    def restart(self) -> None:
        """After `connect`: lets whatever the chip holds run again."""
        self._flasher.start(0)

    def recover(self) -> None:
        """After `connect` has raised `LockedError`. Erases the whole chip.

        Flash it before its power is cut, or a newer chip locks again.
        """
        self._flasher.recover()
        self.connect(careful=True).count_mass_erase()  # only now can its id be read

    def close(self) -> None:
        """Also forgets what has failed, for which a weak supply or cable may have been to blame."""
        self.fallbacks.clear()
        self._bad_pages.clear()
        self._flasher.close()
        if self.meter:
            self.meter.close()

    def _flash(self, image: Image, clips: Sequence[bytes], careful: bool) -> Flashed:
        ledger = self.connect(careful)
        keys = [hashlib.sha256(clip).hexdigest()[:16] for clip in clips]
        by_key = dict(zip(keys, clips, strict=True))
        image_page, clip_pages = ledger.place(
            image.id.hex(),
            NRF52840.pages_for(image.flash_bytes),
            {key: NRF52840.pages_for(len(clip)) for key, clip in by_key.items()},
            self._boots_alone,
        )
        pages = _paged(0, launcher()) | _paged(image_page, image.moved_to(image_page))
        for key, page in clip_pages.items():
            pages |= _paged(page, by_key[key])
        self._write(pages, ledger)
        self._flasher.start(image_page)
        assert self.device_id is not None
        addresses = {key: page * NRF52840.page_bytes for key, page in clip_pages.items()}
        return Flashed(
            self.device_id,
            present_port(self.setup),
            tuple(map(addresses.get, keys)),
            image_page * NRF52840.page_bytes,
        )

    def _write(self, pages: Pages, ledger: WearLedger) -> None:
        stale = self._flasher.stale(pages)
        for start in range(0, len(stale), _PAGES_AT_ONCE):
            batch = stale[start : start + _PAGES_AT_ONCE]
            ledger.count_erases(batch)
            self._flasher.program({page: pages[page] for page in batch})
        if wrong := stale and self._flasher.stale({page: pages[page] for page in stale}):
            self._bad_pages.update(wrong)
            address = wrong[0] * NRF52840.page_bytes
            raise BoardError(f"flash at {address:#x} does not hold what was written to it")


def _paged(first_page: int, content: bytes) -> dict[int, bytes]:
    size_bytes = NRF52840.page_bytes
    return {
        page: content[start : start + size_bytes].ljust(size_bytes, b"\xff")
        for page, start in enumerate(range(0, len(content), size_bytes), first_page)
    }
