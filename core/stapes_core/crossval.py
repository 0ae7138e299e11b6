"""Cross-validation over speaker folds: what is asked for, and the table that comes out."""

from datetime import datetime
from typing import Literal, Self

from pydantic import Field, model_validator

from stapes_core.config import SearchConfig
from stapes_core.figures import Source
from stapes_core.message import Digest, Message
from stapes_core.trials import BaselineTask
from stapes_core.views import SearchState

ID_PREFIX = "cv"  # which no search's hexadecimal id can start with
MOST_FOLDS = 50
SEARCH = "search"
"""Stands among the baselines' names for the nested search."""


class FoldData(Message):
    number: int = Field(ge=1, le=MOST_FOLDS)
    dataset: Digest = Field(description="A data set whose test part is this fold's speakers")


class NewCrossval(Message):
    name: str = Field(max_length=500)
    folds: list[FoldData] = Field(min_length=1, max_length=MOST_FOLDS)
    baselines: list[BaselineTask] = Field([])
    search: SearchConfig | None = Field(None, description="Is run anew in each fold")
    notes: list[str] = Field([], max_length=20, description="Shown under the table")

    @model_validator(mode="after")
    def _is_a_table(self) -> Self:
        if not (self.baselines or self.search):
            raise ValueError("give a baseline or a search")
        for names in ([f.number for f in self.folds], [b.model for b in self.baselines]):
            if len(set(names)) < len(names):
                raise ValueError("a fold or a baseline is given twice")
        if self.search and (flaw := flaw_in_nesting(self.search)):
            raise ValueError(flaw)
        return self


def flaw_in_nesting(search: SearchConfig) -> str | None:
    if search.encoding:
        return "the table is of classifiers, and its task is `fewshot`"
    if search.refit:
        return "a refit would train on the fold's test speakers"
    if search.time_budget_s:
        return "the folds share the workers, so a time budget would starve each of them"
    return None


class Cell(Message):
    """One model in one fold."""

    fold: int
    state: SearchState
    run: str = Field(description="The id of its search or trial")
    error: str | None = None
    accuracy: float | None = Field(None, description="On the fold's test speakers")
    parameters: int | None = None
    fits: bool | None = Field(None, description="On the chip. None if it is not for the chip")
    latency_ms: float | None = None
    origin: Source | None = Field(None, description="Of the latency")
    board: str | None = None


class Row(Message):
    """The means are null until every fold has a figure."""

    model: str
    precision: Literal["float", "int8"]
    epochs: int | None = Field(description="None for a search")
    parameters: int | None
    fits: bool | None
    latency_ms: float | None
    worst_latency_ms: float | None
    origin: Source | None
    accuracy: float | None
    deviation: float | None = Field(description="The sample standard deviation over the folds")
    folds: list[Cell]


class CrossvalView(Message):
    id: str
    name: str
    state: SearchState
    created_at: datetime
    error: str | None
    waiting_for: str | None
    done: int = Field(description="Searches and trainings that have ended")
    total: int
    folds: list[FoldData]
    rows: list[Row]
    notes: list[str]

    @property
    def ended(self) -> bool:
        return self.state not in ("queued", "running")
