"""The target chip, as data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Chip:
    name: str
    clock_hz: int
    flash_start: int
    flash_bytes: int
    page_bytes: int
    rated_erases: int
    ram_start: int
    ram_bytes: int
    supply_range_v: tuple[float, float]
    supply_v: float
    active_current_a: float

    @property
    def pages(self) -> int:
        return self.flash_bytes // self.page_bytes

    def pages_for(self, size_bytes: int) -> int:
        return -(-size_bytes // self.page_bytes)

    def latency_ms(self, cycles: int) -> float:
        return cycles * 1e3 / self.clock_hz

    def modelled_energy_mj(self, cycles: int) -> float:
        return self.supply_v * self.active_current_a * self.latency_ms(cycles)


NRF52840 = Chip(
    name="nRF52840",
    clock_hz=64_000_000,
    flash_start=0,
    flash_bytes=1024 * 1024,
    page_bytes=4096,
    rated_erases=10_000,  # of each page
    ram_start=0x2000_0000,
    ram_bytes=256 * 1024,
    supply_range_v=(1.7, 3.6),
    # The datasheet's CoreMark figure: running from flash, with the DC/DC converter on.
    supply_v=3.0,
    active_current_a=3.3e-3,
)
