"""What every layout yields: files with their labels, before any audio is read."""

from dataclasses import dataclass, field

from stapes_datasets.files import File
from stapes_datasets.inspection import Fold, PartName, Skipped, SpeakerKind


@dataclass(slots=True)
class Entry:
    file: File
    label: str
    speaker: str | None = None
    """Or source recording."""
    part: PartName | None = None
    language: str | None = None
    word: str | None = None
    """The label that it had, if the language has taken its place."""


@dataclass
class Speakers:
    kind: SpeakerKind
    reason: str
    """A sentence."""
    doubt: str | None = None
    """A caveat, where the names allow another reading."""


@dataclass
class Listing:
    layout: str
    entries: list[Entry]
    speakers: Speakers
    skipped: list[Skipped] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    noise: list[File] = field(default_factory=list)
    folds: list[Fold] = field(default_factory=list)
    name: str = ""
