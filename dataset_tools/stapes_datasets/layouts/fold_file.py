"""SpokeN-100's `cross_validation_splits.csv`, whose cells are lists as numpy prints them."""

import csv
import io
import re
from collections.abc import Container, Iterable, Sequence

from stapes_core.errors import StapesError
from stapes_datasets.files import File
from stapes_datasets.inspection import Fold
from stapes_datasets.layouts.table import find_table, plain_heading
from stapes_datasets.text import name_key, natural_order, some_of

FOLD_FILE_NAME = "cross_validation_splits.csv"
_NAME = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s,;\[\]]+)""")


def read_folds(file: File, speakers: Iterable[str]) -> list[Fold]:
    """With the set's spellings. Absent speakers are dropped, and so are folds left empty."""
    table = find_table(file, lambda row: {"train", "test"} <= set(map(plain_heading, row)))
    if not table:
        raise StapesError(f"{file.name} has no header row such as split_id,train,test.")
    header, rows = table
    spellings = {name_key(speaker): speaker for speaker in speakers}
    folds, lines_testing = [], dict[frozenset[str], int]()
    for number, (line, row) in enumerate(rows, start=1):
        where = f"On line {line} of {file.name}"
        cells = dict(zip(map(plain_heading, header), row, strict=False))
        train, test = (_names(cells.get(part, ""), spellings) for part in ("train", "test"))
        if not train or not test or any(map(str.strip, row[len(header) :])):
            raise StapesError(f"{where}, there must be one list each for train and test.")
        if both := train & test:
            names = some_of(spellings.get(key, key) for key in both)
            raise StapesError(f"{where}, both train and test have {names}.")
        if (earlier := lines_testing.setdefault(frozenset(test), line)) != line:
            raise StapesError(f"{where}, the test speakers are those of line {earlier} again.")
        training, tested = (
            sorted((spellings[key] for key in keys if key in spellings), key=natural_order)
            for keys in (train, test)
        )
        if training and tested:
            folds.append(Fold(number=number, train=training, test=tested))
    return folds


def format_folds(folds: Sequence[Fold]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["split_id", "train", "test"])
    for fold in folds:
        lists = (f"[{' '.join(map(repr, names))}]" for names in (fold.train, fold.test))
        writer.writerow([fold.number, *lists])
    return text.getvalue()


def _names(cell: str, known: Container[str]) -> set[str]:
    """Spaces separate unquoted names only where nothing else does."""
    if (only := name_key(cell.strip("[] "))) in known:
        return {only}
    if re.search("[,;]", cell) and not re.search("""(?:^|[\\s,;[])['"]""", cell):
        return {name_key(name) for name in re.split(r"[,;\[\]]", cell) if name.strip()}
    return {name_key("".join(groups)) for groups in _NAME.findall(cell)}
