"""From a folder, zip or manifest to a report, a stored dataset or a stream of windows."""

import io
import statistics
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import numpy as np

from stapes_core.blobs import BlobStore
from stapes_core.dataset import (
    BACKGROUND,
    UNKNOWN,
    ClipIndex,
    Dataset,
    GroupKind,
    Learning,
    Part,
    Protocol,
    Spotting,
)
from stapes_core.errors import StapesError
from stapes_core.message import Digest
from stapes_datasets.inspection import Inspection, Skipped, Task
from stapes_datasets.keywords.labels import relabelled
from stapes_datasets.layouts.detect import open_listing
from stapes_datasets.scan import Clip, decode_files
from stapes_datasets.split import Split
from stapes_datasets.survey import Survey, no_audio_error, survey
from stapes_datasets.text import name_key, some_of
from stapes_datasets.window import SAMPLES_PER_MS, Pcm, check_window, cut_window

_BATCH_SAMPLES = 4_000_000
_LABELS_SHOWN = 40


def inspect(
    source: Path,
    pattern: str | None = None,
    split_seed: int = 0,
    window_ms: int | None = None,
    label: Task | None = None,
    task: Learning = "classify",
    protocol: Protocol = "strict",
    keywords: Sequence[str] = (),
    noise: Path | None = None,
) -> Inspection:
    """What `prepare` would make of the source. Writes nothing.

    Raises `StapesError` if there is no audio, or if the labels can't be told. A set that can be
    read but not searched has `problems`.
    """
    how = label, task, protocol, keywords, noise
    return survey(source, pattern, split_seed, window_ms, None, *how).inspection


def prepare(
    source: Path,
    blobs: BlobStore,
    pattern: str | None = None,
    split_seed: int = 0,
    window_ms: int | None = None,
    label: Task | None = None,
    task: Learning = "classify",
    protocol: Protocol = "strict",
    keywords: Sequence[str] = (),
    noise: Path | None = None,
) -> tuple[Dataset, Inspection]:
    """Decodes, cuts, splits and stores a set. Raises `StapesError` for any of its `problems`."""
    how = pattern, split_seed, window_ms, label, task, protocol, keywords, noise
    with decoded(source, blobs, *how) as (found, spool):
        assert found.split
        return store(found, found.split, spool, blobs), found.inspection


@contextmanager
def decoded(
    source: Path,
    blobs: BlobStore,
    pattern: str | None,
    split_seed: int,
    window_ms: int | None,
    label: Task | None,
    task: Learning = "classify",
    protocol: Protocol = "strict",
    keywords: Sequence[str] = (),
    noise: Path | None = None,
) -> Iterator[tuple[Survey, IO[bytes]]]:
    """A set that can be searched, and the scratch file that holds its samples."""
    blobs.root.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=blobs.root) as spool:  # /tmp may be memory
        how = label, task, protocol, keywords, noise
        found = survey(source, pattern, split_seed, window_ms, spool, *how)
        if not found.split:
            raise StapesError(" ".join(found.inspection.problems))
        yield found, spool


def store(found: Survey, split: Split, spool: IO[bytes], blobs: BlobStore) -> Dataset:
    inspection, noise = found.inspection, found.noise
    parts = {
        name: _store_part(clips, found, split.grouped_by, spool, blobs)
        for name, clips in split.parts.items()
    }
    spotting = None
    if found.split_noise:
        validation, test = (
            _store_pcm([pcm], pcm.shape, blobs)
            for name, pcm in found.split_noise.parts.items()
            if name != "train"
        )
        spotting = Spotting(validation_noise=validation, test_noise=test)
    return Dataset(
        name=inspection.name,
        task=inspection.task,
        labels=list(inspection.labels),
        window_ms=inspection.window_ms,
        recorded_rate_hz=statistics.median_low(Counter(inspection.recorded_rates_hz).elements()),
        grouped_by=split.grouped_by,
        train=parts["train"],
        validation=parts["validation"],
        test=parts.get("test"),
        noise=_store_pcm([noise], noise.shape, blobs) if noise.size else None,
        unequal_labels=inspection.unequal_labels,
        caveats=inspection.caveats,
        spotting=spotting,
    )


@dataclass(frozen=True)
class Batch:
    paths: list[str]
    labels: list[str]
    speakers: list[str | None]
    windows: Pcm
    """int16 [clips, window samples] at 16 kHz."""


@dataclass
class LabelledWindows:
    """Iterate for `Batch`es of a few megabytes. `skipped` is complete once that has ended."""

    source: Path
    window_ms: int
    pattern: str | None
    known_labels: Sequence[str]
    label: Task | None = None
    skipped: list[Skipped] = field(default_factory=list)

    def __iter__(self) -> Iterator[Batch]:
        size = max(1, _BATCH_SAMPLES // (self.window_ms * SAMPLES_PER_MS))
        with open_listing(self.source, self.pattern, self.known_labels, self.label) as listing:
            self.skipped = list(listing.skipped)
            if list(self.known_labels[-2:]) == [UNKNOWN, BACKGROUND]:
                listing.entries = relabelled(listing.entries, self.known_labels[:-2])
            entries = []
            for entry in listing.entries:
                if not self.known_labels or entry.label in self.known_labels:
                    entries.append(entry)
                else:
                    reason = f"the model has no label {entry.label!r}"
                    self.skipped.append(Skipped(path=entry.file.name, reason=reason))
            if listing.entries and not entries:
                raise StapesError(
                    f"{self.source} has none of the model's labels "
                    f"({some_of(self.known_labels, _LABELS_SHOWN)}). Its own seem to be "
                    f"{some_of(entry.label for entry in listing.entries)}; "
                    "if that is wrong, say where they are with --pattern."
                )
            read = 0
            for start in range(0, len(entries), size):
                chunk = entries[start : start + size]
                good, windows = [], []
                for entry, audio in zip(chunk, decode_files(e.file for e in chunk), strict=True):
                    if isinstance(audio, Skipped):
                        self.skipped.append(audio)
                    else:
                        good.append(entry)
                        windows.append(cut_window(audio.pcm, self.window_ms).copy())
                read += len(good)
                if good:
                    yield Batch(
                        [entry.file.name for entry in good],
                        [entry.label for entry in good],
                        [entry.speaker for entry in good],
                        np.stack(windows),
                    )
        if not read:
            raise no_audio_error(self.source, self.skipped[::-1])


def read_labelled(
    source: Path,
    window_ms: int,
    pattern: str | None = None,
    known_labels: Sequence[str] = (),
    label: Task | None = None,
) -> LabelledWindows:
    """Every labelled clip of a set, unsplit.

    With `known_labels`, labels come back in that spelling, and clips of other labels are skipped,
    unless those are of a search for keywords, which has a label for them.
    """
    check_window(window_ms)
    return LabelledWindows(source, window_ms, pattern, known_labels, label)


def _store_part(
    clips: list[Clip], found: Survey, kind: GroupKind, spool: IO[bytes], blobs: BlobStore
) -> Part:
    inspection, words = found.inspection, found.words
    positions = {label: position for position, label in enumerate(inspection.labels)}
    # In an order that renaming or zipping the files doesn't change.
    clips = sorted(
        clips, key=lambda c: (positions[c.label], name_key(c.speaker or ""), c.fingerprint)
    )
    index = ClipIndex(
        paths=[clip.path for clip in clips],
        labels=[positions[clip.label] for clip in clips],
        groups=[clip.path if kind == "clip" else clip.speaker or clip.path for clip in clips],
        words=[words.get(clip.path, 0) for clip in clips] if words else None,
    )
    windows = (cut_window(clip.samples(spool), inspection.window_ms) for clip in clips)
    return Part(
        audio=_store_pcm(windows, (len(clips), inspection.window_ms * SAMPLES_PER_MS), blobs),
        index=blobs.add(index.model_dump_json().encode()),
        clips=len(clips),
        groups=len(set(index.groups)),
    )


def _store_pcm(rows: Iterable[Pcm], shape: tuple[int, ...], blobs: BlobStore) -> Digest:
    def npy_chunks() -> Iterator[bytes]:
        header = io.BytesIO()
        np.lib.format.write_array_header_1_0(
            header, {"descr": "<i2", "fortran_order": False, "shape": shape}
        )
        yield header.getvalue()
        for row in rows:
            yield row.astype("<i2", copy=False).tobytes()

    return blobs.add_chunks(npy_chunks())
