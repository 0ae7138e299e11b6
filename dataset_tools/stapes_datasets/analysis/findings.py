"""What to fix in a set."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.signal

from stapes_datasets.analysis.measures import Measures
from stapes_datasets.analysis.neighbours import nearest
from stapes_datasets.analysis.results import Finding
from stapes_datasets.analysis.wrong_labels import MIN_ACCURACY, MIN_CLASS_CLIPS, check_labels
from stapes_datasets.audio import Audio
from stapes_datasets.layouts.listing import Entry
from stapes_datasets.scan import decode_files
from stapes_datasets.survey import MAX_LABEL_RATIO
from stapes_datasets.text import name_key, some_of, tally

CLIPPED_SHARE = 0.001
SILENT_DB = -60
_BELOW_USUAL_DB = 30
_STEADY_DB = 3.5
_LIVELY_DB = 15
_QUIET_LABELS = {"silence", "background", "noise", "background noise"}
_ALIKE_DISTANCE = 0.7  # of the usual distance to the nearest clip
_ALIKE_CORRELATION = 0.97
_SPEAKER_RATIO = 3


@dataclass(frozen=True, slots=True)
class Studied:
    entry: Entry
    measures: Measures

    @property
    def path(self) -> str:
        return self.entry.file.name


def find_faults(clips: Sequence[Studied], seed: int) -> tuple[list[Finding], str | None]:
    """And why labels could not be checked, if so. The clips' files must still be open."""
    silence = list(_silence(clips))
    silent = {path for finding in silence for path in finding.paths}
    audible = [clip for clip in clips if clip.path not in silent]
    wrong, why = _wrong_labels(audible, seed)
    return [*silence, *_clipping(clips), *_duplicates(audible), *wrong, *_imbalance(clips)], why


def _silence(clips: Sequence[Studied]) -> Iterator[Finding]:
    peaks, contrasts = defaultdict(list), defaultdict(list)
    for clip in clips:
        peaks[clip.entry.speaker].append(clip.measures.peak_db)
        contrasts[clip.entry.label].append(clip.measures.contrast_db)
    usual_db = {speaker: float(np.median(values)) for speaker, values in peaks.items()}
    lively = {label for label, values in contrasts.items() if np.quantile(values, 0.3) > _LIVELY_DB}
    for clip in clips:
        peak_db, usual = clip.measures.peak_db, usual_db[clip.entry.speaker]
        # A closely trimmed word has little contrast too, but is no quieter than the others.
        contrast_db = clip.measures.contrast_db
        steady = contrast_db < _STEADY_DB or (
            contrast_db < 2 * _STEADY_DB and peak_db < usual - _BELOW_USUAL_DB / 2
        )
        if name_key(clip.entry.label.strip("_")) in _QUIET_LABELS:
            continue
        if peak_db < SILENT_DB:
            detail = f"its peak is at {peak_db:.0f} dB of full scale"
        elif peak_db < usual - _BELOW_USUAL_DB and clip.entry.label in lively:
            detail = f"its peak is {usual - peak_db:.0f} dB below the usual"
        elif steady and clip.entry.label in lively:
            detail = "it holds only a steady background"
        else:
            continue
        yield Finding(kind="silence", paths=[clip.path], detail=detail)


def _clipping(clips: Sequence[Studied]) -> Iterator[Finding]:
    for clip in sorted(clips, key=lambda clip: -clip.measures.clipped_share):
        if (share := clip.measures.clipped_share) >= CLIPPED_SHARE:
            detail = f"{share:.1%} of its samples are at the limit"
            yield Finding(kind="clipping", paths=[clip.path], detail=detail)


def _duplicates(clips: Sequence[Studied]) -> Iterator[Finding]:
    copies = defaultdict(list)
    for clip in clips:
        copies[clip.measures.fingerprint].append(clip)
    for group in copies.values():
        if len(group) > 1:
            yield _duplicate(group, "the same samples")
    distinct = [group[0] for group in copies.values()]
    if len(distinct) < 3:
        return
    outlines = np.stack([clip.measures.outline for clip in distinct])
    indices, distances = nearest(outlines - outlines.mean(axis=0), 4)
    # The farthest of the few, so that it holds where every clip has a copy.
    close = distances[:, 1] <= _ALIKE_DISTANCE * distances[:, -1]
    pairs = sorted({tuple(sorted(indices[row, :2])) for row in np.flatnonzero(close)})
    sounds = decode_files(distinct[row].entry.file for pair in pairs for row in pair)
    for pair, first, second in zip(pairs, sounds, sounds, strict=True):
        if isinstance(first, Audio) and isinstance(second, Audio) and _alike(first, second):
            yield _duplicate([distinct[row] for row in pair], "one take, re-encoded or rescaled")


def _alike(first: Audio, second: Audio) -> bool:
    a, b = first.pcm.astype(np.float32), second.pcm.astype(np.float32)
    best = np.abs(scipy.signal.correlate(a, b, method="fft")).max()
    return bool(best > _ALIKE_CORRELATION * np.linalg.norm(a) * np.linalg.norm(b))


def _duplicate(group: list[Studied], detail: str) -> Finding:
    if len(labels := {clip.entry.label for clip in group}) > 1:
        detail += f", under the labels {some_of(labels)}"
    if len(speakers := {clip.entry.speaker for clip in group if clip.entry.speaker}) > 1:
        detail += f", from {some_of(speakers)}"
    return Finding(kind="duplicate", paths=[clip.path for clip in group], detail=detail)


def _wrong_labels(clips: Sequence[Studied], seed: int) -> tuple[list[Finding], str | None]:
    check = clips and check_labels(
        np.stack([clip.measures.outline for clip in clips]),
        [(clip.entry.word or clip.entry.label, clip.entry.language) for clip in clips],
        [clip.entry.speaker for clip in clips],
        seed,
    )
    if not check:
        return [], f"that takes two labels with {MIN_CLASS_CLIPS} clips each"
    if check.accuracy < MIN_ACCURACY:
        return [], "the small classifier that does it is right about too few clips"
    findings = []
    for row, example in check.suspects:
        clip, other = clips[row].entry, clips[example].entry
        if other.label != clip.label or other.language != clip.language:
            sounds, given = (
                repr(entry.label) + f" in {entry.language}" * (other.label == clip.label)
                for entry in (other, clip)
            )
            findings.append(
                Finding(
                    kind="wrong label",
                    paths=[clip.file.name],
                    detail=f"it is labelled {given}, but sounds like {sounds}",
                    suggested_label=other.label,
                )
            )
    return findings, None


def _imbalance(clips: Sequence[Studied]) -> Iterator[Finding]:
    labels = tally(clip.entry.label for clip in clips)
    commonest = max(labels, key=labels.__getitem__)
    if rare := [name for name in labels if MAX_LABEL_RATIO * labels[name] < labels[commonest]]:
        counts = some_of((f"{name} has {labels[name]}" for name in rare), 12)
        detail = f"{commonest} has {labels[commonest]} clips, but {counts}"
        yield Finding(kind="imbalance", paths=[], detail=detail)
    speakers = Counter(clip.entry.speaker for clip in clips if clip.entry.speaker)
    if len(speakers) < 2:
        return
    (name, most), (_, second) = speakers.most_common(2)
    if most > _SPEAKER_RATIO * second:
        detail = f"{name} has {most} clips, and no other speaker more than {second}"
        yield Finding(kind="imbalance", paths=[], detail=detail)
    voices = Counter(
        label for label, who in {(c.entry.label, c.entry.speaker) for c in clips} if who
    )
    if max(voices.values()) > 1 and (lonely := [name for name in voices if voices[name] == 1]):
        detail = f"all the clips of {some_of(lonely, 12)} come from one speaker each"
        yield Finding(kind="imbalance", paths=[], detail=detail)
