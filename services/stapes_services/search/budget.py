"""Fits a search into its time budget, by how fast the farm has worked on it so far."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from sqlalchemy import func, select

from stapes_core.recipe import PaperRecipe, Recipe
from stapes_services.search.pace import Pace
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


@dataclass(frozen=True)
class Budget(Pace):
    whole_s: float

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
        return cls(search, spent_s, list(search.session.scalars(works)), workers or 1, whole_s)

    def places(self) -> int:
        """For the next generation; 0 when it is time for the finalists."""
        wanted = self.search.places
        if not self.search.row.generation:
            return min(wanted, max(round(self.whole_s / FIRST_PLACE_EVERY_S), 2 * LEAST_PLACES))
        if not self.works:
            return 0
        recipe, recent = usual_recipe(self.search, final=True), self.works[-wanted:]
        large = sorted(recent)[len(recent) * 3 // 4]
        finishing_s = sum(self.last_stages_s([large] * self.search.config.finalist_count, recipe))
        until_s = max(self.whole_s * EVOLVING_SHARE, self.whole_s - finishing_s / FINISHING_SHARE)
        short = usual_recipe(self.search, final=False)
        each_s = sum(self.job_s(work, short) for work in recent) / len(recent) / self.workers
        places = min(int((until_s - self.spent_s) / each_s), wanted)
        return places if places >= min(LEAST_PLACES, wanted) else 0

    def allows(self, works: list[float], recipe: Recipe | PaperRecipe) -> bool:
        left_s = self.whole_s - self.spent_s
        return sum(self.last_stages_s(works, recipe)) <= left_s * FINISHING_SHARE

    def final_recipe(self, works: list[float]) -> Recipe | PaperRecipe:
        """As long as finalists of these `step_work`s have time for, but no shorter than before."""
        recipe, short = (usual_recipe(self.search, final) for final in (True, False))
        while self.steps(recipe) > self.steps(short) and not self.allows(works, recipe):
            recipe = recipe.shortened(0.9)
        return recipe if self.steps(recipe) > self.steps(short) else short
