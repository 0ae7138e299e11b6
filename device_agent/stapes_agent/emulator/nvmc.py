"""The nRF52840's flash controller. `flash` counts its wear, and can have its power cut."""

from stapes_agent.emulator.cpu import Cpu
from stapes_agent.faults import FirmwareError
from stapes_core.chip import NRF52840
from stapes_firmware import nor_flash
from stapes_firmware.nor_flash import WORD_BYTES, NorFlash

_READ_ONLY, _WRITE_ENABLED, _ERASE_ENABLED = range(3)


class Nvmc:
    """The core runs from flash, so it stalls for as long as a write or an erase takes."""

    def __init__(self, cpu: Cpu) -> None:
        self.flash = NorFlash(cpu.flash)
        self._cpu = cpu
        self._mode = _READ_ONLY
        self._stores: list[tuple[int, int]] = []
        self._busy = False
        cpu.on_flash_store = self._store

    def power_up(self) -> None:
        self.flash.power_up()
        self._mode, self._busy = _READ_ONLY, False
        self._stores.clear()

    def configure(self, mode: int) -> None:
        if mode not in (_READ_ONLY, _WRITE_ENABLED, _ERASE_ENABLED):
            raise FirmwareError("enabled writing and erasing flash at once")
        if self._busy:
            raise FirmwareError("changed the NVMC's mode without waiting until it was ready")
        self._mode = mode

    def erase(self, address: int) -> None:
        page, within = divmod(address, NRF52840.page_bytes)
        if self._mode != _ERASE_ENABLED:
            raise FirmwareError("erased a page of flash before enabling that")
        if within or page >= NRF52840.pages:
            raise FirmwareError(f"erased at {address:#010x}, where no page starts")
        self.flash.erase(page)
        self._cpu.stall(nor_flash.PAGE_ERASE_S)
        self._busy = True

    def ready(self) -> bool:
        """Writes land here, where the core can be stopped if the power fails."""
        for address, value in self._stores:
            self.flash.write(address, value)
            self._cpu.stall(nor_flash.WORD_WRITE_S)
        self._stores.clear()
        self._busy = False
        if not self.flash.powered:
            self._cpu.pause()
        return self.flash.powered

    def _store(self, address: int, size_bytes: int, value: int) -> bool:
        """Anything but an enabled write of a whole, aligned word is a fault, as is one too many."""
        if self._mode != _WRITE_ENABLED or size_bytes != WORD_BYTES or address % WORD_BYTES:
            return False
        pending = sum(address == earlier for earlier, _ in self._stores)
        if self.flash.writes[address] + pending >= nor_flash.WRITES_PER_ERASE:
            return False
        self._stores.append((address, value & 0xFFFF_FFFF))
        self._busy = True
        return True
