"""Reads what `crossval` is asked for, before any recording is decoded."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from stapes.options import SearchOptions, read_options
from stapes_core.baselines import BASELINES, Baseline
from stapes_core.config import PAPER_FINAL_EPOCHS, SearchConfig
from stapes_core.crossval import MOST_FOLDS, SEARCH, flaw_in_nesting
from stapes_core.errors import StapesError
from stapes_core.views import SearchView
from stapes_datasets.inspection import Inspection
from stapes_datasets.text import some_of

MOST_EPOCHS = 10_000

_GROUPS: dict[str, Sequence[str]] = {name: [name] for name in (*BASELINES, SEARCH)} | {
    "large": [name for name in BASELINES if not name.startswith("published-")],
    "published": [name for name in BASELINES if name.startswith("published-")],
    "all": [*BASELINES, SEARCH],
}


def model_names(models: Sequence[str] | str | None) -> set[str]:
    wanted = _items(models) if isinstance(models, str) else ["all"] if models is None else models
    if not wanted:
        raise StapesError(f"Name a model: {', '.join(_GROUPS)}.")
    return {name for group in wanted for name in _members(group)}


def baseline_epochs(
    epochs: Mapping[str, int] | int | str | None, names: set[str]
) -> dict[Baseline, int]:
    """In the table's order. In text such as `20,rnn=2`, a name's own number wins."""
    given = (
        list(epochs.items())
        if isinstance(epochs, Mapping)
        else [item.rpartition("=")[::2] for item in _items("" if epochs is None else str(epochs))]
    )
    chosen = dict.fromkeys(BASELINES, PAPER_FINAL_EPOCHS)
    for group, count in sorted(given, key=lambda pair: -len(_members(pair[0] or "all"))):
        text, members = str(count).strip(), _members(group or "all")
        if not (text.isdecimal() and len(text) < 9 and 1 <= int(text) <= MOST_EPOCHS):
            raise StapesError(f"Give 1 to {MOST_EPOCHS:,} epochs, as 20 or 20,rnn=2, not {text!r}.")
        if members == [SEARCH]:
            raise StapesError("A search's `epochs` and `final_epochs` go in its config file.")
        chosen |= {name: int(text) for name in BASELINES if name in members}
    return {name: count for name, count in chosen.items() if name in names}


def check_fold_counts(folds: int | None, first_folds: int | None) -> None:
    if first_folds is not None and not 1 <= first_folds <= (folds or first_folds):
        raise StapesError(f"Can't take the first {first_folds} of {folds or 'the'} folds.")
    if (first_folds or folds or 0) > MOST_FOLDS:
        raise StapesError(f"A cross-validation may run {MOST_FOLDS} folds at most.")


def nested(
    like: SearchConfig | None, file: Path | str | None, given: Mapping[str, Any]
) -> SearchOptions:
    """An earlier search's refit and time budget are no part of how it chose its picks' designs."""
    defaults = like.model_dump(exclude={"refit", "time_budget_s"}) if like else {}
    chosen = read_options(file, given, defaults)
    if chosen.keywords or chosen.noise:
        raise StapesError("A cross-validation is of clips, so it takes no `keywords` or `noise`.")
    if flaw := flaw_in_nesting(chosen):
        raise StapesError(f"This search can't be cross-validated: {flaw}.")
    return chosen


def check_same_task(like: SearchView, found: Inspection) -> None:
    """A stored search doesn't know the options that its data was read with."""
    if like.dataset.name == found.name and set(like.dataset.labels) != set(found.labels):
        raise StapesError(
            f"Search {like.id} read this set as {some_of(like.dataset.labels)}, but here its "
            f"labels are {some_of(found.labels)}. Give the --label or --pattern that it had."
        )


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _members(group: str) -> Sequence[str]:
    if members := _GROUPS.get(group.strip().lower().replace("_", "-")):
        return members
    raise StapesError(f"There is no model {group!r}. The names are: {', '.join(_GROUPS)}.")
