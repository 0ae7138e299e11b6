"""Labels and speakers of a set that `synth` or `segment` wrote, and of what was added to it."""

from collections.abc import Sequence

from stapes_datasets.files import File
from stapes_datasets.layouts.listing import Entry, Listing, Speakers
from stapes_datasets.layouts.names import read_names
from stapes_datasets.layouts.vocabulary import part_named
from stapes_datasets.records import MANIFEST_NAME, read_records


def read_recorded(
    manifests: Sequence[File], files: Sequence[File], root_name: str, known_labels: Sequence[str]
) -> Listing | None:
    """A line only describes a file that the tree has, so it can't lead outside. None if none do."""
    unlisted = {file.name: file for file in files}
    entries = []
    for manifest in manifests:
        part = next(filter(None, map(part_named, reversed(manifest.folders))), None)
        for path, record in read_records(manifest).items():
            if file := unlisted.pop("/".join([*manifest.folders, path]), None):
                entries.append(Entry(file, record.label, record.speaker, part, record.language))
    if not entries:
        return None
    speakers = Speakers("speakers", f"Read from {MANIFEST_NAME}.")
    listing = Listing(f"the manifest {MANIFEST_NAME}", entries, speakers)
    if unlisted:
        _add_others(listing, list(unlisted.values()), root_name, known_labels)
    if not any(entry.speaker for entry in entries):
        listing.speakers = Speakers("unknown", f"{MANIFEST_NAME} names no speakers.")
    entries.sort(key=lambda entry: entry.file.name)
    return listing


def _add_others(listing: Listing, files: list[File], root_name: str, known: Sequence[str]) -> None:
    """A folder whose name had to be made safe passes its exact label on to them."""
    folders = {e.file.folders[-1]: e.label for e in listing.entries if e.file.folders}
    if len(set(folders.values())) < len({entry.label for entry in listing.entries}):
        folders = {}  # they are the speakers'
    others = read_names(files, root_name, [*known, *folders])
    for entry in others.entries:
        entry.label = folders.get(entry.label, entry.label)
    listing.entries += others.entries
    listing.skipped, listing.caveats = others.skipped, others.caveats
    listing.speakers.doubt = others.speakers.doubt
    listing.layout += f", and for {len(files):,} other file(s), {others.layout}"
