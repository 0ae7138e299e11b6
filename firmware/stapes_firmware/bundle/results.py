"""What a bundle says of clips and of labelled sets."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from pydantic import Field

from stapes_core.message import Message
from stapes_datasets.inspection import Skipped
from stapes_datasets.text import natural_order
from stapes_firmware.enrollment.changes import EnrollmentCost


class Prediction(Message):
    path: str
    label: str
    confidence: float = Field(description="The label's share of the softmax; not calibrated")
    logits: list[int] = Field(description="int8, in the order of the bundle's labels")


class Match(Message):
    """An enrolled encoder's prediction."""

    path: str
    label: str | None = Field(description="None if the sound is none of the classes")
    nearest: str
    similarity: float = Field(description="The cosine with `nearest`")
    threshold: float = Field(description="The least `similarity` that `nearest` needs")
    similarities: dict[str, float]
    embedding: list[int] = Field(description="int8")


class Outcome(NamedTuple):
    label: str
    predicted: str | None
    speaker: str | None


class Score(Message):
    accuracy: float
    clips: int

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> Self:
        right = sum(outcome.predicted == outcome.label for outcome in outcomes)
        return cls(accuracy=right / len(outcomes), clips=len(outcomes))


class Evaluation(Message):
    accuracy: float | None = Field(description="None if an encoder was given only unknown words")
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
            accuracy=Score.of(outcomes).accuracy if outcomes else None,
            clips=len(outcomes),
            per_label={label: Score.of(by_label[label]) for label in present},
            per_speaker={
                name: Score.of(by_speaker[name]) for name in sorted(by_speaker, key=natural_order)
            },
            confusion={true: {said: pairs[true, said] for said in labels} for true in present},
            skipped=skipped,
        )


class EnrolledEvaluation(Evaluation):
    """`accuracy` and `clips` are of the enrolled classes, where a rejected clip is wrong."""

    thresholds: dict[str, float] = Field(description="Name → the cosine that it needs")
    rejected: dict[str, int] = Field(description="Enrolled class → clips; not in `confusion`")
    example_clips: int = Field(description="Those that were enrolled, and so flatter `accuracy`")
    unknown_clips: int = Field(description="Those of words that are not enrolled")
    unknown_accepted: float | None = Field(description="The share of them taken for a class")

    @classmethod
    def at(
        cls,
        thresholds: dict[str, float],
        outcomes: Sequence[Outcome],
        example_clips: int,
        labels: Sequence[str],
        skipped: list[Skipped],
    ) -> Self:
        known = [outcome for outcome in outcomes if outcome.label in labels]
        accepted = [each.predicted is not None for each in outcomes if each.label not in labels]
        closed = Evaluation.of(known, labels, skipped)
        rejected = Counter(outcome.label for outcome in known if outcome.predicted is None)
        return cls(
            **dict(closed),
            thresholds=thresholds,
            rejected={label: rejected[label] for label in closed.per_label},
            example_clips=example_clips,
            unknown_clips=len(accepted),
            unknown_accepted=sum(accepted) / len(accepted) if accepted else None,
        )


class Enrolled(Message):
    """What an enrollment did."""

    folder: str
    ran_on: str
    classes: dict[str, int] = Field(description="Name → examples, earlier ones included")
    most_classes: int
    thresholds: dict[str, float] = Field(description="Name → the cosine that it needs")
    calibrated: bool = Field(description="False if the user has set one threshold for all")
    added: dict[str, int] = Field(description="Name → clips")
    removed: list[str]
    skipped: list[Skipped]
    caveats: list[str]
    cost: EnrollmentCost | None = Field(description="None on the host")


def _group(named: Iterable[tuple[str, Outcome]]) -> dict[str, list[Outcome]]:
    groups: dict[str, list[Outcome]] = {}
    for name, outcome in named:
        groups.setdefault(name, []).append(outcome)
    return groups
