"""Lists of words to be said, or that a recording holds."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from stapes_core.errors import StapesError
from stapes_datasets.files import File, is_file
from stapes_datasets.text import printable

MAX_WORDS = 100_000
MAX_WORD_CHARACTERS = 500
MAX_LIST_BYTES = 20 * 10**6
WordList = Path | str | Iterable[str]
_RANGE = re.compile(r"(\d{1,9})(?:-|\.\.)(\d{1,9})")
_FILE_LIKE = re.compile(r"[^,]*\.(?:txt|csv|tsv|lst|list)|[.~]{0,2}/.*", re.IGNORECASE)


@dataclass(frozen=True)
class Word:
    label: str
    text: str
    """What is said."""


def read_words(given: WordList) -> list[Word]:
    """From a file with a word on each line, from `yes,no` or `0-99`, or from the lines themselves.

    A line may be a label, a tab and what is said.
    """
    if isinstance(given, str) and (is_file(Path(given)) or _FILE_LIKE.fullmatch(given)):
        given = Path(given)
    if isinstance(given, Path):
        if given.is_file() and given.stat().st_size > MAX_LIST_BYTES:
            raise StapesError(f"{given} is too large for a list of words.")
        lines = File(str(given), str(given)).read_text().strip().split("\n")
        if len(lines) == 1 and "\t" not in lines[0]:
            lines = _items(lines[0])
    else:
        lines = _items(given) if isinstance(given, str) else list(map(str, given))
    words = [_word(line, number) for number, line in enumerate(lines, start=1) if line.strip()]
    if not 1 <= len(words) <= MAX_WORDS:
        raise StapesError(f"The list has {len(words):,} words, and must have 1 to {MAX_WORDS:,}.")
    return words


def _items(text: str) -> list[str]:
    items: list[str] = []
    for item in text.split(","):
        if ends := _RANGE.fullmatch(item.strip()):
            first, last = int(ends[1]), int(ends[2])
            if abs(last - first) + len(items) >= MAX_WORDS:
                raise StapesError(f"A list may have at most {MAX_WORDS:,} words.")
            step = 1 if first <= last else -1
            items += map(str, range(first, last + step, step))
        else:
            items.append(item)
    return items


def _word(line: str, number: int) -> Word:
    cells = [cell.strip() for cell in printable(line).strip().split("\t") if cell.strip()]
    if len(cells) > 2:
        raise StapesError(f"Line {number} of the list has more than a label and what is said.")
    if max(map(len, cells)) > MAX_WORD_CHARACTERS:
        raise StapesError(f"Line {number} of the list has over {MAX_WORD_CHARACTERS} characters.")
    return Word(cells[0], cells[-1])
