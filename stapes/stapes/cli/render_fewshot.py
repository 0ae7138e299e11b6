"""Few-shot trainings and tests, for the terminal."""

from __future__ import annotations

from datetime import timedelta
from math import inf
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType

from stapes.cli.text import facts, percent, some, table

if TYPE_CHECKING:
    from stapes.fewshot_trials import Evaluation, Training
    from stapes_core.fewshot import MetaRecipe
    from stapes_core.trials import TrialView

NAMES_SHOWN = 12
_STOPS = {
    "epochs": "it reached its last epoch",
    "patience": "the validation loss had stopped falling",
    "time": "its time was up",
    "diverged": "it diverged",
}


def steps(view: TrialView) -> tuple[int | None, int]:
    """The most that it may take, if it is a training, and those done."""
    if view.task.kind != "meta-train":
        return None, 0
    recipe = view.task.recipe
    return recipe.epochs * recipe.steps, view.meta_trained.steps if view.meta_trained else 0


def status(view: TrialView) -> str:
    most, done = steps(view)
    words = [f"{done:,} of at most {most:,} steps" if most else "Testing"]
    if most and view.task.kind == "meta-train" and (trained := view.meta_trained):
        pace_s = trained.training_s / done
        whole_s = min(pace_s * most, view.task.recipe.time_budget_s or inf)
        left = timedelta(seconds=round(max(whole_s - trained.training_s, 0)))
        words.append(f"{pace_s:.2f} s each, up to about {left} left")
        if trained.best:
            words.append(f"validation {percent(trained.best.val_accuracy)}")
    if view.waiting_for:
        words.append(f"waiting for {view.waiting_for}")
    return ", ".join(words)


def training(result: Training, next_command: str) -> RenderableType:
    recipe, best, took = result.recipe, result.best, timedelta(seconds=round(result.training_s))
    tasks = f"{recipe.meta_batch} task(s), {recipe.ways}-way {recipe.shots}-shot"
    return facts(
        [
            ("Model", f"{result.model}: {_network(recipe, result.parameters)}"),
            ("Trained", f"{result.steps:,} steps of {tasks}, in {took}"),
            ("Stopped", f"because {_STOPS[result.stopped]}"),
            ("Kept", f"step {best.step:,}, with validation loss {best.val_loss:.3f}"),
            ("Validation", percent(best.val_accuracy)),
            *(("Note", caveat) for caveat in result.caveats),
            ("Test it", next_command),
        ]
    )


def evaluation(result: Evaluation) -> RenderableType:
    queries = " or ".join(map(str, sorted({score.queries for score in result.scores})))
    head = [
        ("Model", _network(result.recipe, result.parameters)),
        ("Episodes", f"{result.episodes:,} for each row, with {queries} queries a class"),
        ("Data", f"the {result.part} part of {result.data}, by the {result.protocol} protocol"),
        ("Classes", some(result.classes, NAMES_SHOWN)),
        *(("Note", caveat) for caveat in result.caveats),
    ]
    rows = table("Precision", "Ways", "Shots", "Accuracy, 95%", "kB", "All s", "One s", "Peak MB")
    rows.caption = "In CPU time. One, peak: loading and one episode, in a new process."
    for score in result.scores:
        rows.add_row(
            score.precision,
            str(score.ways),
            str(score.shots),
            f"{percent(score.accuracy.mean)} ± {score.accuracy.margin * 100:.1f}",
            f"{score.storage_bytes / 1e3:,.0f}",
            f"{score.test_s:.1f}",
            f"{score.episode_s:.2f}",
            f"{score.peak_memory_bytes / 1e6:,.0f}",
        )
    return Group(facts(head), "", rows)


def _network(recipe: MetaRecipe, parameters: int) -> str:
    features = f"{recipe.mel_bands} × {recipe.frames} log-mel"
    return f"{recipe.method} on {recipe.architecture}, {parameters:,} parameters, {features}"
