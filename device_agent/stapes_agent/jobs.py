"""Does the jobs that need a board."""

from pathlib import Path

import numpy as np

from stapes_agent.boards import Board, EmulatedBoard
from stapes_agent.measure import measure
from stapes_core.jobs import Measured, MeasureJob
from stapes_core.settings import Settings


class BoardBench:
    def __init__(self, home: Path, board: Board) -> None:
        self.blobs = Settings.load(home).blobs
        self.board = board

    def __call__(self, job: MeasureJob) -> Measured:
        tflite = self.blobs.path(job.model).read_bytes()
        clips = np.load(self.blobs.path(job.probe.clips))
        logits = np.array(job.probe.logits, np.int8)
        figures = measure(self.board, job.front_end, tflite, clips, logits, job.build)
        return Measured(measurement=figures)


class EmulatedBench(BoardBench):
    def __init__(self, home: Path) -> None:
        super().__init__(home, EmulatedBoard())
