"""Labels, speakers and a user's split from the folders and file names alone."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from stapes_core.errors import StapesError
from stapes_datasets.files import File
from stapes_datasets.inspection import Skipped
from stapes_datasets.layouts.advice import clearest_row, pattern_option
from stapes_datasets.layouts.fields import Column, folder_fields, name_columns
from stapes_datasets.layouts.glued import unglued
from stapes_datasets.layouts.listing import Entry, Listing, Speakers
from stapes_datasets.layouts.placing import STRAYS, Placed, lift_second_sets, place, usual_depth
from stapes_datasets.layouts.speakers import Reading, assign_speakers, fields_beside_labels
from stapes_datasets.layouts.vocabulary import GIVEN_NAMES, LABELS, SPEAKER_TAGS, part_named
from stapes_datasets.text import name_key, some_of

_SPOKEN_100_FOLDER = re.compile(r"(\w+) numbers")
_SPOKEN_100_LANGUAGES = {"english", "german", "french", "mandarin"}


def read_names(files: Sequence[File], root_name: str, known_labels: Sequence[str]) -> Listing:
    if listing := _read_spoken_100(files, root_name):
        return listing
    placed = place(files)
    second_sets = lift_second_sets(placed)
    prefix, depth = _wrappers([item for item in placed if item.part != "test"] or placed)
    inside = [item for item in placed if _keys(item.folders[: len(prefix)]) == _keys(prefix)]
    levels = [_folder_column(inside, level) for level in range(len(prefix), depth)]
    fields = name_columns(unglued([item.stem for item in inside]))
    known = frozenset(map(name_key, known_labels))
    only_label = prefix[-1] if prefix else root_name
    labels = _choose_labels(levels, fields, known, only_label, inside)

    kept = [index for index, label in enumerate(labels.values) if label]
    entries = [Entry(inside[i].file, labels.values[i] or "", part=inside[i].part) for i in kept]

    def narrowed(column: Column) -> Column:
        return replace(column, values=[column.values[index] for index in kept])

    def others(columns: list[Column]) -> list[Column]:
        rest = (
            narrowed(column)
            for column in columns
            if not column.determines(labels) or len(column.distinct) > len(labels.distinct)
        )
        return [column for column in rest if column.distinct]

    items = [inside[index] for index in kept]
    if labels.is_folder:
        fields = fields_beside_labels([item.stem for item in items], entries)
    reading = assign_speakers(
        entries, others(levels), fields if labels.is_folder else others(fields)
    )
    settled = bool(labels.distinct & known) or len(labels.distinct) < 2
    caveats = [] if settled else _label_doubts(narrowed(labels), reading, items)
    if reading.is_guess:
        reading.speakers.doubt = reading.doubt(_speaker_remedy(narrowed(labels), reading, items))
    if second_sets:
        caveats.append(
            f"The folders in {some_of(second_sets)} are named like those outside, and were added "
            "to them. Move out what should not be used."
        )
    labelled = {entry.file for entry in entries}
    reason = "outside the label folders" if labels.is_folder else "not named like the other files"
    skipped = [Skipped(path=file.name, reason=reason) for file in files if file not in labelled]
    layout = "a folder for each label" if labels.is_folder else f"labels in {labels.place}"
    return Listing(layout, entries, reading.speakers, skipped, caveats)


def _speaker_remedy(labels: Column, reading: Reading, placed: list[Placed]) -> str:
    assert reading.column
    confirm = pattern_option(placed, label=labels, speaker=reading.column)
    if reading.rival:
        other = pattern_option(placed, label=labels, speaker=reading.rival)
        return f"Say so with {other}, or confirm the guess with {confirm}."
    return (
        f"Say so with {pattern_option(placed, label=labels)}, or confirm the guess with {confirm}."
    )


def _label_doubts(labels: Column, reading: Reading, placed: list[Placed]) -> list[str]:
    """Caveats for labels that could be read in another way."""
    guess = f"Labels were guessed from {labels.description}."
    speakers = reading.column if reading.speakers.kind == "speakers" else None
    if labels.is_folder and (not speakers or reading.is_guess):  # as in `alice_yes/1.wav`
        fields = folder_fields(labels, [value or "" for value in labels.values])
        if len(fields) == 2 and not any(field.determines(labels) for field in fields):
            person, word = sorted(fields, key=lambda field: field.label_evidence)
            if person.label_evidence <= -2 or (person.label_evidence <= 0 < word.label_evidence):
                option = pattern_option(placed, label=word, speaker=person)
                return [f"{guess} If they name the speakers too, give {option}."]
    if parts := [name for name in labels.distinct if part_named(name) in ("validation", "test")]:
        return [
            f"{guess} If {some_of(parts)} is a part of your split, give it a folder for each label."
        ]
    if not speakers or labels.label_evidence >= 2:
        return []
    swapped = pattern_option(placed, label=speakers, speaker=labels)
    # A given name is a common wake word, so it doesn't prove that the labels come second.
    names_first = speakers.share_in(GIVEN_NAMES) > 0 and swapped.find("{l") < swapped.find("{s")
    if reading.is_guess or (names_first and labels.label_evidence <= 0):
        return [f"{guess} If these are the speakers, give {swapped}."]
    return []


def _wrappers(placed: list[Placed]) -> tuple[list[str], int]:
    """The folders that hold everything but a few strays, and how deep most files lie."""
    depth = usual_depth(placed)
    regular = [item.folders for item in placed if len(item.folders) >= depth]
    for level in range(depth):
        beside = Counter(name_key(i.folders[level]) for i in placed if len(i.folders) > level)
        beside.pop(name_key(regular[0][level]))
        if len({name_key(folders[level]) for folders in regular}) > 1 or beside.total() > STRAYS:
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
            entries.append(Entry(file, str(int(file.stem)), speaker, language=match[1]))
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
    speakers = Speakers("speakers", "Read from the folders within each language.")
    return Listing("SpokeN-100: a folder for each language and speaker", entries, speakers, skipped)


def _choose_labels(
    levels: list[Column],
    fields: list[Column],
    known: frozenset[str],
    only_label: str,
    placed: list[Placed],
) -> Column:
    whole = [Column("the folder names", [only_label] * len(placed), is_folder=True)]
    constant = [field for field in fields if len(field.distinct) == 1]
    if any(len(level.distinct & known) > 1 for level in levels):
        constant = []  # the `NO` in each of `yes/1_NO_2.wav` and `no/1_NO_2.wav` is no label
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
        if not in_names:
            return folders
        labels = _choose_among(in_names, placed)
        if labels.label_evidence <= 0 and folders.share_in(GIVEN_NAMES) >= 0.5:
            raise _ambiguous([folders, labels], placed)  # `max/tendai_1` or `alice/lumos_1`
        return labels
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
    if not columns[0].is_folder and (phrase := _label_words(columns, placed)):
        return phrase
    best, second = sorted(columns, key=lambda column: -column.label_evidence)[:2]
    if best.kind == "number" and second.kind == "word" and second.label_evidence == 0:
        # People are numbered from 0 too. All ten digits, or FSDD's order, make it a fair guess.
        leads = best is columns[0] and not best.is_folder
        decided = best.label_evidence > 0 and (leads or best.numbers[:10] == list(range(10)))
    else:
        decided = best.label_evidence > second.label_evidence and (
            best.label_evidence > 0 or second.label_evidence <= -2 or best.kind == "word"
        )
    if decided:
        return best
    first = columns[0]
    if all(c.determines(first) and len(c.distinct) > len(first.distinct) for c in columns[1:]):
        # Only what the inner name adds counts: `fan/fan_on` is a label, `yes/tendai_yes` is not.
        pairs = zip(first.keys, columns[-1].keys, strict=True)
        added = [inner and _without_words(inner, outer or "") for outer, inner in pairs]
        return columns[-1] if Column("", added).label_evidence > 0 else first
    raise _ambiguous([column for column in columns if column in (best, second)], placed)


def _without_words(name: str, words: str) -> str:
    return " ".join(word for word in name.split() if word not in words.split()) or name


def _label_words(fields: list[Column], placed: list[Placed]) -> Column | None:
    """The labels, where several fields hold words: a phrase, or a word beside a surname."""
    people = [field for field in fields if field.label_evidence <= -2]
    words = [field for field in fields if field.kind == "word" and field.label_evidence >= 0]
    if len(words) < 2:
        return None
    if not people and not all(word.label_evidence > 0 for word in words):
        if len(words) > 2:
            raise _ambiguous(words, placed)
        return None
    surnames = [w for w in words if any(w.determines(p) or p.determines(w) for p in people)]
    words = [w for w in words if w.label_evidence > 0 or w not in surnames] or words
    runs = [list(run) for is_word, run in groupby(fields, words.__contains__) if is_word]
    familiar = [run for run in runs if any(word.label_evidence > 0 for word in run)]
    run, *rivals = familiar or runs
    phrase = _joined(run)
    if rivals:
        raise _which_label([phrase, _joined(rivals[0])], people, placed)
    every_pairing = len(phrase.distinct) == math.prod(len(word.distinct) for word in run)
    if len(run) > 1 and every_pairing and not all(word.label_evidence > 0 for word in run):
        likeliest = max(run, key=lambda word: word.label_evidence)  # `yes_pixel` or `fan_faster`
        raise _which_label([likeliest, phrase], people, placed)
    return phrase


def _joined(words: list[Column]) -> Column:
    if len(words) == 1:
        return words[0]
    rows = zip(*(word.values for word in words), strict=True)
    return Column("the words of the file names", [" ".join(filter(None, r)) or None for r in rows])


def _ambiguous(columns: list[Column], placed: list[Placed]) -> StapesError:
    """Either end could be the label, and the other then the speaker."""
    return _which_label([columns[0], columns[-1]], [], placed)


def _which_label(pair: list[Column], people: list[Column], placed: list[Placed]) -> StapesError:
    row = clearest_row(placed, pair)
    first, second = (
        pattern_option(placed, label=label, speaker=people[0] if people else other)
        for label, other in (pair, pair[::-1])
    )
    return StapesError(
        f"In {placed[row].file.name}, the label could be {pair[0].values[row]!r} or "
        f"{pair[1].values[row]!r}. Say which with {first} or {second}."
    )
