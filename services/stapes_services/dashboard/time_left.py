"""How long a running search still needs, stage by stage."""

from dataclasses import dataclass, replace
from datetime import datetime
from itertools import cycle, islice, pairwise

from pydantic import Field
from sqlalchemy import select

from stapes_core.jobs import TrainJob
from stapes_core.message import Message
from stapes_core.ranking import choose_finalists
from stapes_core.recipe import PaperRecipe, Recipe
from stapes_core.views import SearchView
from stapes_services.search.budget import TAKEN_UP, Budget
from stapes_services.search.pace import Pace
from stapes_services.search.records import SMALLEST_ID, Records
from stapes_services.search.summary import Summary
from stapes_services.search.training import usual_recipe
from stapes_services.store.tables import CandidateRow, EventRow, JobRow

_STAGE_STARTS = ("generation", "finalists", "picks", "refit")
_ENDED = ("done", "failed")
_RESTARTS = {"resumed", TAKEN_UP}


class TimeLeft(Message):
    """Seconds for what is left of each stage; None where nothing has been timed to go by."""

    generations_s: float | None = None
    finalists_s: float | None = None
    tests_s: float | None = None
    refit_s: float | None = None
    budget_s: float | None = Field(description="What is left of it, if the search has one")
    finalists_timed: bool = Field(False, description="If not, scaled up from the short trainings")


@dataclass(frozen=True)
class _Training:
    candidate_id: int
    generation: int
    work: float
    state: str
    is_fold: bool

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDED


def time_left(search: Records, view: SearchView, workers: int, now: datetime) -> TimeLeft | None:
    """None unless it is being worked on."""
    if view.state != "running" or view.progress.waiting_for:
        return None
    budget = Budget.read(search)
    left = TimeLeft(budget_s=budget and max(budget.whole_s - budget.spent_s, 0))
    spans_s, open_s = _spans(search, now)
    trainings = _trainings(search)
    if not (pace := _pace(search, trainings, spans_s, open_s, max(workers, 1))):
        return left
    if search.row.phase == "evolving":
        to_come = view.progress.total - view.progress.done
        stages_s = [to_come * pace.spent_s / len(pace.works), None, None, None]
        if works := _likely_finalists(search, trainings):
            stages_s[1:] = pace.last_stages_s(works, usual_recipe(search, final=True))
    else:
        stages_s = [0, *_finishing_s(pace, trainings, spans_s, open_s)]
    names = ("generations_s", "finalists_s", "tests_s", "refit_s")
    timed = any(each.has_ended for each in trainings if each.generation > search.row.generation)
    return left.model_copy(update=dict(zip(names, stages_s, strict=True), finalists_timed=timed))


def _spans(search: Records, now: datetime) -> tuple[dict[int, float], float | None]:
    """How long each past stage took, and the present one so far. Interrupted ones are left out.

    Stages are numbered as generations are, and the finalists follow the last of those.
    """
    query = select(EventRow.kind, EventRow.at).where(
        EventRow.search_id == search.row.id, EventRow.kind.in_((*_STAGE_STARTS, *_RESTARTS))
    )
    marks = search.session.execute(query.order_by(EventRow.id)).all()
    spans_s, number = {}, 0
    for start, end in pairwise(marks):
        number += start.kind not in _RESTARTS
        if not _RESTARTS & {start.kind, end.kind}:
            spans_s[number] = (end.at - start.at).total_seconds()
    unbroken = marks and marks[-1].kind not in _RESTARTS
    return spans_s, (now - marks[-1].at).total_seconds() if unbroken else None


def _trainings(search: Records) -> list[_Training]:
    """A training's priority is its `step_work`, but for the smallest network's, which is 0 here."""
    job, candidate = JobRow, CandidateRow
    query = select(job.candidate_id, candidate.generation, job.priority, job.state, job.kind)
    query = query.join(candidate, (candidate.id == job.candidate_id) & search.mine)
    query = query.where(job.search_id == search.row.id, job.kind.in_(("train", "fold")))
    return [
        _Training(i, generation, 0 if i == SMALLEST_ID else work, state, kind == "fold")
        for i, generation, work, state, kind in search.session.execute(query)
    ]


def _pace(
    search: Records,
    trainings: list[_Training],
    spans_s: dict[int, float],
    open_s: float | None,
    workers: int,
) -> Pace | None:
    """Of the last whole generation or, failing that, of the present one so far."""
    last = search.row.generation
    timed = [span for span in spans_s.items() if span[0] <= last]
    if not timed and open_s and search.row.phase == "evolving":
        timed = [(last, open_s)]
    for number, spent_s in reversed(timed):  # one may have had nothing new to train
        if works := [t.work for t in trainings if t.has_ended and t.generation == number]:
            return Pace(search, spent_s, works, workers)
    return None


def _likely_finalists(search: Records, trainings: list[_Training]) -> list[float]:
    """The `step_work` of those that the front so far would give."""
    front = Summary.read(search).front
    if not front or not search.fitness:
        return []
    count, works = search.config.finalist_count, {t.candidate_id: t.work for t in trainings}
    chosen = choose_finalists(front, front, search.fitness, count)
    return [works[point.id] for point in islice(cycle(chosen), count)]


def _finishing_s(
    pace: Pace, trainings: list[_Training], spans_s: dict[int, float], open_s: float | None
) -> list[float | None]:
    search = pace.search
    number = search.row.generation + 1
    finalists = [each for each in trainings if each.generation == number and not each.is_fold]
    (first,) = search.jobs(JobRow.candidate_id == finalists[0].candidate_id, JobRow.kind == "train")
    recipe, works = TrainJob(**first.spec).recipe, [each.work for each in finalists]
    if number in spans_s:
        slowness = spans_s[number] / pace.last_stages_s(works, recipe)[0]
        pace = replace(pace, spent_s=pace.spent_s * slowness)
    place, present = {
        "finalists": (0, finalists),
        "testing": (1, [each for each in trainings if each.is_fold]),
        "refitting": (2, [each for each in trainings if each.generation > number]),
    }[search.row.phase]
    pace, rest_s = _rest(pace, present, recipe, open_s)
    return [*[0] * place, rest_s, *pace.last_stages_s(works, recipe)[place + 1 :]]


def _rest(
    pace: Pace, trainings: list[_Training], recipe: Recipe | PaperRecipe, open_s: float | None
) -> tuple[Pace, float]:
    """The pace, changed only as far as the present stage belies it, and what that stage needs."""

    def needed_s(*states: str) -> float:
        chosen = (each for each in trainings if each.state in states)
        return pace.stage_s([pace.job_s(each.work, recipe) for each in chosen])

    if not open_s or not trainings:
        return pace, needed_s("queued", "leased")
    # How far it has come: past the trainings that have ended, but not past those in hand.
    reached_s = min(max(open_s, needed_s(*_ENDED)), needed_s(*_ENDED, "leased")) or open_s
    slowness = open_s / reached_s
    rest_s = max(needed_s(*_ENDED, "leased", "queued") - reached_s, 0) * slowness
    return replace(pace, spent_s=pace.spent_s * slowness), rest_s
