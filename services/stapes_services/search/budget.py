"""Fits a search into its time budget, by how fast the farm has worked on it so far."""

from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from typing import Self

from sqlalchemy import func, select

from stapes_core.recipe import PaperRecipe, Recipe
from stapes_services.search.records import SMALLEST_ID, Records
from stapes_services.search.training import usual_recipe
from stapes_services.store.tables import EventRow, JobRow

TAKEN_UP = "taken_up"
"""The event of a controller starting on a search with a budget. The time before it is not spent."""

EVOLVING_SHARE = 0.55  # at least; more if the finalists can do with less than the rest
FINISHING_SHARE = 0.9  # of what is left then, since measuring and testing take time too
FIRST_PLACE_EVERY_S = 10
LEAST_PLACES = 4
HURRIED_FINALISTS = 4
LIKELY_PICKS = 3

_SET_UP_WORK = 1e8  # of any job: features, tracing, calibration and scoring
_RERECORDING_WORK_PER_CLIP_MS = 400


@dataclass(frozen=True)
class Budget:
    search: Records
    whole_s: float
    spent_s: float
    works: list[float]  # the `step_work` of each candidate that was trained
    workers: int

    @classmethod
    def read(cls, search: Records) -> Self | None:
        if not (whole_s := search.config.time_budget_s):
            return None
        events = select(EventRow.kind, EventRow.at).where(EventRow.search_id == search.row.id)
        spent_s = sum(
            (event.at - before.at).total_seconds()
            for before, event in pairwise(search.session.execute(events.order_by(EventRow.id)))
            if event.kind not in ("resumed", TAKEN_UP)
        )
        trained = JobRow.search_id == search.row.id, JobRow.kind == "train"
        works = select(JobRow.priority).where(*trained, JobRow.candidate_id != SMALLEST_ID)
        # Of the last generation, since a worker's name changes when it restarts.
        latest = select(JobRow.holder).where(*trained).order_by(JobRow.id.desc())
        holders = latest.limit(search.places).subquery()
        workers = search.session.scalar(select(func.count(holders.c.holder.distinct())))
        return cls(search, whole_s, spent_s, list(search.session.scalars(works)), workers or 1)

    def places(self) -> int:
        """For the next generation; 0 when it is time for the finalists."""
        wanted = self.search.places
        if not self.search.row.generation:
            return min(wanted, max(round(self.whole_s / FIRST_PLACE_EVERY_S), 2 * LEAST_PLACES))
        if not self.works:
            return 0
        recipe, recent = usual_recipe(self.search, final=True), self.works[-wanted:]
        large = sorted(recent)[len(recent) * 3 // 4]
        finishing_s = self._finishing_s([large] * self.search.config.finalist_count, recipe)
        until_s = max(self.whole_s * EVOLVING_SHARE, self.whole_s - finishing_s / FINISHING_SHARE)
        short = usual_recipe(self.search, final=False)
        each_s = sum(self._job_s(work, short) for work in recent) / len(recent) / self.workers
        places = min(int((until_s - self.spent_s) / each_s), wanted)
        return places if places >= min(LEAST_PLACES, wanted) else 0

    def allows(self, works: list[float], recipe: Recipe | PaperRecipe) -> bool:
        return self._finishing_s(works, recipe) <= (self.whole_s - self.spent_s) * FINISHING_SHARE

    def final_recipe(self, works: list[float]) -> Recipe | PaperRecipe:
        """As long as finalists of these `step_work`s have time for, but no shorter than before."""
        recipe, short = (usual_recipe(self.search, final) for final in (True, False))
        while self._steps(recipe) > self._steps(short) and not self.allows(works, recipe):
            recipe = recipe.shortened(0.9)
        return recipe if self._steps(recipe) > self._steps(short) else short

    def _finishing_s(self, works: list[float], recipe: Recipe | PaperRecipe) -> float:
        """Finalists, folds and the refit each wait for the one before."""
        dataset = self.search.dataset
        stages = [[self._job_s(work, recipe) for work in works]]
        if not dataset.test:
            picks = sorted(stages[0], reverse=True)[:: ceil(len(works) / LIKELY_PICKS)]
            stages.append(picks * (dataset.train.groups + dataset.validation.groups))
        if self.search.config.refit:
            stages.append([max(stages[0])])
        return sum(max(sum(jobs_s) / self.workers, *jobs_s) for jobs_s in stages)

    def _job_s(self, step_work: float, recipe: Recipe | PaperRecipe) -> float:
        short = usual_recipe(self.search, final=False)
        done = self._steps(short) * sum(self.works) + _SET_UP_WORK * (len(self.works) + 1)
        work = self._steps(recipe) * step_work + _SET_UP_WORK
        if isinstance(recipe, Recipe):
            dataset = self.search.dataset
            clips = recipe.rerecorded_clips(dataset.train.clips)
            work += clips * dataset.window_ms * _RERECORDING_WORK_PER_CLIP_MS / 2
        return work / done * max(self.spent_s, 1e-3) * self.workers

    def _steps(self, recipe: Recipe | PaperRecipe) -> int:
        return recipe.step_count(self.search.dataset.train.clips)
