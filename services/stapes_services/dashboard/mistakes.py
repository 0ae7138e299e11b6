"""What a candidate made of the validation clips."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, islice, zip_longest

import numpy as np
from pydantic import Field

from stapes_core.dataset import Dataset
from stapes_core.message import Message
from stapes_core.scoring import accuracy
from stapes_services.dashboard.clips import Clip

MOST_WRONG_CLIPS = 300


class WrongClip(Clip):
    verdict: int


class GroupAccuracy(Message):
    name: str
    accuracy: float
    clips: int


class Mistakes(Message):
    """Labels are positions in the data set's `labels`."""

    confusion: list[tuple[int, int, int]] = Field(description="Label, verdict, clips; no zeros")
    wrong: list[WrongClip] = Field(
        description=f"At most {MOST_WRONG_CLIPS}, taken from each pair of labels in turn"
    )
    speakers: list[GroupAccuracy] = Field(description="The worst first; empty if none are known")


def mistakes(dataset: Dataset, clips: Sequence[Clip], verdicts: Sequence[int]) -> Mistakes:
    cells, speakers = defaultdict(list), defaultdict(list)
    for clip in clips:
        cells[clip.label, verdicts[clip.row]].append(clip)
        if dataset.grouped_by == "speaker":
            speakers[clip.group].append(clip)
    confused = sorted((c for c in cells if c[0] != c[1]), key=lambda c: (-len(cells[c]), c))
    in_turn = filter(None, chain.from_iterable(zip_longest(*(cells[cell] for cell in confused))))

    def score(name: str) -> GroupAccuracy:
        labels = [clip.label for clip in speakers[name]]
        right = [clip.label == verdicts[clip.row] for clip in speakers[name]]
        share = accuracy(labels, right, np.ones(len(right)), dataset.unequal_labels)
        return GroupAccuracy(name=name, accuracy=share, clips=len(right))

    return Mistakes(
        confusion=[(*cell, len(cells[cell])) for cell in sorted(cells)],
        wrong=[
            WrongClip(**dict(clip), verdict=verdicts[clip.row])
            for clip in islice(in_turn, MOST_WRONG_CLIPS)
        ],
        speakers=sorted(map(score, speakers), key=lambda each: (each.accuracy, each.name)),
    )
