"""A running search on stderr: a bar and the front on a terminal, and a few lines elsewhere."""

from __future__ import annotations

import time
from datetime import timedelta
from typing import TYPE_CHECKING, Self

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar

from stapes.cli import render_search
from stapes.cli.app import Common, stderr

if TYPE_CHECKING:
    from stapes_core.views import SearchView

LIVE_FRONT_ROWS = 6
LINE_EVERY_S = 30


class Progress:
    def __init__(self, common: Common) -> None:
        self._common = common
        self._live = Live(console=stderr, transient=True, auto_refresh=False)
        self._search_id: str | None = None
        self._stage: object = None
        self._started_at = self._printed_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._live.stop()
        if kind is KeyboardInterrupt and self._search_id:
            resume = self._common.command_line("resume", self._search_id)
            stderr.print(
                f"Interrupted. No finished work is lost. Go on with: {resume}", soft_wrap=True
            )

    def update(self, view: SearchView) -> None:
        if self._search_id is None:
            self._search_id = view.id
            stderr.print(f"Search {view.id}")
        now, progress = time.monotonic(), view.progress
        status = f"{timedelta(seconds=round(now - self._started_at))}  {render_search.status(view)}"
        stage = progress.phase, progress.generation
        if stderr.is_terminal:
            bar = ProgressBar(progress.total, progress.done)
            front = render_search.front(view, LIVE_FRONT_ROWS)
            self._live.start()
            self._live.update(Group(status, bar, "", front), refresh=True)
        elif progress.generation and (
            stage != self._stage or now > self._printed_at + LINE_EVERY_S
        ):
            self._stage, self._printed_at = stage, now
            stderr.print(status, soft_wrap=True)
