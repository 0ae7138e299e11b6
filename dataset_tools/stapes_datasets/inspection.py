"""What a user is told about a set of recordings."""

from typing import Literal

from pydantic import Field

from stapes_core.dataset import GroupKind, Learning
from stapes_core.message import Message

PartName = Literal["train", "validation", "test"]
PART_NAMES: tuple[PartName, ...] = ("train", "validation", "test")
SpeakerKind = Literal["speakers", "recordings", "unknown"]
Task = Literal["language", "number"]
"""What to take as the label in a set such as SpokeN-100."""


class Skipped(Message):
    path: str
    reason: str


class Duplicate(Message):
    """Files that decode to the same samples."""

    paths: list[str]
    labels: list[str]
    speakers: list[str]
    kept: str | None = Field(description="None: the copies disagree on the label or the speaker")


class Leak(Message):
    """A speaker or recording that the user's own split puts in more than one part."""

    speaker: str
    parts: list[PartName]


class PartSummary(Message):
    clips: int
    speakers: list[str] = Field(description="Or source recordings; empty if unknown")
    labels: dict[str, int]


class SplitSummary(Message):
    own: bool = Field(description="Whether the data came with it")
    seed: int
    grouped_by: GroupKind
    reason: str
    train: PartSummary
    validation: PartSummary
    test: PartSummary | None = Field(description="None: each speaker is held out in turn")


class Fold(Message):
    """The speakers, or source recordings, of one round of cross-validation."""

    number: int = Field(description="From 1")
    train: list[str] = Field(description="Validation speakers are taken from these")
    test: list[str]


class Inspection(Message):
    name: str
    layout: str
    task: Learning = "classify"
    clips: int = Field(description="Readable and labelled, those in `left_out` included")
    duration_s: float
    labels: dict[str, int]
    speakers: dict[str, int] = Field(description="Or source recordings; empty if unknown")
    speakers_are: SpeakerKind
    speakers_reason: str
    recorded_rates_hz: dict[int, int] = Field(description="Clips at each original sample rate")
    window_ms: int
    window_reason: str
    cropped_clips: int = Field(description="Clips whose sound is longer than the window")
    noise_s: float = Field(description="Background noise, which is not a label")
    keywords: list[str] = Field([], description="If any, `labels` has all else as two labels")
    unequal_labels: bool = Field(False, description="See `Dataset.unequal_labels`")
    split: SplitSummary | None = Field(description="None: see `problems`")
    languages: dict[str, int] = Field({})
    folds: list[Fold] = Field([], description="Those that came with the set")
    duplicates: list[Duplicate]
    leaks: list[Leak]
    skipped: list[Skipped] = Field(description="Files that are unreadable or have no label")
    left_out: list[Skipped] = Field(description="Good clips that no part can hold without a leak")
    caveats: list[str] = Field(description="Shown beside every accuracy figure")
    problems: list[str] = Field(description="Why a search would refuse the set")
