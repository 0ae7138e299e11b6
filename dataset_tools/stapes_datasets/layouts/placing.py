"""Takes out of each path what tells neither label nor speaker: a user's split, a second copy."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from stapes_datasets.files import File
from stapes_datasets.inspection import PartName
from stapes_datasets.layouts.vocabulary import part_named
from stapes_datasets.text import name_key

STRAYS = 3
_SPLIT_SHARE = 0.8  # of the files, for their names to be a whole split
_WORD = re.compile(r"[^\W\d_]+")


@dataclass
class Placed:
    """A file with its folders and stem, less whatever names its part of the split."""

    file: File
    folders: list[str]
    stem: str
    part: PartName | None = None


def place(files: Iterable[File]) -> list[Placed]:
    """Finds a split in the folders or else in the names. One label named `test` is not one."""
    placed = [Placed(file, file.folders, file.stem) for file in files]
    for level in range(max(len(item.folders) for item in placed)):
        if _take_split_folders(placed, level):
            return placed
    cuts = [_cut_part(item.stem) for item in placed]
    if _is_whole_split([part for part, _ in cuts]):
        for item, cut in zip(placed, cuts, strict=True):
            item.part, item.stem = cut
    return placed


def usual_depth(placed: Iterable[Placed]) -> int:
    depths = Counter(len(item.folders) for item in placed)
    return max(depths, key=lambda depth: (depths[depth], depth))


def lift_second_sets(placed: Sequence[Placed]) -> list[str]:
    """Reads `old/yes/` beside `yes/` as `yes/`. Returns the folders that were passed over."""
    lifted = []
    for level in range(max(len(item.folders) for item in placed) - 1):
        within = defaultdict(list)
        for item in placed:
            if len(item.folders) > level:
                within[tuple(map(name_key, item.folders[: level + 1]))].append(item)
        depths = {folder: usual_depth(items) for folder, items in within.items()}
        for folder, items in within.items():
            mirrored = [
                item
                for item in items
                if len(item.folders) > level + 1
                and depths.get((*folder[:-1], name_key(item.folders[level + 1])))
                == len(item.folders) - 1
            ]
            if len(mirrored) > len(items) / 2:
                lifted.append("/".join(items[0].folders[: level + 1]) + "/")
                for item in items:
                    del item.folders[level]
    return lifted


def _take_split_folders(placed: list[Placed], level: int) -> bool:
    names = [item.folders[level] if level < len(item.folders) else "" for item in placed]
    parts = {name: part_named(name) for name in set(names)}
    # `kws_train` and `1_train` are parts, but `train_horn` and `test_tone` are labels.
    cuts = {name: _cut_part(name) for name, part in parts.items() if not part}
    remainders = {tuple(_WORD.findall(name_key(rest))) for part, rest in cuts.values() if part}
    if len(remainders) == 1:
        parts |= {name: part for name, (part, _) in cuts.items()}
    found = [parts[name] for name in names]
    inside = [item for item, part in zip(placed, found, strict=True) if part]
    if not inside:
        return False
    if not _is_whole_split(found):  # `test/yes/` or `yes/test/` lies one deeper than `yes/`
        parents = {tuple(item.folders[:level]) for item in inside}
        beside = [
            item
            for item, part in zip(placed, found, strict=True)
            if not part and tuple(item.folders[:level]) in parents
        ]
        if len(beside) <= STRAYS or usual_depth(inside) != usual_depth(beside) + 1:
            return False
    for item in inside:
        item.part = parts[item.folders.pop(level)]
    return True


def _is_whole_split(parts: list[PartName | None]) -> bool:
    named = list(filter(None, parts))
    return len(named) >= _SPLIT_SHARE * len(parts) and len(set(named)) > 1


def _cut_part(name: str) -> tuple[PartName | None, str]:
    """The part that a word of the name stands for, and the name without that word."""
    for word in _WORD.finditer(name):
        if part := part_named(word[0]):
            return part, f"{name[: word.start()]}_{name[word.end() :]}"
    return None, name
