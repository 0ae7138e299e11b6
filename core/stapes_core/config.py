"""What a user may set for one search."""

from math import ceil, inf, sqrt
from typing import Literal, Self

from pydantic import Field, model_validator

from stapes_core.build import Build, Engine, Enrollment
from stapes_core.chip import NRF52840
from stapes_core.dataset import Dataset, Learning
from stapes_core.encoder import Encoding
from stapes_core.figures import Footprint
from stapes_core.message import Message
from stapes_core.recipe import BATCH_CLIPS, TRAININGS, PaperRecipe, Recipe
from stapes_core.space_config import SpaceConfig

BYTES_PER_KB = 1000

# However few the clips, a network needs this many steps to settle.
LEAST_STEPS_PER_EPOCH = 20
# By default steps grow with the root of the clips: more clips need fewer passes over each.
STEPS_PER_ROOT_CLIP = {"classify": (7, 200), "fewshot": (20, 60)}  # a candidate's, a finalist's
PAPER_EPOCHS, PAPER_FINAL_EPOCHS = 10, 75

# Among many candidates, a small validation part picks only the luckiest.
CLIPS_TO_JUDGE_A_POPULATION = 1600
LEAST_PLACES = 20

_ENCODER_OPTIONS = ("ways", "shots", "unknown_accepted", "embedding_size", "most_classes")


class SearchConfig(Message):
    task: Learning = Field(
        "classify", description="`fewshot`: an encoder, with which the chip learns new classes"
    )
    population: int = Field(100, ge=2, le=10_000)
    generations: int = Field(15, ge=1, le=1000)
    seed: int = Field(0, ge=0, lt=2**63)
    preset: Literal["default", "paper"] = Field("default", description="`paper`: as published")
    strategy: str = Field(
        "default",
        pattern=r"^[A-Za-z][A-Za-z0-9_.-]{0,63}$",
        description="`default`, `fitness`, `nsga2`, `random`, or an installed one",
        examples=["default", "fitness", "nsga2", "random"],
    )
    engine: Engine = "compiled"
    boards: Literal["auto", "real", "emulated", "finalists"] = Field(
        "auto",
        description="`auto` is `real` if the farm has a real board, or else `emulated`. "
        "`finalists` measures the search on emulated boards and its finalists on real ones",
    )

    alpha: float = Field(0.6, ge=0, le=1000, description="The weight of accuracy")
    beta: float = Field(0.2, ge=0, le=1000, description="The weight of flash")
    gamma: float = Field(0.2, ge=0, le=1000, description="The weight of energy")
    r_min_bytes: int | None = Field(None, gt=0, description="Default: the smallest network's")
    e_min_mj: float | None = Field(None, gt=0, description="Default: the smallest network's")

    max_latency_ms: float | None = Field(None, gt=0)
    max_flash_kb: float | None = Field(None, gt=0)
    max_ram_kb: float | None = Field(None, gt=0)

    epochs: int | None = Field(
        None, ge=1, le=10_000, description="For each candidate. Default: 8 at 3,200 clips"
    )
    final_epochs: int | None = Field(
        None, ge=1, le=10_000, description="For each finalist. Default: 226 at 3,200 clips"
    )
    finalists: int | None = Field(
        None, ge=1, le=100, description="Default: a tenth of the population, from 4 to 10"
    )
    time_budget_s: float | None = Field(
        None, gt=0, le=10**8, description="Cuts the search to end about then, finalists included"
    )
    refit: bool = Field(False, description="After the test, train the pick again on every clip")
    space: SpaceConfig = SpaceConfig()

    ways: int = Field(6, ge=2, le=50, description="`fewshot`: the most classes in an episode")
    shots: int = Field(5, ge=1, le=50, description="`fewshot`: the examples of each")
    unknown_accepted: float = Field(
        0.05, gt=0, lt=1, description="`fewshot`: the share that the threshold is set for"
    )
    embedding_size: int = Field(64, ge=4, le=256, description="`fewshot`: the encoder's outputs")
    most_classes: int = Field(16, ge=1, le=255, description="`fewshot`: that the chip can hold")

    others_accepted: float = Field(
        0.01, gt=0, lt=1, description="For keywords: the share that the threshold is set for"
    )

    @model_validator(mode="after")
    def _fitness_weighs_something(self) -> Self:
        if not (self.alpha or self.beta or self.gamma):
            raise ValueError("alpha, beta and gamma are all 0")
        return self

    @model_validator(mode="after")
    def _the_paper_is_unchanged(self) -> Self:
        if self.preset == "paper" and (self.strategy != "default" or self.space != SpaceConfig()):
            raise ValueError("the paper preset has its own strategy and space")
        return self

    @model_validator(mode="after")
    def _suits_its_task(self) -> Self:
        if self.task == "classify":
            for name in _ENCODER_OPTIONS:
                if getattr(self, name) != SearchConfig.model_fields[name].default:
                    raise ValueError(f"`{name}` is only for the task `fewshot`")
        elif self.preset == "paper":
            raise ValueError("the paper preset makes classifiers; see `stapes fewshot train`")
        elif self.refit:
            raise ValueError("a refit would leave an encoder no unseen classes for its threshold")
        return self

    def flaw_for(self, has_keywords: bool) -> str | None:
        """Why it doesn't suit a set with keywords, or one without."""
        if not has_keywords:
            is_set = self.others_accepted != SearchConfig.model_fields["others_accepted"].default
            return "`others_accepted` is only for `keywords`" if is_set else None
        if self.task != "classify":
            return "an encoder learns its words on the chip, so it takes no `keywords`"
        if self.preset == "paper":
            return "the paper preset's models can't listen, so it takes no `keywords`"
        if self.refit:
            return "a refit would leave no unheard speakers to choose the keywords' threshold on"
        return None

    @property
    def encoding(self) -> Encoding | None:
        """None for a classifier."""
        if self.task == "classify":
            return None
        return Encoding(ways=self.ways, shots=self.shots, unknown_accepted=self.unknown_accepted)

    def output_count(self, dataset: Dataset) -> int:
        return self.embedding_size if self.encoding else len(dataset.labels)

    def build(self, least_ram: bool = False) -> Build:
        enrollment = Enrollment(most_classes=self.most_classes) if self.encoding else None
        return Build(engine=self.engine, least_ram=least_ram, enrollment=enrollment)

    @property
    def is_guided(self) -> bool:
        return self.preset == self.strategy == "default"

    def places(self, validation_clips: int) -> int:
        """How many candidates a generation trains."""
        share = min(validation_clips / CLIPS_TO_JUDGE_A_POPULATION, 1) if self.is_guided else 1
        return max(round(self.population * share), min(self.population, LEAST_PLACES))

    @property
    def finalist_count(self) -> int:
        most = 3 if self.preset == "paper" else 10
        return self.finalists or min(max(self.population // 10, 4), most)

    @property
    def ram_limit_bytes(self) -> float:
        return min((self.max_ram_kb or inf) * BYTES_PER_KB, NRF52840.ram_bytes)

    @property
    def flash_limit_bytes(self) -> float:
        return min((self.max_flash_kb or inf) * BYTES_PER_KB, NRF52840.flash_bytes)

    def recipe(
        self, train_clips: int, final: bool, equal_labels: bool = False, keywords: bool = False
    ) -> Recipe | PaperRecipe:
        epochs = self.final_epochs if final else self.epochs
        if self.preset == "paper":
            epochs = epochs or (PAPER_FINAL_EPOCHS if final else PAPER_EPOCHS)
            return PaperRecipe(epochs=epochs, equal_labels=equal_labels)
        if epochs:
            steps = epochs * max(ceil(train_clips / BATCH_CLIPS), LEAST_STEPS_PER_EPOCH)
        else:
            rate = STEPS_PER_ROOT_CLIP[self.task][final]
            steps = ceil(rate * sqrt(max(train_clips, 2 * BATCH_CLIPS)))
        training = TRAININGS["keywords" if keywords else self.task][final]
        return Recipe(steps=steps, equal_labels=equal_labels, **training)

    def excess(self, footprint: Footprint) -> str | None:
        """Which limit, the user's or the chip's, `footprint` is over."""
        latency_ms = NRF52840.latency_ms(footprint.cycles)
        if latency_ms > (self.max_latency_ms or inf):
            return f"latency of {latency_ms:.2f} ms is over the limit of {self.max_latency_ms:g} ms"
        for name, size_bytes, limit_bytes in (
            ("flash", footprint.flash_bytes, self.flash_limit_bytes),
            ("RAM", footprint.ram_bytes, self.ram_limit_bytes),
        ):
            if size_bytes > round(limit_bytes):
                size_kb, limit_kb = size_bytes / BYTES_PER_KB, limit_bytes / BYTES_PER_KB
                return f"{name} of {size_kb:g} kB is over the limit of {limit_kb:g} kB"
        return None
