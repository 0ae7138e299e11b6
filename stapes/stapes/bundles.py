"""Using an exported model. This package imports late throughout, so that commands start fast."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stapes_datasets.inspection import Task
    from stapes_firmware.bundle import Evaluation, Match, Prediction


def predict(
    bundle: Path | str, files: Iterable[Path | str] | Path | str
) -> list[Prediction | Match]:
    """The label of each audio file, from the same logits as the board's.

    An enrolled encoder gives `Match`es, whose label is None for a sound of no class.
    """
    from stapes_firmware.bundle import Bundle

    return Bundle.load(bundle).predict(files)


def evaluate(
    bundle: Path | str, data: Path | str, *, pattern: str | None = None, label: Task | None = None
) -> Evaluation:
    """The accuracy on every clip of a labelled set."""
    from stapes_firmware.bundle import Bundle

    return Bundle.load(bundle).evaluate(data, pattern, label)
