"""From a set of recordings to its report."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from stapes_core.errors import StapesError
from stapes_datasets.analysis.embedding import MAX_MAPPED_CLIPS, MIN_MAPPED_CLIPS, embed
from stapes_datasets.analysis.findings import Studied, find_faults
from stapes_datasets.analysis.measures import measure
from stapes_datasets.analysis.page import render_page
from stapes_datasets.analysis.results import ALL, Analysis, Finding, Spread
from stapes_datasets.inspection import Skipped, Task
from stapes_datasets.layouts.detect import open_listing
from stapes_datasets.layouts.listing import Entry
from stapes_datasets.scan import read_files
from stapes_datasets.spectrogram import SPECTROGRAM_SIZE, Features
from stapes_datasets.survey import no_audio_error
from stapes_datasets.text import natural_order, tally

Progress = Callable[[int, int], None]


def analyze(
    source: Path,
    output: Path,
    pattern: str | None = None,
    label: Task | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Analysis:
    if output.is_dir() or output.suffix.lower() not in (".html", ".htm"):
        raise StapesError(f"The report is one page, so {output} must be a name ending in .html.")
    with open_listing(source, pattern, label=label) as listing:
        clips, unreadable, mapped, spectrograms = measure_all(listing.entries, seed, progress)
        if not clips:
            raise no_audio_error(source, unreadable or listing.skipped)
        findings, unchecked = find_faults(clips, seed)
    notes = [f"Labels were not checked: {unchecked}."] if unchecked else []
    points = None
    if len(mapped) >= MIN_MAPPED_CLIPS:
        points = embed(spectrograms, seed)
    else:
        notes.append(f"There is no map: that takes {MIN_MAPPED_CLIPS} clips.")
    if len(listing.entries) > MAX_MAPPED_CLIPS:
        notes.append(f"The map shows a random {len(mapped):,} of the clips.")
    if listing.skipped:
        notes.append(f"{len(listing.skipped):,} file(s) are not used: see `stapes data inspect`.")
    by_language = defaultdict(list)
    for clip in clips:
        by_language[clip.entry.language or ALL].append((clip.entry.label, clip.measures.length_s))
    speakers = [clip.entry.speaker or ALL for clip in clips]
    analysis = Analysis(
        name=listing.name,
        report=str(output),
        clips=len(clips),
        labels=tally(clip.entry.label for clip in clips),
        speakers=tally(clip.entry.speaker for clip in clips if clip.entry.speaker),
        languages=tally(clip.entry.language for clip in clips if clip.entry.language),
        length_s={name: _spreads(by_language[name]) for name in sorted(by_language)},
        f0_hz=_spreads(zip(speakers, (clip.measures.f0_hz for clip in clips), strict=True)),
        standard_f0_hz=_spreads(
            zip(speakers, (clip.measures.standard_f0_hz for clip in clips), strict=True)
        ),
        findings=[
            *(Finding(kind="unreadable", paths=[s.path], detail=s.reason) for s in unreadable),
            *findings,
        ],
        labels_checked=not unchecked,
        notes=[*notes, *listing.caveats, *filter(None, [listing.speakers.doubt])],
    )
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(render_page(analysis, mapped, points), encoding="utf-8")
    except OSError as error:
        raise StapesError(f"Cannot write {output}: {error.strerror}.") from error
    return analysis


def measure_all(
    entries: list[Entry], seed: int, progress: Progress | None = None
) -> tuple[list[Studied], list[Skipped], list[Entry], Features]:
    """The clips, the files that can't be read, and the clips to map with their spectrograms."""
    chosen = np.random.default_rng(seed).permutation(len(entries)) < MAX_MAPPED_CLIPS
    spectrograms = np.empty((chosen.sum(), SPECTROGRAM_SIZE), np.float32)
    clips, unreadable = [], []
    mapped: list[Entry] = []
    with threadpool_limits(1):  # each clip has a thread already
        results = read_files((entry.file for entry in entries), measure)
        for index, (entry, result) in enumerate(zip(entries, results, strict=True)):
            if isinstance(result, Skipped):
                unreadable.append(result)
            else:
                clips.append(Studied(entry, result[0]))
                if chosen[index]:
                    spectrograms[len(mapped)] = result[1].ravel()
                    mapped.append(entry)
            if progress:
                progress(index + 1, len(entries))
    return clips, unreadable, mapped, spectrograms[: len(mapped)]


def _spreads(pairs: Iterable[tuple[str, float | None]]) -> dict[str, Spread]:
    values = defaultdict(list)
    for name, value in pairs:
        if value is not None:
            values[name].append(value)
    return {
        name: Spread(
            clips=len(values[name]),
            mean=float(np.mean(values[name])),
            deviation=float(np.std(values[name])),
        )
        for name in sorted(values, key=natural_order)
    }
