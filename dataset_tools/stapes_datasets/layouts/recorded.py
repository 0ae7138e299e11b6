"""Labels and speakers of a set that `synth` or `segment` wrote, and of what was added to it."""

import re
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from stapes_datasets.files import File
from stapes_datasets.inspection import PartName
from stapes_datasets.layouts.listing import Entry, Listing, Speakers
from stapes_datasets.layouts.names import read_names
from stapes_datasets.layouts.vocabulary import part_named
from stapes_datasets.records import MANIFEST_NAME, ClipRecord, read_records
from stapes_datasets.text import name_key

_TAKE = re.compile(r"(.+)_\d+(?:\W.*)?")  # a file manager may add ` (2)`


def read_recorded(
    manifests: Sequence[File], files: Sequence[File], root_name: str, known_labels: Sequence[str]
) -> Listing | None:
    """A line only describes a file that the tree has, so it can't lead outside. None if none do."""
    unlisted = {file.name: file for file in files}
    entries, records = [], []
    for manifest in manifests:
        for path, record in read_records(manifest).items():
            records.append(record)
            if file := unlisted.pop("/".join([*manifest.folders, path]), None):
                part = _part_of(manifest)
                entries.append(Entry(file, record.label, record.speaker, part, record.language))
    labels = _labels_of_folders(entries)
    for entry in _moved(list(unlisted.values()), records, labels):
        entries.append(entry)
        del unlisted[entry.file.name]
    if not entries:
        return None
    speakers = Speakers("speakers", f"Read from {MANIFEST_NAME}.")
    listing = Listing(f"the manifest {MANIFEST_NAME}", entries, speakers)
    if unlisted:
        others = read_names(list(unlisted.values()), root_name, [*known_labels, *labels])
        _add_others(listing, others, labels, {r.speaker for r in records if r.speaker})
        listing.layout += f", and for {len(unlisted):,} other file(s), {others.layout}"
    if not any(entry.speaker for entry in entries):
        listing.speakers = Speakers("unknown", f"{MANIFEST_NAME} names no speakers.")
    entries.sort(key=lambda entry: entry.file.name)
    return listing


def _part_of(file: File) -> PartName | None:
    return next(filter(None, map(part_named, reversed(file.folders))), None)


def _labels_of_folders(entries: Sequence[Entry]) -> dict[str, str]:
    """A folder whose name had to be made safe passes its exact label on. Empty for speakers'."""
    labels = {entry.file.folders[-1]: entry.label for entry in entries if entry.file.folders}
    return labels if len(set(labels.values())) == len({entry.label for entry in entries}) else {}


def _moved(
    files: Sequence[File], records: Sequence[ClipRecord], labels: dict[str, str]
) -> Iterable[Entry]:
    """Clips that still have our names keep their speakers, and take their new folder's label."""
    origins: dict[str, set[tuple[str | None, str | None]]] = {}
    for record in records:
        path = PurePosixPath(record.path)
        if len(path.parts) == 2 and (take := _TAKE.fullmatch(path.stem)):
            origins.setdefault(take[1], set()).add((record.speaker, record.language))
    for file in files:
        take = _TAKE.fullmatch(file.stem)
        if take and take[1] in origins and file.folders and not part_named(file.folders[-1]):
            (speaker, language), *rivals = origins[take[1]]
            if all(other == speaker for other, _ in rivals):
                label = labels.get(file.folders[-1], file.folders[-1])
                yield Entry(file, label, speaker, _part_of(file), None if rivals else language)


def _add_others(
    listing: Listing, others: Listing, labels: dict[str, str], speakers: set[str]
) -> None:
    """A file that names a known speaker is theirs, lest one person be read as two."""
    spellings = {name_key(speaker): speaker for speaker in speakers}
    for entry in others.entries:
        stem = entry.file.stem
        starts = [stem[: gap.start()] for gap in re.finditer(r"[\s_-]", stem)]
        names = [*entry.file.folders[-1:], *reversed(starts)]
        keys = [name_key(name) for name in names if name != entry.label]
        entry.speaker = next(filter(None, map(spellings.get, keys)), entry.speaker)
        entry.label = labels.get(entry.label, entry.label)
    listing.entries += others.entries
    listing.skipped, listing.caveats = others.skipped, others.caveats
    if any(entry.speaker not in speakers for entry in others.entries):
        listing.speakers.doubt = others.speakers.doubt
