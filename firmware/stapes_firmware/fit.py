"""Refuses what the chip can't hold."""

from stapes_core.chip import NRF52840
from stapes_core.errors import FailureKind, JobError

STACK_BYTES = 1024  # the reserve, with the compiled engine


def check_size(flash_bytes: int, ram_bytes: int, subject: str = "image") -> None:
    for memory, needed_bytes, chip_bytes in (
        ("flash", flash_bytes, NRF52840.flash_bytes),
        ("RAM", ram_bytes, NRF52840.ram_bytes),
    ):
        if needed_bytes > chip_bytes:
            raise JobError(
                FailureKind.TOO_LARGE,
                f"the {subject} needs {needed_bytes:,} bytes of {memory}; "
                f"the {NRF52840.name} has {chip_bytes:,}",
            )
