"""Few-shot learning. `home` and `url` default to `STAPES_HOME` and `STAPES_URL`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stapes.connection import connect, connect_to_stored
from stapes.enrollment import enroll
from stapes_core.errors import ConflictError, StapesError

if TYPE_CHECKING:
    from stapes.fewshot_trials import Evaluation, Training
    from stapes_core.trials import TrialView
    from stapes_datasets.inspection import Inspection

__all__ = ["cancel", "delete", "enroll", "eval", "train"]


def train(
    data: Path | str,
    output: Path | str,
    *,
    time_budget: str | None = None,
    home: Path | str | None = None,
    url: str | None = None,
    on_data: Callable[[Inspection], None] | None = None,
    on_progress: Callable[[TrialView], None] | None = None,
    **options: Any,
) -> Training:
    """Trains one of the paper's methods on some classes of `data`, and writes it to `output`.

    `options` are those of `stapes_core.fewshot.MetaRecipe` and `stapes.fewshot_model.Reading`.
    The same call again goes on from where the last one was stopped.
    """
    from stapes.fewshot_model import FewshotModel, Reading, check_place, write_model
    from stapes.fewshot_trials import Training, checked, sort_options, stage
    from stapes.options import read_options
    from stapes_core.fewshot import MetaRecipe
    from stapes_core.trials import MetaTrainTask

    budget_s = read_options(None, {"time_budget": time_budget}).time_budget_s
    how, given = sort_options({"time_budget_s": budget_s} | options)
    reading, output = checked(Reading, how), Path(output)
    checked(MetaRecipe, {name: value for name, value in given.items() if name != "window_ms"})
    check_place(output)
    with connect(home, url) as farm, farm.staging() as blobs:
        staged = stage(farm, blobs, Path(data), reading, given.pop("window_ms", None), on_data)
        recipe = staged.recipe(given)
        view = staged.run(MetaTrainTask(recipe=recipe), on_progress)
        trained = view.meta_trained
        assert trained and trained.weights and trained.best and trained.stopped
        farm.client.download([trained.weights], blobs)
        model = FewshotModel(
            recipe=recipe,
            parameters=trained.parameters,
            weights=trained.weights,
            curve=trained.curve,
            data=staged.dataset.name,
            reading=reading,
            train=staged.heard("train"),
            validation=staged.heard("validation"),
        )
        write_model(output, model, blobs.path(trained.weights).read_bytes())
    return Training(
        id=view.id,
        model=output,
        recipe=recipe,
        best=trained.best,
        caveats=staged.dataset.caveats,
        **trained.model_dump(exclude={"kind", "weights", "checkpoint"}),
    )


def eval(
    model: Path | str,
    data: Path | str,
    *,
    allow_seen: bool = False,
    home: Path | str | None = None,
    url: str | None = None,
    on_data: Callable[[Inspection], None] | None = None,
    on_progress: Callable[[TrialView], None] | None = None,
    **options: Any,
) -> Evaluation:
    """Scores a model from `train` on episodes of the test classes of `data`.

    `options` are those of `stapes_core.fewshot.MetaTest` and `stapes.fewshot_model.Reading`.
    `ways`, `shots` and `precisions` take one value or several. By default the data is split as it
    was for training. Classes, speakers or clips that the model has heard are refused or, with
    `allow_seen`, named among the result's `caveats`.
    """
    from stapes.fewshot_model import Reading, read_model
    from stapes.fewshot_trials import Evaluation, as_list, checked, sort_options, stage
    from stapes_core.fewshot import MetaTest
    from stapes_core.trials import MetaTestTask

    stored, weights = read_model(Path(model))
    recipe, (how, given) = stored.recipe, sort_options(options)
    reading = checked(Reading, dict(stored.reading) | how)
    given |= {name: as_list(given[name]) for name in given.keys() & {"ways", "shots", "precisions"}}
    checked(MetaTest, {"ways": [2], "shots": [1]} | given)
    with connect(home, url) as farm, farm.staging() as blobs:
        staged = stage(farm, blobs, Path(data), reading, recipe.window_ms, on_data)
        test = staged.test(recipe, given)
        if (seen := staged.already_heard(stored, test.part)) and not allow_seen:
            raise StapesError(
                f"{' '.join(seen)} Its accuracy would be too high. Give the data, split seed and "
                "protocol that it was trained with, or --allow-seen."
            )
        task = MetaTestTask(recipe=recipe, weights=blobs.add(weights), test=test)
        view = staged.run(task, on_progress)
    assert view.meta_tested
    part, first = getattr(staged.found.split, test.part), view.meta_tested.scores[0]
    mean, margin = first.accuracy.mean, first.accuracy.margin
    return Evaluation(
        **test.model_dump(include={"part", "episodes", "seed"}),
        **first.model_dump(include={"ways", "shots", "queries"}),
        id=view.id,
        recipe=recipe,
        parameters=stored.parameters,
        data=staged.dataset.name,
        protocol=reading.protocol,
        classes=list(part.labels),
        speakers=part.speakers,
        accuracy=mean,
        interval=(max(mean - margin, 0), min(mean + margin, 1)),
        scores=view.meta_tested.scores,
        caveats=[*seen, *staged.dataset.caveats],
    )


def cancel(trial_id: str, *, home: Path | str | None = None, url: str | None = None) -> TrialView:
    """Stops a training or a test. What has finished is kept."""
    with connect_to_stored(f"trial {trial_id!r}", home, url) as farm:
        return farm.client.cancel_trial(trial_id)


def delete(trial_id: str, *, home: Path | str | None = None, url: str | None = None) -> None:
    """Removes an ended one with its checkpoints, and its data unless something else uses that."""
    with connect_to_stored(f"trial {trial_id!r}", home, url) as farm:
        dataset_id = farm.client.trial(trial_id).dataset
        farm.client.delete_trial(trial_id)
        with suppress(ConflictError):
            farm.client.delete_dataset(dataset_id)
