"""Tells the controller, with each claim, whether a real board can work.

The job process holds the probe and the meter while all is well. After a fault it lets go of them
and leaves a note, and the board takes no job until it has passed its self-test here.
"""

import logging
import time
from contextlib import closing
from pathlib import Path

from stapes_agent.faults import BoardError
from stapes_agent.hardware.board import RealBoard
from stapes_agent.hardware.setup import BoardSetup, state_folder
from stapes_agent.hardware.usb import present_port
from stapes_agent.hardware.wear import WearLedger
from stapes_agent.measure import check_board
from stapes_core.farm import Claim, FlashWear, Health

# The wait doubles, since a test of a sick board may cost it erases.
FIRST_RETEST_AFTER_S = 5.0
_LONGEST_RETEST_AFTER_S = 600.0
_MOST_TROUBLE_CHARACTERS = 2000

log = logging.getLogger(__name__)


def note_fault(setup: BoardSetup) -> None:
    state_folder().mkdir(parents=True, exist_ok=True)
    _note(setup).touch()


def _note(setup: BoardSetup) -> Path:
    return state_folder() / f"{setup.name}.fault"


class HealthWatch:
    def __init__(self, setup: BoardSetup) -> None:
        self._setup = setup
        self._proven = False
        self._device_id: int | None = None
        self._wear: FlashWear | None = None
        self._trouble: str | None = "it has not been tested"
        self._retest_at_s: float = 0
        self._retest_after_s: float = FIRST_RETEST_AFTER_S

    def __call__(self, claim: Claim) -> Claim:
        return claim.model_copy(update={"health": self.health()})

    def health(self) -> Health:
        try:
            self._check()
            trouble = None
        except BoardError as error:
            trouble = str(error)[:_MOST_TROUBLE_CHARACTERS]
        if trouble != self._trouble:
            if trouble:
                log.warning("%s takes no jobs: %s", self._setup.name, trouble)
            else:
                log.info("%s is ready", self._setup.name)
        self._trouble = trouble
        return Health(trouble=trouble, wear=self._wear)

    def _check(self) -> None:
        try:
            present_port(self._setup)
        except BoardError:
            self._test_soon()
            raise
        if _note(self._setup).exists():
            _note(self._setup).unlink()
            self._proven = False
        if not self._proven:
            self._test()
        assert self._device_id is not None
        ledger = WearLedger(self._device_id, self._setup.erase_budget)
        self._wear = ledger.wear
        ledger.check_life_left()

    def _test(self) -> None:
        if self._trouble and time.monotonic() < self._retest_at_s:
            raise BoardError(self._trouble)
        try:
            with closing(RealBoard(self._setup)) as board:
                check_board(board)
        except BoardError:
            self._retest_at_s = time.monotonic() + self._retest_after_s
            self._retest_after_s = min(2 * self._retest_after_s, _LONGEST_RETEST_AFTER_S)
            raise
        self._proven, self._device_id = True, board.device_id
        self._test_soon()

    def _test_soon(self) -> None:
        self._retest_at_s, self._retest_after_s = 0.0, FIRST_RETEST_AFTER_S
