"""Running work on stderr: a bar and the results so far on a terminal, and a few lines elsewhere."""

from __future__ import annotations

import time
from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Self

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar

from stapes.cli import render_crossval, render_fewshot, render_search
from stapes.cli.app import Common, stderr

if TYPE_CHECKING:
    from stapes_core.crossval import CrossvalView
    from stapes_core.trials import TrialView
    from stapes_core.views import SearchView

LIVE_FRONT_ROWS = 6
LINE_EVERY_S = 30


class _Display:
    def __init__(self, common: Common) -> None:
        self._common = common
        self._live = Live(console=stderr, transient=True, auto_refresh=False)
        self._id: str | None = None
        self._stage: object = None
        self._started_at = self._printed_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._live.stop()
        if kind is KeyboardInterrupt and self._id:
            advice = self._how_to_go_on(self._id)
            stderr.print(f"Interrupted. No finished work is lost. {advice}", soft_wrap=True)

    def _how_to_go_on(self, its_id: str) -> str:
        return f"Go on with: {self._common.command_line('resume', its_id)}"

    def _introduce(self, kind: str, its_id: str) -> None:
        if self._id is None:
            self._id = its_id
            stderr.print(f"{kind} {its_id}")

    def _show(
        self, status: str, stage: object, bar: ProgressBar, so_far: Callable[[], RenderableType]
    ) -> None:
        """With no `stage`, there is nothing worth a line yet."""
        now = time.monotonic()
        status = f"{timedelta(seconds=round(now - self._started_at))}  {status}"
        if stderr.is_terminal:
            self._live.start()
            self._live.update(Group(status, bar, "", so_far()), refresh=True)
        elif stage and (stage != self._stage or now > self._printed_at + LINE_EVERY_S):
            self._stage, self._printed_at = stage, now
            stderr.print(status, soft_wrap=True)


class Progress(_Display):
    def update(self, view: SearchView) -> None:
        self._introduce("Search", view.id)
        progress = view.progress
        self._show(
            render_search.status(view),
            progress.generation and (progress.phase, progress.generation),
            ProgressBar(progress.total, progress.done),
            lambda: render_search.front(view, LIVE_FRONT_ROWS),
        )


class CrossvalProgress(_Display):
    def update(self, view: CrossvalView) -> None:
        self._introduce("Cross-validation", view.id)
        status, bar = render_crossval.status(view), ProgressBar(view.total, view.done)
        self._show(status, status, bar, lambda: render_crossval.rows(view))


class TrialProgress(_Display):
    def update(self, view: TrialView) -> None:
        self._introduce("Trial", view.id)
        status, bar = render_fewshot.status(view), ProgressBar(*render_fewshot.steps(view))
        self._show(status, status, bar, str)

    def _how_to_go_on(self, its_id: str) -> str:
        return "The same command goes on with it."
