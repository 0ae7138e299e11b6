"""How long a running search still needs, stage by stage."""

from datetime import datetime
from itertools import pairwise
from math import ceil
from statistics import median

from pydantic import Field
from sqlalchemy import select

from stapes_core.message import Message
from stapes_core.views import SearchView
from stapes_services.search.budget import LIKELY_PICKS, TAKEN_UP, Budget
from stapes_services.search.records import Records
from stapes_services.search.training import usual_recipe
from stapes_services.store.tables import EventRow

RECENT_GENERATIONS = 3
_STAGE_STARTS = ("generation", "finalists", "picks", "refit")
_RESTARTS = {"resumed", TAKEN_UP}


class TimeLeft(Message):
    """Seconds for what is left of each stage; None where nothing has been timed to go by."""

    generations_s: float | None
    finalists_s: float | None
    tests_s: float | None
    refit_s: float | None
    budget_s: float | None = Field(description="What is left of it, if the search has one")
    finalists_timed: bool = Field(description="If not, scaled up from the short trainings")
    training_ratio: float = Field(description="How many times as long a finalist is trained")


def time_left(search: Records, view: SearchView, workers: int, now: datetime) -> TimeLeft | None:
    """None unless it is being worked on."""
    config, progress, dataset = view.config, view.progress, search.dataset
    if view.state != "running" or progress.waiting_for:
        return None
    spans_s, open_s = _spans(search, now)
    workers, left = max(workers, 1), progress.total - progress.done
    long, short = (usual_recipe(search, final) for final in (True, False))
    ratio = long.step_count(dataset.train.clips) / short.step_count(dataset.train.clips)

    def rounds(jobs: int) -> int:
        return ceil(jobs / workers)

    candidate_s = None
    if recent := spans_s["generation"][-RECENT_GENERATIONS:]:
        candidate_s = median(recent) / search.places
    elif progress.phase == "evolving" and progress.generation == 1 and progress.done and open_s:
        candidate_s = open_s / progress.done

    # What one full-length training takes.
    long_s = candidate_s and candidate_s * min(workers, search.places) * ratio
    timed = False
    if spans_s["finalists"]:
        long_s, timed = spans_s["finalists"][0] / rounds(view.counts.finalists), True
    elif progress.phase == "finalists" and progress.done and open_s:
        long_s, timed = open_s / rounds(progress.done), True

    # Without a test set, each pick is trained again for each speaker.
    folds = 0 if dataset.test else LIKELY_PICKS * (dataset.train.groups + dataset.validation.groups)
    bred, finalists, folds = {
        "evolving": (left, config.finalist_count, folds),
        "finalists": (0, left, folds),
        "testing": (0, 0, folds and left),
    }.get(progress.phase, (0, 0, 0))
    budget = Budget.read(search)
    return TimeLeft(
        generations_s=bred and candidate_s and bred * candidate_s,
        finalists_s=finalists and long_s and rounds(finalists) * long_s,
        tests_s=folds and long_s and rounds(folds) * long_s,
        refit_s=long_s if config.refit else 0,
        budget_s=budget and max(budget.whole_s - budget.spent_s, 0),
        finalists_timed=timed,
        training_ratio=ratio,
    )


def _spans(search: Records, now: datetime) -> tuple[dict[str, list[float]], float | None]:
    """How long each past stage took, and the present one so far. Interrupted ones are left out."""
    query = select(EventRow.kind, EventRow.at).where(
        EventRow.search_id == search.row.id, EventRow.kind.in_((*_STAGE_STARTS, *_RESTARTS))
    )
    marks = search.session.execute(query.order_by(EventRow.id)).all()
    spans_s: dict[str, list[float]] = {kind: [] for kind in _STAGE_STARTS}
    for start, end in pairwise(marks):
        if not _RESTARTS & {start.kind, end.kind}:
            spans_s[start.kind].append((end.at - start.at).total_seconds())
    unbroken = marks and marks[-1].kind not in _RESTARTS
    return spans_s, (now - marks[-1].at).total_seconds() if unbroken else None
