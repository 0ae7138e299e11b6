"""Cross-validations, for the terminal."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType

from stapes.cli.text import facts, percent, plain, table

if TYPE_CHECKING:
    from stapes_core.crossval import CrossvalView, Row


def status(view: CrossvalView) -> str:
    waiting = f", waiting for {view.waiting_for}" if view.waiting_for else ""
    return f"{view.done} of {view.total} trainings and searches are done{waiting}"


def crossvals(views: Sequence[CrossvalView]) -> RenderableType:
    result = table("Id", "Started", "Data", "State", "Done", title="Cross-validations", left=4)
    for view in views:
        started = f"{view.created_at.astimezone():%Y-%m-%d %H:%M}"
        result.add_row(view.id, started, plain(view.name), view.state, f"{view.done}/{view.total}")
    return result


def crossval(view: CrossvalView) -> RenderableType:
    head = [("Cross-validation", f"{view.id} on {view.name}: {view.state}")]
    if view.state != "done":
        head.append(("Reached", status(view)))
    notes = [("Note", note) for note in view.notes]
    searches = next((row.folds for row in view.rows if row.epochs is None), [])
    if searches:
        notes.append(("Searches", ", ".join(cell.run for cell in searches)))
    errors = {cell.run: (row, cell) for row in view.rows for cell in row.folds if cell.error}
    notes += [
        ("Failed", f"{row.model} in fold {cell.fold}: {cell.error}")
        for row, cell in errors.values()
    ]
    return Group(facts(head), "", rows(view), "", facts(notes))


def rows(view: CrossvalView) -> RenderableType:
    result = table("Model", "In", "Epochs", "Parameters", "ms", "Test accuracy", left=2)
    for row in view.rows:
        parameters = f"{row.parameters:,}" if row.parameters else ""
        epochs = str(row.epochs or "")
        result.add_row(row.model, row.precision, epochs, parameters, _latency(row), _accuracy(row))
    return result


def _latency(row: Row) -> str:
    if row.fits is False:
        return "does not fit"
    return "" if row.latency_ms is None else f"{row.latency_ms:.1f}"


def _accuracy(row: Row) -> str:
    if row.accuracy is None:
        return f"{sum(cell.state == 'done' for cell in row.folds)} of {len(row.folds)} folds"
    return percent(row.accuracy) + (
        "" if row.deviation is None else f" ± {row.deviation * 100:.1f}"
    )
