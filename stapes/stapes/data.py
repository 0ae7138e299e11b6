"""Looking at recordings."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stapes_datasets.inspection import Inspection, Task


def inspect(
    data: Path | str,
    *,
    pattern: str | None = None,
    split_seed: int = 0,
    window_ms: int | None = None,
    label: Task | None = None,
) -> Inspection:
    """What a search would make of `data`: labels, speakers, window, split and skipped files."""
    from stapes_datasets import prepare

    return prepare.inspect(Path(data), pattern, split_seed, window_ms, label)
