"""How long trainings will take, by how long the farm took over others."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil

from stapes_core.recipe import PaperRecipe, Recipe
from stapes_services.search.records import Records
from stapes_services.search.training import usual_recipe

LIKELY_PICKS = 3

_SET_UP_WORK = 1e8  # of any job: features, tracing, calibration and scoring
_RERECORDING_WORK_PER_CLIP_MS = 60  # features included


@dataclass(frozen=True)
class Pace:
    """`workers` took `spent_s` over the short trainings of some candidates."""

    search: Records
    spent_s: float
    works: list[float]  # the `step_work` of each of them
    workers: int

    def job_s(self, step_work: float, recipe: Recipe | PaperRecipe) -> float:
        work = self.steps(recipe) * step_work + _SET_UP_WORK
        if isinstance(recipe, Recipe):
            dataset = self.search.dataset
            clips = recipe.rerecorded_clips(dataset.train.clips)
            work += clips * dataset.window_ms * _RERECORDING_WORK_PER_CLIP_MS
        return work / self._work_done * max(self.spent_s, 1e-3) * self.workers

    def stage_s(self, jobs_s: Sequence[float]) -> float:
        """Until the last of jobs that are all queued at once has ended."""
        return max([sum(jobs_s) / self.workers, *jobs_s])

    def last_stages_s(
        self, works: Sequence[float], recipe: Recipe | PaperRecipe
    ) -> tuple[float, float, float]:
        """Finalists of these `step_work`s, folds and the refit. Each waits for the one before."""
        dataset = self.search.dataset
        finalists_s = sorted((self.job_s(work, recipe) for work in works), reverse=True)
        picks_s = finalists_s[:: ceil(len(works) / LIKELY_PICKS)]
        folds = 0 if dataset.test else dataset.train.groups + dataset.validation.groups
        refit_s = finalists_s[0] if self.search.config.refit else 0
        return self.stage_s(finalists_s), self.stage_s(picks_s * folds), refit_s

    def steps(self, recipe: Recipe | PaperRecipe) -> int:
        return recipe.step_count(self.search.dataset.train.clips)

    @cached_property
    def _work_done(self) -> float:
        short = usual_recipe(self.search, final=False)
        return self.steps(short) * sum(self.works) + _SET_UP_WORK * (len(self.works) + 1)
