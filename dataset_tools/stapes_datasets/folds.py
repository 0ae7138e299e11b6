"""Speaker folds for cross-validation, and a stored dataset for each."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from stapes_core.blobs import BlobStore
from stapes_core.dataset import Dataset
from stapes_core.errors import StapesError
from stapes_datasets.inspection import Fold, Inspection, Task
from stapes_datasets.prepare import decoded, store
from stapes_datasets.split import split_for_fold
from stapes_datasets.survey import Survey
from stapes_datasets.text import name_key, natural_order

DEFAULT_FOLDS = 8


def deal_folds(kinds: Mapping[str, str], count: int, seed: int) -> list[Fold]:
    """Each speaker is tested once, and those of a kind (a sex, a label) are spread evenly."""

    def place(name: str) -> tuple[str, bytes]:
        return kinds[name], hashlib.sha256(f"{seed}:{name_key(name)}".encode()).digest()

    order = sorted(kinds, key=place)
    return [
        Fold(
            number=index + 1,
            train=sorted(set(order) - set(order[index::count]), key=natural_order),
            test=sorted(order[index::count], key=natural_order),
        )
        for index in range(count)
    ]


@dataclass
class FoldedSet:
    """A set that has been decoded once. Valid within `open_folds`."""

    folds: list[Fold]
    own: bool
    """Whether the folds came with the set."""
    _survey: Survey
    _seed: int
    _spool: IO[bytes]
    _blobs: BlobStore

    @property
    def inspection(self) -> Inspection:
        return self._survey.inspection

    def prepare(self, fold: Fold) -> Dataset:
        """The fold's speakers are the test part, and some of the others validate."""
        found = self._survey
        split = split_for_fold(found.clips, found.kind, fold, self._seed)
        name = f"{self.inspection.name}, fold {fold.number}"
        caveats = [*split.caveats, *found.caveats]
        return store(found, split, self._spool, self._blobs).model_copy(
            update={"name": name, "caveats": caveats}
        )


@contextmanager
def open_folds(
    source: Path,
    blobs: BlobStore,
    pattern: str | None = None,
    split_seed: int = 0,
    window_ms: int | None = None,
    label: Task | None = None,
    count: int | None = None,
) -> Iterator[FoldedSet]:
    """The set's own folds, unless it has none or `count` asks for another number of them."""
    with decoded(source, blobs, pattern, split_seed, window_ms, label) as (found, spool):
        folds = speaker_folds(found, split_seed, count)
        yield FoldedSet(folds, folds == found.inspection.folds, found, split_seed, spool, blobs)


def speaker_folds(found: Survey, seed: int, count: int | None = None) -> list[Fold]:
    own = found.inspection.folds
    if own and count in (None, len(own)):
        return own
    labels: dict[str, set[str]] = {}
    for clip in found.clips:
        if clip.speaker:
            labels.setdefault(clip.speaker, set()).add(clip.label)
    if found.kind == "clip" or len(labels) < 2:
        raise StapesError(
            "Cross-validation needs two speakers or source recordings at least. "
            f"{found.inspection.speakers_reason} Say where they are with --pattern."
        )
    count = min(DEFAULT_FOLDS, len(labels)) if count is None else count
    if not 2 <= count <= len(labels):
        raise StapesError(f"This set allows 2 to {len(labels)} folds, not {count}.")
    kinds = {name: min(said) if len(said) == 1 else "" for name, said in labels.items()}
    return deal_folds(kinds, count, seed)
