"""CSV manifests, as programs write them and as spreadsheets save them."""

import csv
import io
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from stapes_core.errors import StapesError
from stapes_datasets.files import AUDIO_SUFFIXES, File, Tree, walk_folder
from stapes_datasets.inspection import PartName, Skipped
from stapes_datasets.layouts.fields import Column
from stapes_datasets.layouts.listing import Entry, Listing, Speakers
from stapes_datasets.layouts.speakers import assign_speakers
from stapes_datasets.layouts.vocabulary import part_named
from stapes_datasets.text import caseless, printable

MANIFEST_SUFFIXES = (".csv", ".tsv")
_HEADER_WITHIN_ROWS = 20
_DELIMITERS = ",;\t|"
_BLANKS = {"", "n/a", "#n/a", "-"}
_NO_SPEAKER = {"na", "nan", "null", "none", "unknown", "?"}

# Without case, spaces or punctuation, and the better name first: ESC-50 has category and target.
_HEADINGS = {
    "path": "path filepath audiopath audiofilepath wavpath relativepath filename file audiofile "
    "wavfilename wavfile slicefilename fname audio wav clip",
    "label": "label labelname class classname category keyword word command intent labels target "
    "classid labelid digit transcription transcript text sentence",
    "speaker": "speaker speakerid speakername spk spkid clientid talker voice person subject "
    "subjectid participant participantid user userid actor",
    "recording": "recordingid sourceid srcfile sourcefile fsid recording source group groupid",
    "split": "split subset partition set part usage fold",
}


@dataclass
class Manifest:
    file: File
    columns: dict[str, int]
    headings: list[str]
    rows: list[tuple[int, list[str]]]
    """With their line numbers."""

    def cell(self, row: list[str], role: str) -> str:
        index = self.columns.get(role, len(row))
        value = printable(row[index]).strip() if index < len(row) else ""
        return "" if value.lower() in _BLANKS else re.sub(r"^(\d+)\.0+$", r"\1", value)


def parse_manifest(file: File) -> Manifest | None:
    """None unless some row near the top has headings for the path and the label."""
    text = file.read_text()
    try:
        for delimiter in _DELIMITERS:
            rows = _rows(text, delimiter)
            for _, header in islice(rows, _HEADER_WITHIN_ROWS):
                columns = _columns(header)
                if "path" in columns and "label" in columns:
                    manifest = Manifest(file, columns, header, [r for r in rows if r[1] != header])
                    _check_rows(manifest)
                    return manifest
    except csv.Error as error:
        raise StapesError(f"{file.name} is not valid CSV: {error}.") from error
    return None


def no_header_error(file: File) -> StapesError:
    return StapesError(
        f"{file.name} has no header row with columns for the path and the label, "
        "such as path,label,speaker."
    )


def find_manifests(tree: Tree) -> list[Manifest]:
    """One manifest, or one for each part of a split (`train.csv`, `test.csv`), or none."""
    tables = [file for file in tree.files if file.name.lower().endswith(MANIFEST_SUFFIXES)]
    stems = {caseless(file.stem) for file in tree.files if file.is_audio}
    about_clips = [file for file in tables if _mentions_clips(file, stems)]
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


def _mentions_clips(file: File, stems: set[str]) -> bool:
    """Works on bytes, so that a manifest in another encoding is refused and not overlooked."""
    try:
        with file.open() as opened:
            head = caseless(opened.read(1 << 16).replace(b"\0", b"").decode(errors="replace"))
    except OSError as error:
        raise StapesError(f"Cannot read {file.name}: {error.strerror}.") from error
    if any(suffix in head for suffix in AUDIO_SUFFIXES):
        return True
    rows = [re.split(r'\s*[,;\t|"]\s*', line) for line in head.splitlines()]
    has_header = any({"path", "label"} <= set(_columns(row)) for row in rows[:_HEADER_WITHIN_ROWS])
    return has_header and any(cell.rpartition("/")[2] in stems for row in rows for cell in row)


def _check_rows(manifest: Manifest) -> None:
    """A stray quote or separator would silently swallow rows or shift their cells."""
    for line, row in manifest.rows:
        where = f"On line {line} of {manifest.file.name}"
        if any("\n" in manifest.cell(row, role) for role in manifest.columns):
            raise StapesError(f"{where}, a cell runs over several lines. Is a quote left open?")
        if any(cell.strip() for cell in row[len(manifest.headings) :]):
            raise StapesError(f"{where}, there are more cells than headings.")


def read_manifests(manifests: Sequence[Manifest], tree: Tree, *, walked: bool) -> Listing:
    """`walked` is false for a manifest that was named directly, whose tree lists no files."""
    finder = _Finder(tree, walked)
    entries, skipped = [], []
    for manifest in manifests:
        for line, row in manifest.rows:
            path, label = manifest.cell(row, "path"), manifest.cell(row, "label")
            where = f"line {line} of {manifest.file.name}"
            if not path:
                skipped.append(Skipped(path=manifest.file.name, reason=f"line {line} has no path"))
            elif isinstance(file := finder.find(path, manifest.file), str):
                skipped.append(Skipped(path=path, reason=f"{file} ({where})"))
            elif not label:
                skipped.append(Skipped(path=file.name, reason=f"no label ({where})"))
            else:
                speaker = manifest.cell(
                    row, "speaker" if "speaker" in manifest.columns else "recording"
                )
                entry = Entry(
                    file, label, None if speaker.lower() in _NO_SPEAKER else speaker or None
                )
                entry.part = _part_of(manifest) if len(manifests) > 1 else None
                split = manifest.cell(row, "split")
                entry.part = part_named(split) or entry.part
                if split and not entry.part and not re.fullmatch(r"(?i)(fold)?\W?\d+", split):
                    raise StapesError(f"On {where}, {split!r} is not train, val or test.")
                entries.append(entry)
    mentioned = {entry.file.name for entry in entries} | {item.path for item in skipped}
    skipped += [
        Skipped(path=file.name, reason="not in the manifest")
        for file in tree.files
        if file.is_audio and file.name not in mentioned
    ]
    entries.sort(key=lambda entry: entry.file.name)
    names = ", ".join(manifest.file.name for manifest in manifests)
    return Listing(f"the manifest {names}", entries, _speakers(manifests[0], entries), skipped)


def _speakers(manifest: Manifest, entries: list[Entry]) -> Speakers:
    if not entries:
        return Speakers("unknown", "there are no clips")
    if any(entry.speaker for entry in entries):
        role = "speaker" if "speaker" in manifest.columns else "recording"
        heading = manifest.headings[manifest.columns[role]].strip()
        return Speakers(
            "speakers" if role == "speaker" else "recordings", f"the column {heading!r}"
        )
    folders = [[n for n in entry.file.folders if not part_named(n)][::-1] for entry in entries]
    levels = [
        Column("the folder names", [names[level] for names in folders], is_folder=True)
        for level in range(min(map(len, folders)))
    ]
    return assign_speakers(entries, [level for level in levels if len(level.distinct) > 1])


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    for row in reader:
        if any(cell.strip() for cell in row):
            yield line, row
        line = reader.line_num + 1


def _columns(row: list[str]) -> dict[str, int]:
    cells = [re.sub(r"[\W_]", "", caseless(cell)) for cell in row]
    columns = {}
    for role, headings in _HEADINGS.items():
        if found := next((heading for heading in headings.split() if heading in cells), None):
            columns[role] = cells.index(found)
    return columns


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
        if self.tree.folder and _is_file(location := self.tree.folder / beside):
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


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # a cell too long to be a name
        return False


def _comparable(path: str) -> list[str]:
    text = caseless(posixpath.normpath(path))
    return (text.rsplit(".", 1)[0] if text.endswith(AUDIO_SUFFIXES) else text).split("/")


def _shared_tail(first: list[str], second: list[str]) -> int:
    pairs = list(zip(reversed(first), reversed(second), strict=False))
    return next((index for index, (a, b) in enumerate(pairs) if a != b), len(pairs))
