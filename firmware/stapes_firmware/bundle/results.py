"""What a bundle says of clips and of labelled sets."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from pydantic import Field

from stapes_core.message import Message
from stapes_datasets.inspection import Skipped
from stapes_datasets.text import natural_order


class Prediction(Message):
    path: str
    label: str
    confidence: float = Field(description="The label's share of the softmax; not calibrated")
    logits: list[int] = Field(description="int8, in the order of the bundle's labels")


class Outcome(NamedTuple):
    label: str
    predicted: str
    speaker: str | None


class Score(Message):
    accuracy: float
    clips: int

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> Self:
        right = sum(outcome.predicted == outcome.label for outcome in outcomes)
        return cls(accuracy=right / len(outcomes), clips=len(outcomes))


class Evaluation(Message):
    accuracy: float
    clips: int = Field(description="Those scored, so none of `skipped`")
    per_label: dict[str, Score] = Field(description="The labels that the set has")
    per_speaker: dict[str, Score] = Field(description="The speakers that could be told")
    confusion: dict[str, dict[str, int]] = Field(description="True label → predicted → clips")
    skipped: list[Skipped] = Field(description="Unreadable, or of a label that the model lacks")

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], labels: Sequence[str], skipped: list[Skipped]) -> Self:
        by_label = _group((outcome.label, outcome) for outcome in outcomes)
        by_speaker = _group((outcome.speaker, outcome) for outcome in outcomes if outcome.speaker)
        pairs = Counter((outcome.label, outcome.predicted) for outcome in outcomes)
        present = [label for label in labels if label in by_label]
        return cls(
            accuracy=Score.of(outcomes).accuracy,
            clips=len(outcomes),
            per_label={label: Score.of(by_label[label]) for label in present},
            per_speaker={
                name: Score.of(by_speaker[name]) for name in sorted(by_speaker, key=natural_order)
            },
            confusion={true: {said: pairs[true, said] for said in labels} for true in present},
            skipped=skipped,
        )


def _group(named: Iterable[tuple[str, Outcome]]) -> dict[str, list[Outcome]]:
    groups: dict[str, list[Outcome]] = {}
    for name, outcome in named:
        groups.setdefault(name, []).append(outcome)
    return groups
