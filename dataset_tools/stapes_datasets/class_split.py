"""Deals whole classes, and by default whole speakers too, to the parts of a few-shot set."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from stapes_core.dataset import GroupKind, Protocol
from stapes_core.errors import StapesError
from stapes_datasets.inspection import PART_NAMES, PartName
from stapes_datasets.scan import Clip
from stapes_datasets.split import Split, shuffled
from stapes_datasets.text import name_key, some_of

LEAST_CLASSES = 2
LEAST_GROUPS = 2
"""In each part: one for the support set and one for the queries."""
MOST_VALIDATION_CLASSES, MOST_TEST_CLASSES = 12, 20
_PUBLISHED_COUNTS = {50: (6, 12), 35: (6, 9)}  # for ESC-50 and Speech Commands


def class_counts(classes: int) -> dict[PartName, int]:
    validation, test = _PUBLISHED_COUNTS.get(classes) or (
        min(max(round(0.2 * classes), LEAST_CLASSES), MOST_VALIDATION_CLASSES),
        min(max(round(0.3 * classes), LEAST_CLASSES), MOST_TEST_CLASSES),
    )
    return {"train": classes - validation - test, "validation": validation, "test": test}


def split_classes(clips: Sequence[Clip], kind: GroupKind, seed: int, protocol: Protocol) -> Split:
    """Both protocols give a part the same classes. Raises `StapesError` if there is no split."""
    own = _as_given(clips, lambda clip: clip.label)
    place = own or _deal_classes({clip.label for clip in clips}, seed)
    counts = Counter(place.values())
    reason = "{} classes train, {} validate and {} test.".format(*map(counts.get, PART_NAMES))
    caveats, kept = [], list(clips)
    if protocol == "paper" or kind == "clip":
        cause = "No speaker could be told" if kind == "clip" else "This is the paper's protocol"
        caveats.append(
            f"{cause}, so the parts, and a query and its support set, may share speakers or "
            "recordings: accuracy on new voices is likely to be lower."
        )
        kind = "clip"
    else:
        home = _as_given(clips, _group_of) or _deal_groups(clips, place, seed)
        kept = [clip for clip in clips if home[_group_of(clip)] == place[clip.label]]
        reason += f" No {kind} is in two parts, which leaves {len(clips) - len(kept)} clips unused."
    parts = {name: [clip for clip in kept if place[clip.label] == name] for name in PART_NAMES}
    for name, part in parts.items():
        labels = {clip.label for clip in part}
        if kind != "clip" and (
            len(labels) < LEAST_CLASSES or len(set(map(_group_of, part))) < LEAST_GROUPS
        ):
            raise StapesError(
                f"Too few {kind}s: training, validation and test each need {LEAST_GROUPS} of "
                f"their own, and {LEAST_CLASSES} classes, which the {name} part can't have. "
                f"--protocol paper lets them share {kind}s."
            )
        if lost := {label for label in place if place[label] == name} - labels:
            caveats.append(f"The {name} part's {kind}s have no clips of {some_of(lost)}.")
    return Split(parts, kind, reason, own=bool(own), caveats=caveats)


def _group_of(clip: Clip) -> str:
    return clip.speaker or ""


def _as_given(clips: Sequence[Clip], name_of: Callable[[Clip], str]) -> dict[str, PartName] | None:
    """Each name's part, if the set came in three parts that have none in common."""
    pairs: set[tuple[str, PartName]] = {(name_of(clip), clip.part or "train") for clip in clips}
    place = dict(pairs)
    counts = Counter(place.values())
    whole = len(place) == len(pairs) and all(counts[name] >= LEAST_CLASSES for name in PART_NAMES)
    return place if whole else None


def _in_random_order(names: Iterable[str], seed: int) -> list[str]:
    by_key = {name_key(name).encode(): name for name in names}
    return [by_key[key] for key in shuffled(by_key, seed)]


def label_shortage(labels: set[str]) -> str | None:
    if len(labels) >= (least := LEAST_CLASSES * len(PART_NAMES)):
        return None
    return (
        f"Too few labels: few-shot learning needs {least}, so that training, validation and "
        f"test each have their own, but this set has {len(labels)}."
    )


def _deal_classes(labels: set[str], seed: int) -> dict[str, PartName]:
    if problem := label_shortage(labels):
        raise StapesError(problem)
    names = [name for name, count in class_counts(len(labels)).items() for _ in range(count)]
    return dict(zip(_in_random_order(labels, seed), names, strict=True))


def _deal_groups(
    clips: Sequence[Clip], place: dict[str, PartName], seed: int
) -> dict[str, PartName]:
    """Of the groups with clips for several parts, a quarter test and a sixth validate."""
    offers: dict[str, Counter[PartName]] = defaultdict(Counter)
    for clip in clips:
        offers[_group_of(clip)][place[clip.label]] += 1
    shared = sum(len(parts) > 1 for parts in offers.values())
    short: dict[PartName, int] = {
        "test": max(round(shared / 4), LEAST_GROUPS),
        "validation": max(round(shared / 6), LEAST_GROUPS),
    }
    home: dict[str, PartName] = {}
    for group in _in_random_order(offers, seed):
        parts = offers[group]
        wanting = [name for name in short if short[name] and name in parts]
        if wanting and len(parts) > 1:
            home[group] = wanting[0]
            short[wanting[0]] -= 1
        else:
            home[group] = next(name for name in PART_NAMES if name in parts)
    return home
