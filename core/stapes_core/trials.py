"""A trial is one fixed job on one data set, which goes through the searches' queue."""

from typing import Literal

from pydantic import Field

from stapes_core.baselines import Baseline
from stapes_core.build import Engine
from stapes_core.config import PAPER_FINAL_EPOCHS
from stapes_core.dataset import Dataset
from stapes_core.errors import StapesError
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
        if not dataset.test:
            raise StapesError(f"{dataset.name} has no test part to score a baseline on.")
        return BaselineJob(
            **self.model_dump(exclude={"kind"}),
            label_count=len(dataset.labels),
            train=dataset.train,
            validation=dataset.validation,
            test=dataset.test,
        )


TrialTask = BaselineTask
TrialResult = Tested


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
    result: TrialResult | None
    measurement: Measurement | None = Field(description="Of the result's int8 model, if it fits")
    board: str | None

    @property
    def ended(self) -> bool:
        return self.state not in ("queued", "running")
