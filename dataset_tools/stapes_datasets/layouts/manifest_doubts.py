"""What a manifest's headings can't settle, and its values or the folders must."""

import re
from collections import Counter
from collections.abc import Sequence

from stapes_core.errors import StapesError
from stapes_datasets.files import File
from stapes_datasets.inspection import PartName
from stapes_datasets.layouts.fields import Column
from stapes_datasets.layouts.listing import Entry
from stapes_datasets.layouts.table import Manifest, plain_heading
from stapes_datasets.layouts.vocabulary import part_named
from stapes_datasets.text import name_key, some_of

_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False, "": False}
_FOLD = re.compile(r"(?i)(fold)?\W?\d+")
_TIME = re.compile(r"[\d.,:]+\s*m?s?")


def parts_of_rows(manifest: Manifest) -> list[PartName | None]:
    """From the split column, any other column of parts, or flags such as `is_test`."""
    if any(cells := manifest.cells("split")):
        for (line, _), cell in zip(manifest.rows, cells, strict=True):
            if cell and not part_named(cell) and not _FOLD.fullmatch(cell):
                raise StapesError(
                    f"On line {line} of {manifest.file.name}, {cell!r} is not train, val or test."
                )
        if any(parts := list(map(part_named, cells))):
            return parts
        numbers = set(filter(str.isdecimal, cells))
        if 2 <= len(numbers) <= 3 and plain_heading(manifest.heading("split")) != "fold":
            raise StapesError(
                f"In {manifest.file.name}, the column {manifest.heading('split')!r} holds "
                f"{some_of(numbers)}, which doesn't say which part is which. Write train, val or "
                "test, or name the column 'fold' to have it ignored."
            )
    flagged: list[PartName | None] = [None] * len(manifest.rows)
    for index, heading in enumerate(manifest.headings):
        cells = manifest.cells_at(index)
        if index != manifest.columns["label"] and names_parts(cells):
            return list(map(part_named, cells))
        part = part_named(plain_heading(heading).removeprefix("is"))
        if part and all(cell.lower() in _FLAGS for cell in cells):
            for row, cell in enumerate(cells):
                flagged[row] = part if _FLAGS[cell.lower()] else flagged[row]
    if set(flagged) == {"train", None}:  # `is_train` alone
        return [part or "test" for part in flagged]
    return flagged


def names_parts(cells: Sequence[str]) -> bool:
    parts = set(map(part_named, set(cells) - {""}))
    return len(parts) > 1 and None not in parts


def refuse_segments(manifest: Manifest) -> None:
    """Beside a source's id, as in UrbanSound8K, times say where a clip was cut from."""
    times = [[cell for cell in manifest.cells(role) if cell] for role in ("start", "end")]
    if not all(cells and all(map(_TIME.fullmatch, cells)) for cells in times):
        return
    paths = list(filter(None, manifest.cells("path")))
    if len(set(paths)) < len(paths) or "recording" not in manifest.columns:
        raise StapesError(
            f"{manifest.file.name} marks stretches of its files with {manifest.heading('start')!r} "
            f"and {manifest.heading('end')!r}, but each file must be one clip. Cut the files up, "
            "or remove these columns if that is done."
        )


def refuse_if_folders_disagree(name: str, entries: Sequence[Entry], clips: Sequence[File]) -> None:
    """For a table that was only found in the folder: it may be a model's results, or outdated."""
    folders = {name_key(folder) for file in clips for folder in file.folders}
    comparable = [entry for entry in entries if name_key(entry.label) in folders]
    wrong = [e for e in comparable if name_key(e.label) not in map(name_key, e.file.folders)]
    # Numbered folders may as well be speakers or folds, unless most agree.
    by_chance = 2 * len(wrong) > len(comparable) and all(e.label.isdecimal() for e in wrong)
    if wrong and not by_chance:
        raise StapesError(
            f"{name} disagrees with the label folders on {len(wrong)} of its clips: it has "
            f"{wrong[0].file.name} as {wrong[0].label!r}. To use it, give it as the data. To use "
            "the folders, move it away or give a pattern, such as --pattern '{label}/{speaker}_*'."
        )


def label_doubts(manifest: Manifest) -> list[str]:
    """Of `word` and `category`, either could be meant."""
    chosen = manifest.heading("label")
    if plain_heading(chosen) == "label":
        return []
    labels = Column(chosen, manifest.cells("label"))
    for index in manifest.alternatives("label"):
        other = Column(manifest.headings[index].strip(), manifest.cells_at(index))
        repeated = max(Counter(other.keys).values(), default=0) > 1
        if repeated and not (other.determines(labels) and labels.determines(other)):
            return [
                f"Labels were read from the column {chosen!r}. "
                f"If they are in {other.place!r}, name that column 'label'."
            ]
    return []
