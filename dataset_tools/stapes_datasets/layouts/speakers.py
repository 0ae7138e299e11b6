"""Which folder level or field of the names, if any, says who is speaking.

A false speaker is worse than none, because the result would claim voices that it never held out.
"""

import re
from collections.abc import Sequence

from stapes_datasets.layouts.fields import Column, name_columns, tokens
from stapes_datasets.layouts.listing import Entry, Speakers
from stapes_datasets.text import name_key

_NAMED_SHARE = 0.8  # of the files, for the names to count as telling speakers at all
_SPEECH_COMMANDS = re.compile(r"(.+)_nohash_\d+", re.IGNORECASE)


def assign_speakers(
    entries: Sequence[Entry], folders: Sequence[Column] = (), fields: Sequence[Column] | None = None
) -> Speakers:
    """Sets each entry's speaker from the given columns; `fields` default to the whole name's."""
    hashes = [_SPEECH_COMMANDS.match(entry.file.stem) for entry in entries]
    if sum(map(bool, hashes)) > len(entries) / 2:
        for entry, match in zip(entries, hashes, strict=True):
            entry.speaker = match[1] if match else None
        return Speakers("speakers", "the part of each name before _nohash_")
    labels = Column("label", [entry.label for entry in entries])
    if fields is None:
        fields = name_columns(_stems_without_labels(entries))
    columns = [
        column
        for column in (*folders, *fields)
        if sum(map(bool, column.values)) >= _NAMED_SHARE * len(entries)
        and not labels.determines(column)
    ]
    found = _find_speakers(columns, labels) or _find_recordings(columns, labels)
    if not found:
        return Speakers("unknown", "no folder or part of the file names tells speakers apart")
    column, speakers = found
    for entry, value in zip(entries, column.values, strict=True):
        entry.speaker = value or _mentioned(entry, column)
    return speakers


def _stems_without_labels(entries: Sequence[Entry]) -> list[str]:
    """Where names repeat their label, its words would push the other fields out of line."""
    stems = [entry.file.stem for entry in entries]
    shortened = []
    for stem, entry in zip(stems, entries, strict=True):
        words = r"[\s_-]*".join(map(re.escape, re.split(r"[\s_-]+", entry.label)))
        pattern = rf"(?<![^\W\d_]){words}(?![^\W\d_])"
        keep = entry.label.isdecimal()  # it could as well be the take
        shortened.append(stem if keep else re.sub(pattern, "_", stem, count=1, flags=re.IGNORECASE))
    changed = sum(old != new for old, new in zip(stems, shortened, strict=True))
    return shortened if changed > 0.6 * len(stems) else stems


def _find_speakers(columns: list[Column], labels: Column) -> tuple[Column, Speakers] | None:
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
    doubt = rival and (
        f"Speakers were read from {best.description}, but {rival.description} could name them "
        "too. If it does, say so with --pattern."
    )
    return best, Speakers("speakers", best.description, doubt)


def _could_be_speakers(column: Column, columns: list[Column], labels: Column) -> bool:
    if column.label_evidence <= -2:
        return True
    if column.is_incidental or column.label_evidence >= 2 or column.spread_over(labels) < 0.5:
        return False
    if column.kind in ("word", "code"):
        return True
    # A bare number or letter is a speaker only if something else is numbering the takes.
    position = columns.index(column)
    later = columns[position + 1 :]
    if column.is_folder:
        return True
    if not column.counts_up:
        repeats = len(set(zip(column.keys, labels.keys, strict=True))) < 0.75 * len(column.keys)
        return repeats and any(other.counts_up or other.kind == "word" for other in columns)
    if any(other.kind == "counter tag" for other in later):
        return True
    takes = next((other for other in later if not other.is_incidental), None)
    return takes is not None and takes.counts_up and takes.kind == "number"


def _find_recordings(columns: list[Column], labels: Column) -> tuple[Column, Speakers] | None:
    """Several clips cut from one source share an id, and nearly always a label."""
    for column in columns:
        if (
            column.spread_over(labels) < 0.5
            and len(labels.distinct) < len(column.distinct) < 0.98 * sum(map(bool, column.keys))
            and (column.is_folder or column is not columns[-1] or column.kind == "word")
        ):
            doubt = (
                "Split by source recording, as no speaker could be told: "
                "one voice or place may be in several recordings."
            )
            return column, Speakers("recordings", column.description, doubt)
    return None


def _mentioned(entry: Entry, column: Column) -> str | None:
    """The speaker of a file that is named unlike the others, if its name has exactly one."""
    if column.kind == "number":
        return None
    found = [token for token in tokens(entry.file.stem) if name_key(token) in column.distinct]
    return found[0] if len(found) == 1 else None
