"""Gives each listed word its marks, joining those of a compound such as `vingt et un`."""

from collections.abc import Sequence

from stapes_core.errors import StapesError
from stapes_datasets.segmenting.marks import Mark, clock
from stapes_datasets.segmenting.spellings import letters, spellings
from stapes_datasets.words import Word

_SILENCES = {"sil", "sp"}  # as some aligners write them
_LONGEST_INNER_PAUSE_S = 1.0


def without_silences(marks: Sequence[Mark], words: Sequence[Word]) -> list[Mark]:
    silences = _SILENCES - {letters(word.text) for word in words}
    return [mark for mark in marks if mark.text not in silences]


def match_marks(marks: Sequence[Mark], words: Sequence[Word], language: str | None) -> list[Mark]:
    """One for each word. A mark without text stands for whichever word comes next."""
    matched: list[Mark] = []
    used = 0

    def mismatch(where: str) -> StapesError:
        return StapesError(
            f"The {len(marks)} marks don't match the {len(words)} words, so no clip was written. "
            f"{where}"
        )

    for number, word in enumerate(words, start=1):
        if used == len(marks):
            end = clock(marks[-1].end_s if marks else 0)
            raise mismatch(f"They end at {end}, before word {number}, {word.text!r}.")
        if not (count := _marks_spelling(word, marks, used, language)):
            raise mismatch(
                f"Word {number} is {word.text!r}, but at {clock(marks[used].start_s)} they have "
                f"{', '.join(repr(mark.text) for mark in marks[used : used + 3])}."
            )
        matched.append(Mark(marks[used].start_s, marks[used + count - 1].end_s, word.text))
        used += count
    if used < len(marks):
        raise mismatch(f"The words end before the mark at {clock(marks[used].start_s)}.")
    return matched


def _marks_spelling(word: Word, marks: Sequence[Mark], first: int, language: str | None) -> int:
    """How many marks from `first` on spell the word, if any do."""
    wanted = set(map(letters, spellings(word, language)))
    spelled = ""
    for index in range(first, len(marks)):
        mark = marks[index]
        if not mark.text:
            return int(index == first)
        if index > first and mark.start_s - marks[index - 1].end_s > _LONGEST_INNER_PAUSE_S:
            break
        spelled += letters(mark.text)
        if spelled in wanted:
            return index - first + 1
        if not any(text.startswith(spelled) for text in wanted):
            break
    return 0
