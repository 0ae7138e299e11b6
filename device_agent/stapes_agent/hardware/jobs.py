"""A real board's runner, and what does its jobs."""

import os
from pathlib import Path

from stapes_agent.faults import BoardError
from stapes_agent.hardware.board import RealBoard
from stapes_agent.hardware.health import HealthWatch, note_fault
from stapes_agent.hardware.setup import BoardSetup
from stapes_agent.jobs import BoardBench
from stapes_agent.runners import benches
from stapes_core.jobs import Measured, MeasureJob
from stapes_core.runner import Runner
from stapes_core.settings import Settings

_SETUP_VARIABLE = "STAPES_BOARD_SETUP"


def real_board(settings: Settings, setup: BoardSetup) -> Runner:
    """Named by its probe, so that it is the same member of the farm after a restart."""
    return Runner(
        settings,
        "device",
        f"{__name__}:RealBench",
        number=1,
        benches=benches(setup.kind, real=True),
        name=setup.name,
        environment={_SETUP_VARIABLE: setup.model_dump_json()},
        amend=HealthWatch(setup),
    )


class RealBench(BoardBench):
    """Opens nothing before its first job. Each job powers and flashes the board, so a new process
    needs nothing of the last one's."""

    def __init__(self, home: Path) -> None:
        self._setup = BoardSetup.model_validate_json(os.environ[_SETUP_VARIABLE])
        super().__init__(home, RealBoard(self._setup))

    def __call__(self, job: MeasureJob) -> Measured:
        try:
            return super().__call__(job)
        except BoardError:
            self.board.close()
            note_fault(self._setup)
            raise
