"""How long and how hard a candidate is trained."""

from math import ceil
from operator import not_
from typing import Any, Self

from pydantic import Field

from stapes_core.message import Message

BATCH_CLIPS = 64
PAPER_BATCH_CLIPS = 32

# The fewer the clips, the more often each is rerecorded. Of very many, only a sample is.
RERECORDED_CLIPS = 12_000
MOST_RERECORDINGS = 4
MOST_RERECORDED_CLIPS = 24_000


class Augmentation(Message):
    """The most that each random change to a clip's features may be. 0 turns one off."""

    time_shift: float = Field(0, description="As a share of the window")
    time_stretch: float = Field(0, description="As a share of the speed")
    band_warp: float = Field(0, description="As a share of all bands: another vocal tract")
    colour: float = Field(0, description="In standard deviations: another microphone")
    time_mask: float = Field(0, description="As a share of the window")
    band_mask: float = Field(0, description="As a share of all bands")
    mixing: float = Field(0, description="The share of another clip, and of its label")


class Recipe(Message):
    steps: int = Field(gt=0)
    learning_rate: float = 0.02
    weight_decay: float = 0.05
    label_smoothing: float = 0.1
    equal_labels: bool = Field(False, description="Draw and score each label alike")
    augmentation: Augmentation = Augmentation()
    most_clips: int | None = Field(None, gt=0, description="A larger training part is sampled")
    rerecord: bool = Field(False, description="Also train on clips as if recorded elsewhere")
    once: bool = Field(False, exclude_if=not_, description="Rerecord no clip more than once")

    def step_count(self, clips: int) -> int:
        return self.steps

    def shortened(self, share: float) -> Self:
        return self.model_copy(update={"steps": max(int(self.steps * share), 1)})

    def rerecordings(self, clips: int) -> int:
        most = 1 if self.once else MOST_RERECORDINGS
        return min(ceil(RERECORDED_CLIPS / clips), most) if self.rerecord else 0

    def rerecorded_clips(self, clips: int) -> int:
        return self.rerecordings(clips) * min(clips, MOST_RERECORDED_CLIPS)


class PaperRecipe(Message):
    """Keras's `fit` on waveforms."""

    epochs: int = Field(gt=0)
    equal_labels: bool = Field(False, description="Score each label alike")

    def step_count(self, clips: int) -> int:
        return self.epochs * ceil(clips / PAPER_BATCH_CLIPS)

    def shortened(self, share: float) -> Self:
        return self.model_copy(update={"epochs": max(int(self.epochs * share), 1)})


# Both were chosen on inner speaker folds of three public sets, one recipe for all of them.
SEARCH_TRAINING: dict[str, Any] = {
    "learning_rate": 0.03,
    "weight_decay": 0.3,
    "most_clips": 12_000,
    "augmentation": Augmentation(time_shift=0.1, time_stretch=0.15, band_warp=0.04, colour=0.2),
}
FINAL_TRAINING: dict[str, Any] = {
    "weight_decay": 0.1,
    "rerecord": True,
    "augmentation": Augmentation(
        time_shift=0.15,
        time_stretch=0.25,
        band_warp=0.05,
        colour=0.25,
        time_mask=0.1,
        band_mask=0.15,
        mixing=0.3,
    ),
}
# These were chosen on inner folds of the classes and speakers of one set of spoken words.
ENCODER_TRAINING: dict[str, Any] = SEARCH_TRAINING | {"learning_rate": 0.012, "weight_decay": 0.02}
# Their scenes already move, stretch and rerecord each word.
KEYWORD_CHANGES = Augmentation(time_shift=0.05, time_stretch=0.15, band_warp=0.04, colour=0.2)
TRAININGS = {  # a candidate's, and a finalist's
    "keywords": (
        SEARCH_TRAINING | {"most_clips": None, "augmentation": KEYWORD_CHANGES},
        {
            "weight_decay": 0.1,
            "augmentation": KEYWORD_CHANGES.model_copy(update={"band_mask": 0.15, "mixing": 0.3}),
        },
    ),
    "classify": (SEARCH_TRAINING, FINAL_TRAINING),
    "fewshot": (
        ENCODER_TRAINING,
        ENCODER_TRAINING | {"rerecord": True, "once": True, "most_clips": None},
    ),
}
