"""Labels, speakers and a split from the rows of a manifest."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from stapes_core.errors import StapesError
from stapes_datasets.files import AUDIO_SUFFIXES, File, Tree, is_file, walk_folder
from stapes_datasets.inspection import PartName, Skipped, SpeakerKind
from stapes_datasets.layouts.fields import Column
from stapes_datasets.layouts.listing import Entry, Listing, Speakers
from stapes_datasets.layouts.manifest_doubts import (
    label_doubts,
    names_parts,
    parts_of_rows,
    refuse_if_folders_disagree,
    refuse_segments,
)
from stapes_datasets.layouts.placing import place
from stapes_datasets.layouts.speakers import Reading, assign_speakers, fields_beside_labels
from stapes_datasets.layouts.table import Manifest, mentions_clips, no_header_error, parse_manifest
from stapes_datasets.layouts.vocabulary import part_named
from stapes_datasets.text import caseless, name_key, some_of

MANIFEST_SUFFIXES = (".csv", ".tsv")
_NO_SPEAKER = {"na", "nan", "null", "none", "unknown", "?"}
_LEAST_GROUPS = 3
_REMEDY = "A column named 'speaker' settles it."


def find_manifests(tree: Tree) -> list[Manifest]:
    """One manifest, or one for each part of a split (`train.csv`, `test.csv`), or none."""
    tables = [file for file in tree.files if file.name.lower().endswith(MANIFEST_SUFFIXES)]
    stems = {caseless(file.stem) for file in tree.files if file.is_audio}
    about_clips = [file for file in tables if mentions_clips(file, stems)]
    manifests = [manifest for file in about_clips if (manifest := parse_manifest(file))]
    folders = {tuple(file.folders) for file in tree.files if file.is_audio}
    if about_clips and not manifests and len(folders) == 1:  # it may be all that holds the labels
        advice = "If the labels are in the file names, say where with --pattern."
        raise StapesError(f"{no_header_error(about_clips[0])} {advice}")
    by_part = [manifest for manifest in manifests if _part_of(manifest)]
    if len(by_part) > 1:
        return by_part
    if len(manifests) > 1:
        names = " and ".join(manifest.file.name for manifest in manifests[:2])
        raise StapesError(f"Both {names} are manifests. Give the one to use as the data.")
    return manifests


def read_manifests(manifests: Sequence[Manifest], tree: Tree, *, walked: bool) -> Listing:
    """`walked` is false for a manifest that was named directly, whose tree lists no files."""
    finder = _Finder(tree, walked)
    entries, skipped = [], []
    role = next((r for r in ("speaker", "recording") if r in manifests[0].columns), "group")
    for manifest in manifests:
        refuse_segments(manifest)
        whole_part = _part_of(manifest) if len(manifests) > 1 else None
        for (line, row), part in zip(manifest.rows, parts_of_rows(manifest), strict=True):
            path, label = manifest.cell(row, "path"), manifest.cell(row, "label")
            where = f"line {line} of {manifest.file.name}"
            if not path:
                skipped.append(Skipped(path=manifest.file.name, reason=f"line {line} has no path"))
            elif isinstance(file := finder.find(path, manifest.file), str):
                skipped.append(Skipped(path=path, reason=f"{file} ({where})"))
            elif not label:
                skipped.append(Skipped(path=file.name, reason=f"no label ({where})"))
            else:
                speaker = manifest.cell(row, role)
                known = speaker and speaker.lower() not in _NO_SPEAKER
                entry = Entry(file, label, speaker if known else None, part or whole_part)
                entry.language = manifest.cell(row, "language") or None
                entries.append(entry)
    mentioned = {entry.file.name for entry in entries} | {item.path for item in skipped}
    clips = [file for file in tree.files if file.is_audio]
    unlisted = [file for file in clips if file.name not in mentioned]
    skipped += [Skipped(path=file.name, reason="not in the manifest") for file in unlisted]
    entries.sort(key=lambda entry: entry.file.name)
    names = ", ".join(manifest.file.name for manifest in manifests)
    if walked:
        refuse_if_folders_disagree(names, entries, clips)
    caveats = label_doubts(manifests[0])
    if len(unlisted) > len(entries):
        caveats.append(f"Most of the audio files ({len(unlisted)}) are not in {names}.")
    found = {name_key(entry.label) for entry in entries} | {""}
    if lost := [a for m in manifests for a in set(m.cells("label")) if name_key(a) not in found]:
        caveats.append(f"Labels left out, as none of their files was found: {some_of(lost)}.")
    speakers = _speakers(manifests[0], role, entries, caveats)
    return Listing(f"the manifest {names}", entries, speakers, skipped, caveats)


def _speakers(manifest: Manifest, role: str, entries: list[Entry], caveats: list[str]) -> Speakers:
    """From the column of that role or else from the paths, which may hold a split as well."""
    if not entries:
        return Speakers("unknown", "There are no clips.")
    placed = place(entry.file for entry in entries)
    if not any(entry.part for entry in entries):
        for entry, item in zip(entries, placed, strict=True):
            entry.part = None if part_named(entry.label) else item.part
    if any(entry.speaker for entry in entries):
        column = Column(f"the column {manifest.heading(role)!r}", [e.speaker for e in entries])
        kind: SpeakerKind = "speakers" if role == "speaker" else "recordings"
        speakers = Speakers(kind, f"Read from {column.place}.")
        if role != "group":
            return speakers
        # A vague heading may as well be over `web` and `mic`, or `train` and `test`.
        if not names_parts(list(column.distinct)):
            if len(column.distinct) >= _LEAST_GROUPS and not column.is_incidental:
                speakers.doubt = Reading(speakers, column).doubt(_REMEDY)
                return speakers
            caveats.append(f"Speakers were not read from {column.description}. {_REMEDY}")
        for entry in entries:
            entry.speaker = None
    levels = [
        Column("the folder names", [item.folders[-1 - up] for item in placed], is_folder=True)
        for up in range(min(len(item.folders) for item in placed))
    ]
    fields = fields_beside_labels([item.stem for item in placed], entries)
    reading = assign_speakers(entries, [c for c in levels if len(c.distinct) > 1], fields)
    if reading.is_guess:
        reading.speakers.doubt = reading.doubt(_REMEDY)
    return reading.speakers


def _part_of(manifest: Manifest) -> PartName | None:
    """From a name like `train.csv`, `test_data.csv` or `valid/metadata.csv`."""
    words = [*manifest.file.folders[-1:], *re.split(r"[\W_]+", manifest.file.stem)]
    return next(filter(None, map(part_named, reversed(words))), None)


@dataclass
class _Finder:
    """Finds the file that a row means, though the set has moved since the row was written."""

    tree: Tree
    walked: bool

    def find(self, written: str, manifest: File) -> File | str:
        """The file, or why there is none."""
        path = written.replace("\\", "/")
        beside = posixpath.normpath(posixpath.join(*manifest.folders, path))
        if file := self._listed.get(beside):
            return file
        if self.tree.folder and is_file(location := self.tree.folder / beside):
            return File(beside, str(location))
        wanted = _comparable(path)
        scored = [
            (_shared_tail(wanted, _comparable(file.name)), file)
            for file in self._by_ending.get(tuple(wanted[-2:]))
            or self._by_ending.get(tuple(wanted[-1:]), [])
        ]
        # A file of that name in another folder is another clip, unless the path has no say.
        scored = [
            (shared, file)
            for shared, file in scored
            if shared > 1 or len(wanted) == 1 or len(file.folders) <= len(manifest.folders)
        ]
        if not scored:
            return "no such file"
        longest = max(shared for shared, _ in scored)
        best = [file for shared, file in scored if shared == longest]
        if len(best) > 1:
            best = [f for f in best if caseless(f.base_name) == caseless(posixpath.basename(path))]
        return best[0] if len(best) == 1 else "several files have this name"

    @cached_property
    def _listed(self) -> dict[str, File]:
        return {file.name: file for file in self.tree.files}

    @cached_property
    def _by_ending(self) -> dict[tuple[str, ...], list[File]]:
        files = self.tree.files
        if not self.walked and self.tree.folder:
            files = walk_folder(self.tree.folder).files
            audio = self.tree.folder.resolve().parent / "audio"  # beside `meta/`, as in ESC-50
            if audio.is_dir() and audio != self.tree.folder.resolve():
                files += [File(f"../audio/{f.name}", f.location) for f in walk_folder(audio).files]
        index = defaultdict(list)
        for file in files:
            if file.is_audio:
                parts = _comparable(file.name)
                for ending in {tuple(parts[-1:]), tuple(parts[-2:])}:
                    index[ending].append(file)
        return index


def _comparable(path: str) -> list[str]:
    text = caseless(posixpath.normpath(path))
    return (text.rsplit(".", 1)[0] if text.endswith(AUDIO_SUFFIXES) else text).split("/")


def _shared_tail(first: list[str], second: list[str]) -> int:
    pairs = list(zip(reversed(first), reversed(second), strict=False))
    return next((index for index, (a, b) in enumerate(pairs) if a != b), len(pairs))
