"""A set of recordings once it is decoded, cut to one length and split."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from stapes_core.message import Digest, Message, is_none

STORED_RATE_HZ = 16_000
UNKNOWN, BACKGROUND = "_unknown_", "_background_"
"""The last two labels of a set of keywords."""
NO_WORD_NAMES = frozenset(("silence", "background", "background noise", "noise"))
LEAST_NOISE_WINDOWS = 5
MOST_WORDS = 1000

GroupKind = Literal["speaker", "recording", "clip"]
"""What never crosses a split: a speaker, a source recording or, if neither can be told, a clip."""
Learning = Literal["classify", "fewshot"]
"""For `fewshot`, the parts have no class in common."""
Protocol = Literal["strict", "paper"]
"""Whether a few-shot split keeps groups apart as well, or only classes, as the paper does."""


class ClipIndex(Message):
    """Who said what in each row of a `Part`'s audio. Stored as a JSON blob."""

    paths: list[str]
    labels: list[int] = Field(description="Positions in `Dataset.labels`")
    groups: list[str] = Field(description="Speaker or source recording; the path if unknown")
    words: list[Annotated[int, Field(ge=0, le=MOST_WORDS)]] | None = Field(
        None, exclude_if=is_none, description="For keywords: what is said, by number; 0 is no word"
    )


class Part(Message):
    audio: Digest = Field(description="`.npy` of int16 [clips, window samples] at 16 kHz")
    index: Digest = Field(description="A `ClipIndex`")
    clips: int = Field(gt=0)
    groups: int = Field(gt=0)

    def blobs(self) -> list[Digest]:
        return [self.audio, self.index]


class Spotting(Message):
    """Makes it a set of keywords. Each noise is like `Dataset.noise`, which alone is trained on."""

    validation_noise: Digest
    test_noise: Digest


class Dataset(Message):
    """Each part is in files of its own, so a job that is not given the test part can't read it."""

    format_version: Literal[1] = 1
    name: str
    task: Learning = "classify"
    labels: list[str] = Field(min_length=2)
    window_ms: int = Field(ge=100, le=30_000, multiple_of=10)
    recorded_rate_hz: int = Field(gt=0, description="The median rate of the original files")
    grouped_by: GroupKind
    train: Part
    validation: Part
    test: Part | None = Field(description="None: too few groups, so each is held out in turn")
    noise: Digest | None = Field(None, description="`.npy` of int16 [samples] at 16 kHz")
    unequal_labels: bool = Field(False, description="Train and score so that all count alike")
    caveats: list[str] = Field([], description="Shown beside every accuracy figure")
    spotting: Spotting | None = Field(None, exclude_if=is_none)

    @model_validator(mode="after")
    def _labels_differ(self) -> Self:
        if len(set(self.labels)) < len(self.labels):
            raise ValueError("two labels have the same name")
        return self

    @model_validator(mode="after")
    def _has_what_keywords_need(self) -> Self:
        if self.spotting:
            if len(self.labels) < 3 or self.labels[-2:] != [UNKNOWN, BACKGROUND]:
                raise ValueError(f"the labels must be the keywords, {UNKNOWN} and {BACKGROUND}")
            if not self.noise or self.task != "classify":
                raise ValueError("a set of keywords has `noise`, and the task `classify`")
        return self

    def noises(self) -> list[Digest]:
        held_out = self.spotting.model_dump().values() if self.spotting else ()
        return list(filter(None, (self.noise, *held_out)))

    def blobs(self) -> list[Digest]:
        parts = [part for part in (self.train, self.validation, self.test) if part]
        digests = [digest for part in parts for digest in part.blobs()]
        return digests + self.noises()
