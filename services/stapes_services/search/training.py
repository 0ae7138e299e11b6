"""Turns candidates into training jobs, and says how much work each is."""

from collections.abc import Sequence
from typing import Any

from stapes_core.genome import Genome
from stapes_core.jobs import TrainJob
from stapes_core.layers import unfold
from stapes_core.recipe import PaperRecipe, Recipe
from stapes_services.search.records import SMALLEST_ID, Records
from stapes_services.search.spotting import spotter
from stapes_services.search.summary import close_step
from stapes_services.store.tables import CandidateRow

PROBE_CLIPS = 2
FINALIST_PROBE_CLIPS = 8


def usual_recipe(search: Records, final: bool) -> Recipe | PaperRecipe:
    dataset = search.dataset
    clips, keywords = dataset.train.clips, bool(dataset.spotting)
    return search.config.recipe(clips, final, dataset.unequal_labels, keywords)


def admit(
    search: Records,
    candidates: Sequence[CandidateRow],
    recipe: Recipe | PaperRecipe,
    screened: int = 0,
    **more: Any,
) -> None:
    """Starts a step with them. `more` goes into each one's `TrainJob`."""
    close_step(search, screened)
    for candidate in candidates:
        candidate.search_id = search.row.id
        search.session.add(candidate)
        if candidate.state == "training":
            probe_clips = FINALIST_PROBE_CLIPS if candidate.finalist else PROBE_CLIPS
            own = {"probe_clips": probe_clips, "encoding": search.config.encoding}
            job = TrainJob(**terms(search, candidate, recipe), **own, **more)
            # The longest go first, so that the last to end leaves other cores idle the least.
            priority = (
                1e18 if candidate.id == SMALLEST_ID else step_work(job.genome, job.label_count)
            )
            search.add_job(candidate.id, job, priority)


def terms(
    search: Records, candidate: CandidateRow, recipe: Recipe | PaperRecipe, *fold: int
) -> dict[str, Any]:
    """What every kind of training job has."""
    dataset = search.dataset
    hears_noise = dataset.spotting or (isinstance(recipe, Recipe) and recipe.rerecord)
    return {
        "genome": candidate.genome,
        "recipe": recipe,
        "seed": (search.config.seed, candidate.id, *fold),
        "label_count": search.output_count,
        "train": dataset.train,
        "validation": dataset.validation,
        "noise": dataset.noise if hears_noise else None,
        "spotter": spotter(search, candidate, testing=bool(fold)),
    }


def step_work(genome: Genome, label_count: int) -> int:
    """About in proportion to the time of a training step on a CPU."""
    layers = unfold(genome, label_count)
    return 200_000 + sum(layer.macs + 50 * layer.activation_count for layer in layers)
