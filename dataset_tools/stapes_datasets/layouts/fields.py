"""File names cut into fields and lined up as columns."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Literal

from stapes_datasets.layouts.vocabulary import (
    CONDITIONS,
    COUNTER_TAGS,
    GIVEN_NAMES,
    LABELS,
    ORIGINALS,
    SPEAKER_TAGS,
    UNITS,
    WEAK_SPEAKER_TAGS,
)
from stapes_datasets.text import name_key, some_of

Kind = Literal["word", "letter", "number", "code", "measure", "speaker tag", "counter tag"]

_DATE = r"(?:19|20)\d\d[-_.]?(?:0[1-9]|1[0-2])[-_.]?(?:0[1-9]|[12]\d|3[01])"
_LOCAL_DATE = r"[0-3]?\d[-.][0-3]?\d[-.]20\d\d"
_TIME = r"(?:[-_ T]| at )?[0-2]?\d[-_.:h]?[0-5]\d[-_.:m]?[0-5]\d"
_TIMESTAMP = re.compile(rf"(?<!\d)(?:{_DATE}|{_LOCAL_DATE})(?:{_TIME})?(?!\d)")
_SHORT_DATE = re.compile(r"[23]\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])")
_PART_OF_DATE = re.compile(r"[0-3]\d[-.][0-3]\d(?:[-.]\d\d)?|20\d\d[-._][01]\d")
_MEASURE = re.compile(rf"(?:snr ?)?-?(?:0|[1-9]\d*)(?:[.,]\d+)? ?(?:{'|'.join(sorted(UNITS))})")
_COPY_MARK = re.compile(r"(?:\s*\(\d+\)|[-_ ]+\(?copy\)?(?: \d+)?)+$", re.IGNORECASE)
_SEPARATORS = re.compile(r"[\s_\-.,+#()\[\]–—]+")
_UUID = re.compile(r"([0-9a-f]{8})(?:-[0-9a-f]{4}){3}-([0-9a-f]{12})", re.IGNORECASE)
_HASH = re.compile(r"(?=.*\d)[0-9a-f]{8,}", re.IGNORECASE)
_TAGGED = re.compile(r"(\D+?)[\s_-]?(\d+)")


@lru_cache(maxsize=1 << 16)
def kind_of(value: str) -> Kind:
    key = name_key(value)
    if any(date.fullmatch(value) for date in (_TIMESTAMP, _SHORT_DATE, _PART_OF_DATE)):
        return "counter tag"
    if _MEASURE.fullmatch(key):
        return "measure"
    if key.isdecimal():
        return "number"
    if tagged := _TAGGED.fullmatch(key):
        if tagged[1] in SPEAKER_TAGS:
            return "speaker tag"
        if tagged[1] in COUNTER_TAGS:
            return "counter tag"
        if len(tagged[1]) == 1 and tagged[1].isascii():
            return "number"
    if any(character.isdecimal() for character in key):
        return "code"
    return "letter" if len(key) == 1 and key.isascii() else "word"


@dataclass(eq=False)
class Column:
    """One folder level or one field of the names, with a value for each file that has it."""

    place: str
    values: Sequence[str | None]
    is_folder: bool = False
    prefix: str = ""
    """What every name has right before this number, as in `id001`."""
    within_folder: bool = False
    """Whether it is a later field of the folders' names, as `2` is in `alice_2/`."""

    @property
    def in_folders(self) -> bool:
        return self.is_folder or self.within_folder

    @cached_property
    def keys(self) -> list[str | None]:
        return [value and name_key(value) for value in self.values]

    @cached_property
    def distinct(self) -> set[str]:
        return {key for key in self.keys if key}

    @cached_property
    def kind(self) -> Kind:
        kinds = Counter(kind_of(value) for value in self.values if value)
        return kinds.most_common(1)[0][0]

    @property
    def coverage(self) -> float:
        return sum(map(bool, self.values)) / len(self.values)

    @property
    def description(self) -> str:
        return f"{self.place} ({some_of((self.prefix + v for v in self.values if v), 3)})"

    def share_in(self, *vocabularies: frozenset[str]) -> float:
        """The share of its distinct values that have a word from one of these."""
        known = frozenset().union(*vocabularies)
        return sum(not known.isdisjoint(key.split()) for key in self.distinct) / len(self.distinct)

    @cached_property
    def numbers(self) -> list[int]:
        """Its distinct values as numbers, with A as 1."""
        if self.kind == "letter":
            return sorted(ord(key) - ord("a") + 1 for key in self.distinct if len(key) == 1)
        found = (re.search(r"\d+", key) for key in self.distinct)
        return sorted({int(match[0][:30]) for match in found if match})

    @property
    def counts_up(self) -> bool:
        """Whether it could be a take number or a running counter, a few files deleted."""
        if self.kind == "counter tag":
            return True
        return self.kind in ("number", "letter") and self.numbers[-1] <= 3 * len(self.numbers)

    @property
    def is_incidental(self) -> bool:
        """Whether it names sessions, takes or conditions."""
        if self.kind == "speaker tag":
            return False
        return (
            self.kind in ("counter tag", "measure")
            or self.names_versions
            or self.share_in(CONDITIONS, COUNTER_TAGS) > 0.5
        )

    @property
    def names_versions(self) -> bool:
        """As `orig` and `pitchshift` do."""
        return not self.distinct.isdisjoint(ORIGINALS)

    @cached_property
    def label_evidence(self) -> int:
        """Above zero if its values look like labels, and below if they look like speakers."""
        if self.kind == "speaker tag" or self.share_in(SPEAKER_TAGS - WEAK_SPEAKER_TAGS) > 0.5:
            return -2
        if self.kind == "number":  # digits to be recognised have a 0; people are 01, 02 or m1, f1
            plain = all(value.isdecimal() and value[0] != "0" for value in self._nonzero_values())
            return -1 if not plain else int(self.numbers[0] == 0)
        lead = self.share_in(LABELS) - self.share_in(GIVEN_NAMES)
        return 2 if lead > 0.25 else -2 if lead < -0.25 else 0

    def _nonzero_values(self) -> set[str]:
        return {value for value in self.values if value and value != "0"}

    def spread_over(self, other: "Column") -> float:
        """The share of files whose value here occurs with more than one value of `other`."""
        partners = defaultdict(set)
        for key, partner in zip(self.keys, other.keys, strict=True):
            if key and partner:
                partners[key].add(partner)
        present = [key for key in self.keys if key and key in partners]
        return sum(len(partners[key]) > 1 for key in present) / max(len(present), 1)

    def determines(self, other: "Column") -> bool:
        return self.spread_over(other) < 0.05


def tokens(stem: str) -> list[str]:
    """The finest fields of a name: `alice01` has two, but `spk_03` and `m01` are one each."""
    result: list[str] = []
    for piece in _separated(stem):
        whole = _HASH.fullmatch(piece) or kind_of(piece) == "measure"
        parts = [piece] if whole else re.findall(r"\d+|\D+", piece)
        for index, part in enumerate(parts):
            tag = name_key(result[-1]) if result and part.isdecimal() else ""
            glued_letter = index > 0 and len(tag) == 1 and tag.isascii()
            if glued_letter or (len(tag) > 1 and (tag in SPEAKER_TAGS or tag in COUNTER_TAGS)):
                result[-1] += part
            else:
                result.append(part)
    return result


def name_columns(stems: Sequence[str], of: str = "the file names") -> list[Column]:
    """The fields of the names, cut in whichever way suits most of them."""
    stems = [_TIMESTAMP.sub("", _COPY_MARK.sub("", _UUID.sub(r"\1\2", stem))) for stem in stems]
    cutters: list[Callable[[str], list[str]]] = [tokens, _separated]
    cutters += [_cutter(mark) for mark in "_-." if all(mark in stem for stem in stems)]
    rows: list[list[str]] = []
    to_beat = -1.0
    for cutter in cutters:
        cut = [cutter(stem) for stem in stems]
        width, agreeing = Counter(map(len, cut)).most_common(1)[0]
        if agreeing > to_beat and (width > 1 or not rows):
            # A coarser cut may join a speaker to a take, so a few odd names don't justify it.
            rows, to_beat = cut, agreeing + 0.15 * len(stems)
        if to_beat >= len(stems):
            break
    columns = [
        Column(f"field {index + 1} of {of}", values)
        for index, values in enumerate(zip(*_aligned(rows), strict=True))
    ]
    for before, column in pairwise(columns):
        word, number = before.values[0], column.values[0]
        if word and number and len(before.distinct) == 1 and word + number in stems[0]:
            column.prefix = word
    return columns


def folder_fields(folders: Column, names: Sequence[str]) -> list[Column]:
    """The fields of a folder level, as in `alice_day1`. `names` are its values, or part of each."""
    if any(len(_separated(name)) == 1 and len(tokens(name)) > 2 for name in set(names)):
        return [folders]  # a code such as `a3f9k`
    if folders.kind in ("counter tag", "measure"):
        return [folders]
    fields = name_columns(names, folders.place)
    varying = [field for field in fields if len(field.distinct) > 1]
    if not varying or varying[0].coverage < 0.9 * folders.coverage:
        return [folders]
    if len(varying) == 1 and len(varying[0].distinct) == len(folders.distinct):
        return [folders]
    for field in varying:
        field.within_folder = True
    next((field for field in varying if not field.is_incidental), varying[0]).is_folder = True
    return varying


def _separated(stem: str) -> list[str]:
    return [piece for piece in _SEPARATORS.split(stem) if piece]


def _cutter(mark: str) -> Callable[[str], list[str]]:
    return lambda stem: [piece.strip() for piece in stem.split(mark) if piece.strip()]


def _shape(row: list[str]) -> str:
    return re.sub("w+", "w", "".join("w" if kind_of(value) == "word" else "n" for value in row))


def _aligned(rows: list[list[str]]) -> list[Sequence[str | None]]:
    """Rows of one width. In a longer name (`mary_ann_1`), one field takes several tokens."""
    # Names of one shape differ only in their count of words.
    shapes = [_shape(row) for row in rows]
    if not any(shapes):
        return []
    usual = Counter(filter(None, shapes)).most_common(1)[0][0]
    widths = Counter(len(row) for row, shape in zip(rows, shapes, strict=True) if shape == usual)
    width = min([w for w, count in widths.items() if count >= max(2, 0.04 * len(rows))] or widths)
    short = Counter(tuple(row) for row in rows if len(row) < width)
    regular = [row for row in rows if len(row) == width]
    seen = [{name_key(row[index]) for row in regular} for index in range(width)]
    kinds = [{kind_of(row[index]) for row in regular} for index in range(width)]

    def familiarity(row: list[str]) -> int:
        return sum(
            (kind_of(value) in kinds[index])
            + (name_key(value) in seen[index]) * (4 if kind_of(value) == "word" else 1)
            for index, value in enumerate(row)
        )

    def fitted(row: list[str]) -> Sequence[str | None]:
        extra = len(row) - width
        if extra < 0:  # a first take with no number, or a stray
            unnumbered = short[tuple(row)] > 1 and usual.startswith(_shape(row))
            return [*row, *[None] * -extra] if unnumbered else [None] * width
        if not extra:
            return row
        options = (
            [*row[:at], " ".join(row[at : at + extra + 1]), *row[at + extra + 1 :]]
            for at in range(width)
        )
        return max(options, key=familiarity)

    return [fitted(row) for row in rows]
