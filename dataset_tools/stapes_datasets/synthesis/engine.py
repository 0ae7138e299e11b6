"""What a speech engine must do."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from random import Random
from typing import Protocol, TypeVar

from stapes_datasets.audio import Samples
from stapes_datasets.number_words import LANGUAGE_CODES, NUMBERS, number_word
from stapes_datasets.records import ClipRecord, Settings, Sex

T = TypeVar("T")


@dataclass(frozen=True)
class Voice:
    name: str
    sex: Sex | None = None
    language: str | None = None
    """None if it speaks any."""


class Engine(Protocol):
    name: str
    versions: dict[str, str]
    voices: list[Voice]
    threads: int
    """How many calls of `speak` may run at once."""
    batch_clips: int
    """The most that `speak` is given. A batch with any clip missing is spoken whole again."""

    def settings(self, voice: Voice, language: str, rng: Random) -> Settings:
        """All that decides how one take sounds."""

    def speak(self, clips: Sequence[ClipRecord]) -> Iterator[tuple[Samples, float]]:
        """Each clip's samples and their rate. Raises `StapesError`."""


def by_turns(*groups: Sequence[T]) -> list[T]:
    """One of each group, for as long as any lasts."""
    longest = max(map(len, groups), default=0)
    return [group[turn] for turn in range(longest) for group in groups if turn < len(group)]


def plain_text(text: str) -> str:
    """Engines take control characters, `[[phonemes]]`, `[tags]` and `<markup>` as commands."""
    kept = (" " if c in "<>[]" or unicodedata.category(c) == "Cc" else c for c in text)
    return " ".join("".join(kept).split())


def text_for_espeak(clip: ClipRecord) -> str:
    """It is right about `82` and `41`, but not about `quatre-vingt-deux` and `einundvierzig`."""
    return _digits(clip.language).get(clip.text.lower()) or plain_text(clip.text)


@cache
def _digits(language: str | None) -> dict[str, str]:
    if language not in LANGUAGE_CODES:
        return {}
    return {number_word(number, language): str(number) for number in NUMBERS}
