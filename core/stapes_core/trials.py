"""A trial is one fixed task on one data set, which goes through the searches' queue."""

from typing import Annotated, Literal

from pydantic import Field

from stapes_core.baselines import Baseline
from stapes_core.build import Engine
from stapes_core.config import PAPER_FINAL_EPOCHS
from stapes_core.dataset import Dataset
from stapes_core.errors import StapesError
from stapes_core.fewshot import (
    MetaRecipe,
    MetaTest,
    MetaTested,
    MetaTestJob,
    MetaTrained,
    MetaTrainJob,
)
from stapes_core.figures import Measurement
from stapes_core.jobs import BaselineJob, Tested
from stapes_core.message import Digest, Message
from stapes_core.views import SearchState


class BaselineTask(Message):
    """Train one of the paper's fixed models, and test it."""

    kind: Literal["baseline"] = "baseline"
    model: Baseline
    epochs: int = Field(PAPER_FINAL_EPOCHS, ge=1, le=10_000)
    seed: int = Field(0, ge=0, lt=2**63)
    imagenet: Digest | None = Field(None, description="EfficientNet-B0's first weights")

    def blobs(self) -> list[Digest]:
        """Beside the data set's."""
        return [self.imagenet] if self.imagenet else []

    def job(self, dataset: Dataset) -> BaselineJob:
        if dataset.task != "classify":
            raise StapesError(f"{dataset.name} is split by class, which does not suit a baseline.")
        if not dataset.test:
            raise StapesError(f"{dataset.name} has no test part to score a baseline on.")
        return BaselineJob(
            **self.model_dump(exclude={"kind"}),
            label_count=len(dataset.labels),
            train=dataset.train,
            validation=dataset.validation,
            test=dataset.test,
        )


class MetaTrainTask(Message):
    """Train one of the few-shot paper's methods."""

    kind: Literal["meta-train"] = "meta-train"
    recipe: MetaRecipe

    def blobs(self) -> list[Digest]:
        return []

    def job(self, dataset: Dataset, so_far: MetaTrained | None = None) -> MetaTrainJob:
        _require_fewshot(dataset, self.recipe)
        return MetaTrainJob(
            recipe=self.recipe, train=dataset.train, validation=dataset.validation, so_far=so_far
        )


class MetaTestTask(Message):
    """Score what a `MetaTrainTask` gave."""

    kind: Literal["meta-test"] = "meta-test"
    recipe: MetaRecipe
    weights: Digest
    test: MetaTest

    def blobs(self) -> list[Digest]:
        return [self.weights]

    def job(self, dataset: Dataset) -> MetaTestJob:
        _require_fewshot(dataset, self.recipe)
        return MetaTestJob(
            recipe=self.recipe,
            weights=self.weights,
            test=self.test,
            part=getattr(dataset, self.test.part),
            calibration=dataset.train,
        )


def _require_fewshot(dataset: Dataset, recipe: MetaRecipe) -> None:
    if dataset.task != "fewshot" or not dataset.test:
        raise StapesError(f"{dataset.name} is not split by class, as few-shot learning needs.")
    if dataset.window_ms != recipe.window_ms:
        raise StapesError(f"{dataset.name}'s clips are not {recipe.window_ms} ms long.")


TrialTask = Annotated[BaselineTask | MetaTrainTask | MetaTestTask, Field(discriminator="kind")]


class NewTrial(Message):
    dataset: Digest = Field(description="The `id` that `POST /datasets` gave")
    task: TrialTask
    engine: Engine = "compiled"
    boards: Literal["auto", "real", "emulated"] = "auto"


class TrialView(Message):
    id: str
    state: SearchState
    error: str | None
    waiting_for: str | None
    dataset: Digest
    task: TrialTask
    result: Tested | None = Field(description="Of a baseline")
    meta_trained: MetaTrained | None = Field(None, description="So far")
    meta_tested: MetaTested | None = None
    measurement: Measurement | None = Field(description="Of the result's int8 model, if it fits")
    board: str | None

    @property
    def ended(self) -> bool:
        return self.state not in ("queued", "running")
