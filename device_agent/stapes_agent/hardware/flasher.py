"""What the agent needs of a tool that writes flash."""

from collections.abc import Mapping
from typing import Protocol

from stapes_agent.faults import BoardError
from stapes_core.chip import NRF52840

Pages = Mapping[int, bytes]
"""Page number → all of its content."""

DEADLINE_S = 40.0  # for any one call; a runner gives up on a process that is idle for 60 s
PART_ADDRESS = 0x1000_0100  # FICR INFO.PART
_PART = 0x52840


class LockedError(BoardError):
    def __init__(self) -> None:
        super().__init__(
            "the chip is locked (APPROTECT), as new ones can be. `device-agent recover`, with "
            "this board's options, unlocks it by erasing all of it"
        )


class Flasher(Protocol):
    """Each call raises `BoardError` if it fails or passes its deadline."""

    def connect(self, careful: bool = False) -> int:
        """Gives the chip's device id, and changes neither flash nor UICR. Raises `LockedError`.

        `careful` asks for the tool's most cautious way, however slow.
        """

    def stale(self, pages: Pages) -> list[int]:
        """Those that the chip does not hold yet."""

    def program(self, pages: Pages) -> None:
        """Erases and writes exactly these."""

    def start(self, page: int) -> None:
        """Names the page to the launcher, resets the chip and lets go of it."""

    def recover(self) -> None:
        """Erases all of a locked chip, and sets UICR so that it stays open."""

    def close(self) -> None: ...


def check_part(part: int) -> None:
    if part != _PART:
        raise BoardError(f"the chip is an nRF{part:X}, not an {NRF52840.name}")
