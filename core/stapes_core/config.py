"""What a user may set for one search."""

from math import ceil, inf
from typing import Literal, Self

from pydantic import Field, model_validator

from stapes_core.build import Engine
from stapes_core.chip import NRF52840
from stapes_core.figures import Footprint
from stapes_core.message import Message
from stapes_core.recipe import BATCH_CLIPS, FINAL_TRAINING, SEARCH_TRAINING, Recipe

BYTES_PER_KB = 1000

# However few the clips, a network needs this many steps to settle.
LEAST_STEPS_PER_EPOCH = 20


class SearchConfig(Message):
    population: int = Field(100, ge=2, le=10_000)
    generations: int = Field(15, ge=1, le=1000)
    seed: int = Field(0, ge=0, lt=2**63)
    strategy: Literal["default", "fitness", "random"] = "default"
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

    epochs: int = Field(8, ge=1, le=10_000, description="For each candidate of the search")
    final_epochs: int = Field(200, ge=1, le=10_000, description="For each finalist")
    finalists: int | None = Field(
        None, ge=1, le=100, description="Default: a tenth of the population, from 4 to 10"
    )

    @model_validator(mode="after")
    def _fitness_weighs_something(self) -> Self:
        if not (self.alpha or self.beta or self.gamma):
            raise ValueError("alpha, beta and gamma are all 0")
        return self

    @property
    def finalist_count(self) -> int:
        return self.finalists or min(max(self.population // 10, 4), 10)

    @property
    def ram_limit_bytes(self) -> float:
        return min((self.max_ram_kb or inf) * BYTES_PER_KB, NRF52840.ram_bytes)

    @property
    def flash_limit_bytes(self) -> float:
        return min((self.max_flash_kb or inf) * BYTES_PER_KB, NRF52840.flash_bytes)

    def recipe(self, train_clips: int, final: bool, equal_labels: bool = False) -> Recipe:
        steps_per_epoch = max(ceil(train_clips / BATCH_CLIPS), LEAST_STEPS_PER_EPOCH)
        steps = steps_per_epoch * (self.final_epochs if final else self.epochs)
        settings = FINAL_TRAINING if final else SEARCH_TRAINING
        return Recipe(steps=steps, equal_labels=equal_labels, **settings)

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
