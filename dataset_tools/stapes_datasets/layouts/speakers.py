"""Which folder level or field of the names, if any, says who is speaking.

A false speaker is worse than none, because the result would claim voices that it never held out.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from stapes_datasets.layouts.fields import Column, folder_fields, kind_of, name_columns, tokens
from stapes_datasets.layouts.listing import Entry, Speakers
from stapes_datasets.layouts.vocabulary import COUNTER_TAGS, VARIANT_TAGS, WEAK_SPEAKER_TAGS
from stapes_datasets.text import HUMP, name_key

_NAMED_SHARE = 0.8  # of the files, for the names to count as telling speakers at all
_RECORDINGS_DOUBT = (
    "Split by source recording, as no speaker could be told: "
    "one voice or place may be in several recordings."
)
_LONG_ID = re.compile(r"(?=.*\d)[0-9a-f]{6,}|id ?\d+", re.IGNORECASE)
_SPEECH_COMMANDS = re.compile(r"(.+)_nohash_\d+", re.IGNORECASE)


@dataclass
class Reading:
    """Where the speakers were found."""

    speakers: Speakers
    column: Column | None = None
    is_guess: bool = False
    rival: Column | None = None
    """Another column that could name them."""

    def doubt(self, remedy: str) -> str:
        assert self.column
        guess = f"Speakers were guessed from {self.column.description}"
        if self.rival:
            return f"{guess}, but {self.rival.description} could name them too. {remedy}"
        return (
            f"{guess}. If these are sessions, places or devices, accuracy on new voices is likely "
            f"to be lower. {remedy}"
        )


def assign_speakers(
    entries: Sequence[Entry], folders: Sequence[Column], fields: Sequence[Column]
) -> Reading:
    """Sets each entry's speaker from one of the given columns."""
    hashes = [_SPEECH_COMMANDS.match(entry.file.stem) for entry in entries]
    if sum(map(bool, hashes)) > len(entries) / 2:
        for entry, match in zip(entries, hashes, strict=True):
            entry.speaker = match[1] if match else None
        return Reading(Speakers("speakers", "Read from the part of each name before _nohash_."))
    labels = Column("label", [entry.label for entry in entries])
    in_folders = [
        field
        for level in folders
        for field in folder_fields(level, _without_labels([v or "" for v in level.values], entries))
    ]
    mended = (_mended(column, entries, labels) for column in (*in_folders, *fields))
    covering = [column for column in mended if _names_enough(column, labels)]
    columns = [column for column in covering if not labels.determines(column)]
    found = (
        _find_speakers(columns, labels)
        or _find_recordings(columns, labels)
        or _find_speakers([c for c in covering if c.label_evidence <= -2], labels)  # maybe just one
    )
    if not found or not (column := found.column):
        reason = "No folder or part of the file names tells speakers apart."
        return Reading(Speakers("unknown", reason))
    for entry, value in zip(entries, column.values, strict=True):
        entry.speaker = value and column.prefix + value
    return found


def fields_beside_labels(stems: Sequence[str], entries: Sequence[Entry]) -> list[Column]:
    return name_columns(_without_labels(stems, entries))


def _names_enough(column: Column, labels: Column) -> bool:
    """A label such as `silence` may have no speakers at all."""
    named = {label for label, key in zip(labels.keys, column.keys, strict=True) if key}
    expected = sum(label in named for label in labels.keys)
    return column.coverage >= 0.5 and sum(map(bool, column.keys)) >= _NAMED_SHARE * expected


def _without_labels(stems: Sequence[str], entries: Sequence[Entry]) -> Sequence[str]:
    """Where names repeat their label, its words would push the other fields out of line."""
    # A whole word, or as in `yesBob`, `BobYes1` or `bobyes1`.
    whole = rf"(?:(?<![^\W\d_])|{HUMP}){{}}(?:(?![^\W\d_])|{HUMP})"
    for template in (whole, "^{}", r"{}(?=[\W\d_]*$)"):
        expressions = {
            label: re.compile(template.format(_loosely(label)), re.IGNORECASE)
            for label in {entry.label for entry in entries}
        }
        shortened = [
            stem if entry.label.isdecimal() else expressions[entry.label].sub("_", stem, count=1)
            for stem, entry in zip(stems, entries, strict=True)  # a number may as well be the take
        ]
        if sum(old != new for old, new in zip(stems, shortened, strict=True)) > 0.6 * len(stems):
            return shortened
    return stems


def _loosely(label: str) -> str:
    return r"[\s_-]*".join(map(re.escape, re.split(r"[\s_-]+", label)))


def _find_speakers(columns: list[Column], labels: Column) -> Reading | None:
    candidates = [column for column in columns if _could_be_speakers(column, columns, labels)]
    if evident := [column for column in candidates if column.label_evidence <= -2]:
        candidates = evident
    elif named := [c for c in candidates if c.kind != "number" or not c.counts_up or c.is_folder]:
        candidates = named
    else:
        candidates = candidates[:1]
    # Of a speaker and their sessions, only the wider grouping is safe.
    widest = [
        column
        for column in candidates
        if not any(
            column.determines(other) and len(other.distinct) < len(column.distinct)
            for other in candidates
        )
    ]
    if not widest:
        return None
    best = max(widest, key=lambda column: len(column.distinct))
    rival = next((other for other in widest if not best.determines(other)), None)
    ids = all(_LONG_ID.fullmatch(best.prefix + value) for value in set(best.values) if value)
    is_guess = bool(rival) or not (ids or best.label_evidence <= -2)
    if is_guess and not rival and _is_bare_counter(best):  # `001_01` may be either way round
        counters = (c for c in columns if _is_bare_counter(c))
        rival = next((c for c in counters if len(c.distinct) > len(best.distinct)), None)
    return Reading(Speakers("speakers", f"Read from {best.description}."), best, is_guess, rival)


def _is_bare_counter(column: Column) -> bool:
    return column.counts_up and all(map(str.isdecimal, column.distinct))


def _could_be_speakers(column: Column, columns: list[Column], labels: Column) -> bool:
    repeats = len(set(zip(column.keys, labels.keys, strict=True))) < 0.75 * len(column.keys)
    if column.kind == "speaker tag" and not repeats:  # recorders write `Voice 001`, `Voice 002`
        return _tags(column).isdisjoint(WEAK_SPEAKER_TAGS)
    if column.label_evidence <= -2:
        return column.keys != labels.keys
    if column.is_incidental or column.label_evidence >= 2 or column.spread_over(labels) < 0.5:
        return False
    sizes = Counter(filter(None, column.keys)).values()
    if sum(size == 1 for size in sizes) > len(sizes) / 2:  # random names, alike by chance
        return False
    if column.kind in ("word", "code"):
        return True
    # A bare number or letter is a speaker only if something else is numbering the takes.
    position = columns.index(column)
    later = columns[position + 1 :]
    if column.is_folder:
        return True
    if not column.counts_up:
        return repeats and any(other.counts_up or other.kind == "word" for other in columns)
    if any(other.kind == "counter tag" for other in later):
        return True
    takes = next((other for other in later if not other.is_incidental), None)
    return takes is not None and takes.counts_up and takes.kind == "number"


def _find_recordings(columns: list[Column], labels: Column) -> Reading | None:
    """Several clips cut from one source share an id, and nearly always a label."""
    for column in columns:
        if (
            column.spread_over(labels) < 0.5
            and len(labels.distinct) < len(column.distinct) < 0.98 * sum(map(bool, column.keys))
            and (column.is_folder or column is not columns[-1] or column.kind == "word")
        ):
            return _recordings(column)
    # `rec3_seg2`, `007_noisy` or `orig_7`, numbered anew for each label
    numbered = [column for column, following in pairwise(columns) if _names_variants(following)]
    numbered += [column for before, column in pairwise(columns) if before.names_versions]
    for column in numbered:
        if column.counts_up and not column.is_folder:
            pairs = zip(labels.values, column.values, strict=True)
            ids = Column(column.place, [value and f"{label}/{value}" for label, value in pairs])
            if len(ids.distinct) < len(ids.values):
                return _recordings(ids)
    return None


def _recordings(column: Column) -> Reading:
    reason = f"Read from {column.description}."
    return Reading(Speakers("recordings", reason, _RECORDINGS_DOUBT), column)


def _names_variants(column: Column) -> bool:
    return column.is_incidental and (
        column.kind in ("word", "measure") or _tags(column) <= VARIANT_TAGS
    )


def _tags(column: Column) -> set[str]:
    return {re.sub(r" ?\d+$", "", key) for key in column.distinct}


def _mended(column: Column, entries: Sequence[Entry], labels: Column) -> Column:
    """A file named unlike the others goes to the speaker whom its path mentions, or to nobody."""
    if not column.distinct or column.kind in ("number", "letter", "measure", "counter tag"):
        return column
    if column.kind == "word":  # `alice_2.wav` is Alice's second take among `alice.wav`, `bob.wav`
        column = replace(column, values=[v and re.sub(r"( \d+)+$", "", v) for v in column.values])
    spread = Counter(key for key, _ in set(zip(column.keys, labels.keys, strict=True)))
    regulars = {key for key, count in spread.items() if key and count > 1}
    if not regulars:
        return column
    values = list(column.values)
    for index, (entry, key) in enumerate(zip(entries, column.keys, strict=True)):
        if key in regulars:
            continue
        words = (*entry.file.folders, *tokens(entry.file.stem))
        mentioned = {name_key(word): word for word in words if name_key(word) in regulars}
        if len(mentioned) == 1:
            (values[index],) = mentioned.values()
        elif key and (key in COUNTER_TAGS or kind_of(key) == "counter tag"):
            values[index] = None
    return replace(column, values=values)
