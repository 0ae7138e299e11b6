"""Leaves at most one of each set of identical clips, so that none can cross a split."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import PurePosixPath

from stapes_datasets.files import AUDIO_SUFFIXES
from stapes_datasets.inspection import Duplicate, Skipped
from stapes_datasets.scan import Clip
from stapes_datasets.text import some_of

_KEEP_FIRST = {"test": 0, "validation": 1, "train": 2, None: 2}  # a user's test set stays whole


@dataclass
class Deduplicated:
    clips: list[Clip] = field(default_factory=list)
    duplicates: list[Duplicate] = field(default_factory=list)
    left_out: list[Skipped] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)


def deduplicate(clips: Sequence[Clip]) -> Deduplicated:
    by_audio = defaultdict(list)
    for clip in clips:
        by_audio[clip.fingerprint].append(clip)
    aliases = _aliases(clips, by_audio.values())
    result = Deduplicated()
    mislabelled = crossing = 0
    for copies in by_audio.values():
        first = min(copies, key=lambda c: (_KEEP_FIRST[c.part], not c.speaker, len(c.path), c.path))
        labels = sorted({clip.label for clip in copies})
        speakers = sorted({clip.speaker for clip in copies if clip.speaker})
        people = {aliases.get(speaker, speaker) for speaker in speakers}
        kept = first if len(labels) == 1 and len(people) <= 1 else None
        if kept:
            result.clips.append(replace(kept, speaker=people.pop()) if people else kept)
        if len(copies) == 1:
            continue
        if kept:
            reason = f"a copy of {kept.path}"
        else:
            reason = f"the same audio is under {some_of(labels if len(labels) > 1 else speakers)}"
        result.left_out += [Skipped(path=c.path, reason=reason) for c in copies if c is not kept]
        paths = [clip.path for clip in copies]
        result.duplicates.append(
            Duplicate(paths=paths, labels=labels, speakers=speakers, kept=kept and kept.path)
        )
        mislabelled += len(labels) > 1
        crossing += len({clip.part or "train" for clip in copies}) > 1
    takes = _takes(clips)
    result.clips = [
        replace(clip, fingerprint=takes[clip.fingerprint]) if clip.fingerprint in takes else clip
        for clip in result.clips
    ]
    if aliases:
        pairs = some_of(f"{alias} = {name}" for alias, name in aliases.items())
        result.caveats.append(f"Speakers who share most of their clips count as one: {pairs}.")
    if mislabelled:
        result.caveats.append(f"Clips left out for being under more than one label: {mislabelled}.")
    if crossing:
        result.caveats.append(
            f"Your split leaks: identical clips are in more than one part ({crossing}). "
            "The extra copies are left out."
        )
    return result


def _takes(clips: Sequence[Clip]) -> dict[bytes, bytes]:
    """One fingerprint for `1.wav` and `1.mp3`. They may differ, so both stay, in one part."""
    by_name = defaultdict(set)
    for clip in clips:
        path = PurePosixPath(clip.path)
        names = (path.with_suffix("") if path.suffix.lower() in AUDIO_SUFFIXES else path).parts
        name = tuple(name for name in names if f".{name.lower()}" not in AUDIO_SUFFIXES)
        by_name[clip.label, name].add(clip.fingerprint)
    return {each: min(twins) for twins in by_name.values() if len(twins) > 1 for each in twins}


def _aliases(clips: Sequence[Clip], identical: Iterable[list[Clip]]) -> dict[str, str]:
    """A speaker whose clips are mostly another's is that person, as in a copied folder."""
    totals = Counter(clip.speaker for clip in clips)
    shared: Counter[tuple[str, str]] = Counter()
    for copies in identical:
        shared.update(pairwise(sorted({clip.speaker for clip in copies if clip.speaker})))
    aliases: dict[str, str] = {}

    def person(name: str) -> str:
        while name in aliases:
            name = aliases[name]
        return name

    for pair, count in sorted(shared.items()):
        name, alias = sorted(map(person, pair))
        if name != alias and 2 * count >= min(totals[speaker] for speaker in pair):
            aliases[alias] = name
    return {alias: person(alias) for alias in aliases}
