"""Labels, speakers and a user's split from the folders and file names alone."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from stapes_core.errors import StapesError
from stapes_datasets.files import File
from stapes_datasets.inspection import PartName, Skipped
from stapes_datasets.layouts.fields import Column, name_columns
from stapes_datasets.layouts.listing import Entry, Listing, Speakers
from stapes_datasets.layouts.speakers import assign_speakers
from stapes_datasets.layouts.vocabulary import GIVEN_NAMES, LABELS, SPEAKER_TAGS, part_named
from stapes_datasets.text import name_key

_SPOKEN_100_FOLDER = re.compile(r"(\w+) numbers")
_SPOKEN_100_LANGUAGES = {"english", "german", "french", "mandarin"}
_STRAYS = 3


@dataclass
class Placed:
    """A file with its folders, less the one that names its part of the split."""

    file: File
    folders: list[str]
    part: PartName | None = None


def read_names(files: Sequence[File], root_name: str, known_labels: Sequence[str]) -> Listing:
    if listing := _read_spoken_100(files, root_name):
        return listing
    placed = take_split_folders(files)
    prefix, depth = _wrappers([item for item in placed if item.part != "test"] or placed)
    inside = [item for item in placed if _keys(item.folders[: len(prefix)]) == _keys(prefix)]
    levels = [_folder_column(inside, level) for level in range(len(prefix), depth)]
    fields = name_columns([item.file.stem for item in inside])
    known = frozenset(map(name_key, known_labels))
    only_label = prefix[-1] if prefix else root_name
    labels = _choose_labels(levels, fields, known, only_label, inside)

    kept = [index for index, label in enumerate(labels.values) if label]
    entries = [Entry(inside[i].file, labels.values[i] or "", part=inside[i].part) for i in kept]

    def others(columns: list[Column]) -> list[Column]:
        narrowed = (
            Column(column.place, [column.values[index] for index in kept], column.is_folder)
            for column in columns
            if not column.determines(labels) or len(column.distinct) > len(labels.distinct)
        )
        return [column for column in narrowed if column.distinct]

    speakers = assign_speakers(
        entries, others(levels), None if labels.is_folder else others(fields)
    )
    labelled = {entry.file for entry in entries}
    reason = "outside the label folders" if labels.is_folder else "not named like the other files"
    skipped = [Skipped(path=file.name, reason=reason) for file in files if file not in labelled]
    layout = "a folder for each label" if labels.is_folder else f"labels in {labels.place}"
    return Listing(layout, entries, speakers, skipped)


def take_split_folders(files: Sequence[File]) -> list[Placed]:
    """Finds a level of train, validation and test folders. One label named `test` is not one."""
    placed = [Placed(file, file.folders) for file in files]
    for level in range(max(len(item.folders) for item in placed)):
        deep = [item for item in placed if len(item.folders) > level]
        parts = {name: part_named(name) for name in {item.folders[level] for item in deep}}
        in_parts = [item for item in deep if parts[item.folders[level]]]
        if len(in_parts) >= 0.8 * len(placed) and len(set(parts.values()) - {None}) > 1:
            for item in in_parts:
                item.part = parts[item.folders.pop(level)]
            break
    return placed


def _wrappers(placed: list[Placed]) -> tuple[list[str], int]:
    """The folders that hold everything but a few strays, and how deep most files lie."""
    depths = Counter(len(item.folders) for item in placed)
    depth = max(depths, key=lambda depth: (depths[depth], depth))
    regular = [item.folders for item in placed if len(item.folders) >= depth]
    for level in range(depth):
        beside = Counter(name_key(i.folders[level]) for i in placed if len(i.folders) > level)
        beside.pop(name_key(regular[0][level]))
        if len({name_key(folders[level]) for folders in regular}) > 1 or beside.total() > _STRAYS:
            return regular[0][:level], depth
    return regular[0][:depth], depth


def _keys(names: Sequence[str]) -> list[str]:
    return [name_key(name) for name in names]


def _folder_column(placed: list[Placed], level: int) -> Column:
    values = [item.folders[level] if level < len(item.folders) else None for item in placed]
    return Column("the folder names", values, is_folder=True)


def _read_spoken_100(files: Sequence[File], root_name: str) -> Listing | None:
    """`<language>_numbers/<speaker>/<number>.wav`, where a bare number is not a counter."""
    entries, skipped, languages = [], [], set()
    for file in files:
        language, speaker = ["", root_name, *file.folders][-2:]
        if file.stem.isdecimal() and (match := _SPOKEN_100_FOLDER.fullmatch(name_key(language))):
            entries.append(Entry(file, str(int(file.stem)), speaker))
            languages.add(match[1])
        else:
            skipped.append(Skipped(path=file.name, reason="not named like the other files"))
    if len(entries) <= len(skipped):
        return None
    # `german_numbers/eins/1.wav` has the same shape, with a folder for each label.
    folders = Column("", [entry.speaker for entry in entries])
    most_evidence = 0 if languages <= _SPOKEN_100_LANGUAGES else -2
    if folders.label_evidence > most_evidence or all(map(str.isdecimal, folders.distinct)):
        return None
    speakers = Speakers("speakers", "the folders within each language")
    return Listing("SpokeN-100: the file's name is its label", entries, speakers, skipped)


def _choose_labels(
    levels: list[Column],
    fields: list[Column],
    known: frozenset[str],
    only_label: str,
    placed: list[Placed],
) -> Column:
    whole = [Column("the folder names", [only_label] * len(placed), is_folder=True)]
    constant = [field for field in fields if len(field.distinct) == 1]
    content = _without_takes([field for field in fields if len(field.distinct) > 1])
    levels = [level for level in levels if len(level.distinct) > 1]
    levels = [level for level in levels if level.coverage >= 0.9] or levels[:1]
    # A model's labels settle it, even for a set with one label or one speaker.
    matches = [
        column
        for column in (*levels, *whole, *content, *constant)
        if len(column.distinct & known) > len(column.distinct) / 2
    ]
    if matches:
        return max(matches, key=lambda column: column.distinct <= known)
    telling = _without_incidental(levels)
    if len(telling) > 1:
        return _choose_among(telling, placed)
    if levels:
        folders = (telling or levels)[-1]
        in_names = _labels_in_names(folders, content, fields)
        return _choose_among(in_names, placed) if in_names else folders
    # In `yes/alice_1.wav` or `yes_alice_1.wav`, with no `no`, the speakers are not the labels.
    evidence = max((field.label_evidence for field in content), default=-2)
    named = [c for c in (*whole, *constant) if c.distinct and c.distinct <= LABELS]
    if evidence <= -2 or (evidence <= 0 and named):
        return (named or whole)[0]
    return _choose_among(content, placed)


def _labels_in_names(folders: Column, content: list[Column], fields: list[Column]) -> list[Column]:
    """Folders are the labels, unless they hold speakers or sessions and the names say more."""
    shared = [field for field in content if field.spread_over(folders) > 0.5]
    if folders.is_incidental and folders.label_evidence <= 0:
        return shared if any(field.label_evidence > 0 for field in shared) else []
    if folders.label_evidence > 0 or any(field.label_evidence <= -2 for field in shared):
        return []
    if folders.kind == "speaker tag" or folders.share_in(GIVEN_NAMES, SPEAKER_TAGS) >= 0.5:
        return [field for field in shared if field.label_evidence > 0 or not field.is_incidental]
    repeated = any(field.keys == folders.keys for field in fields)
    least = 1 if repeated and folders.label_evidence < 0 else 2
    return [f for f in shared if f.label_evidence >= least and not f.is_incidental]


def _without_takes(fields: list[Column]) -> list[Column]:
    content = [
        field
        for field in fields
        if field.kind != "counter tag"
        and len(field.distinct) <= max(len(field.values) / 2, 2 * (field.kind == "word"))
    ]
    if content and content[-1] is fields[-1] and content[-1].kind in ("number", "letter"):
        content.pop()
    return _without_incidental(content)


def _without_incidental(columns: list[Column]) -> list[Column]:
    """Conditions such as `low` and `high` stay if they lead and nothing else looks like labels."""
    rest = [c for c in columns if c.label_evidence > 0 or not c.is_incidental]
    conditions = [c for c in columns if c not in rest and c.kind == "word"]
    if all(column.label_evidence <= -2 for column in rest):
        return [column for column in columns if column in rest or column in conditions]
    if len(rest) == 1 and rest[0].label_evidence <= 0 and columns[0] in conditions:
        return [columns[0], *rest]
    return rest


def _choose_among(columns: list[Column], placed: list[Placed]) -> Column:
    """The labels, among several fields or several folder levels."""
    if len(columns) == 1:
        return columns[0]
    if not columns[0].is_folder:
        words = [c for c in columns if c.kind == "word" and c.label_evidence >= 0]
        has_speaker = any(column.label_evidence <= -2 for column in columns)
        if len(words) > 1 and (has_speaker or all(word.label_evidence > 0 for word in words)):
            rows = zip(*(word.values for word in words), strict=True)
            phrases = [" ".join(filter(None, row)) or None for row in rows]
            return Column("the words of the file names", phrases)
        if len(words) > 2:
            raise _ambiguous(words, placed)
    best, second = sorted(columns, key=lambda column: -column.label_evidence)[:2]
    if best.label_evidence > second.label_evidence and (
        best.label_evidence > 0 or second.label_evidence <= -2 or best.kind == "word"
    ):
        return best
    first = columns[0]
    if all(c.determines(first) and len(c.distinct) > len(first.distinct) for c in columns[1:]):
        return columns[-1] if columns[-1].label_evidence > 0 else first
    raise _ambiguous([column for column in columns if column in (best, second)], placed)


def _ambiguous(columns: list[Column], placed: list[Placed]) -> StapesError:
    first, second = columns[0], columns[-1]
    pairs = list(zip(first.values, second.values, strict=True))
    row = max(range(len(pairs)), key=lambda index: (all(pairs[index]), len(set(pairs[index]))))
    file = placed[row].file

    def pattern(roles: tuple[str, str]) -> str:
        rest = file.name.rpartition("/")[0] + "/" if first.is_folder else file.stem
        result = ""
        for column, role in zip((first, second), roles, strict=True):
            value = r"[\W_]*".join(map(re.escape, (column.values[row] or "").split()))
            edge = "[^/]" if first.is_folder else r"[^\W_]"
            match = re.search(rf"(?<!{edge}){value}(?!{edge})", rest) or re.search(value, rest)
            start, end = match.span() if match else (0, 0)
            result += _wildcards(rest[:start]) + f"{{{role}}}"
            rest = rest[end:]
        result += _wildcards(rest)
        return re.sub(r"^(\*/)+", "", result) + "*" if first.is_folder else result

    return StapesError(
        f"In {file.name}, the label could be {first.values[row]!r} or {second.values[row]!r}. "
        f"Say which with --pattern '{pattern(('label', 'speaker'))}' "
        f"or --pattern '{pattern(('speaker', 'label'))}'."
    )


def _wildcards(text: str) -> str:
    return re.sub(r"[^/]+" if "/" in text else r"[^\s_.-]+", "*", text)
