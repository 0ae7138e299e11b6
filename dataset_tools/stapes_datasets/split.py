"""Deals whole speakers to training, validation and test."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from stapes_core.dataset import GroupKind
from stapes_core.errors import StapesError
from stapes_datasets.inspection import PART_NAMES, Fold, Leak, PartName
from stapes_datasets.scan import Clip
from stapes_datasets.text import name_key, natural_order, some_of

GROUPS_FOR_A_TEST_PART = 12


@dataclass
class Split:
    parts: dict[PartName, list[Clip]]
    """No test part means that each speaker is to be held out in turn."""
    grouped_by: GroupKind
    reason: str
    own: bool = False
    leaks: list[Leak] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)


def has_own_split(clips: Sequence[Clip]) -> bool:
    return any(clip.part in ("validation", "test") for clip in clips)


def split_clips(clips: Sequence[Clip], kind: GroupKind, seed: int) -> Split:
    """Depends on the seed, the speakers' names and the audio, but not on paths or their order.

    Every label needs three clips. Clips with no speaker stay together.
    """
    if has_own_split(clips):
        split = _complete_own_split(clips, kind, seed)
    else:
        split = _make_split(clips, kind, seed)
    labels = {clip.label for clip in clips}
    for name, part in split.parts.items():
        if name != "train" and (missing := labels - {clip.label for clip in part}):
            split.caveats.append(f"The {name} part has no clips of {some_of(missing)}.")
    return split


def split_for_fold(clips: Sequence[Clip], kind: GroupKind, fold: Fold, seed: int) -> Split:
    """Any split that the clips came with gives way to the fold."""
    parts: dict[str | None, PartName] = dict.fromkeys(fold.train, "train")
    parts |= dict.fromkeys(fold.test, "test")
    placed = [replace(clip, part=parts[clip.speaker]) for clip in clips if clip.speaker in parts]
    trained = {clip.label for clip in placed if clip.part == "train"}
    if untrained := {clip.label for clip in clips} - trained:
        raise StapesError(f"Fold {fold.number} has no training clips of {some_of(untrained)}.")
    if not has_own_split(placed):
        raise StapesError(f"Fold {fold.number} has no usable test clips.")
    split = split_clips(placed, kind, seed)
    if not split.parts["validation"]:
        raise StapesError(f"Fold {fold.number} has too few clips to spare some for validation.")
    if unnamed := {clip.speaker or "unknown" for clip in clips if clip.speaker not in parts}:
        split.caveats.append(f"Left out, as the fold does not name them: {some_of(unnamed)}.")
    return split


def shuffled(names: Iterable[bytes], seed: int) -> list[bytes]:
    """In an order that one name more or less does not otherwise change."""
    return sorted(names, key=lambda name: hashlib.sha256(b"%d:%b" % (seed, name)).digest())


def _make_split(clips: Sequence[Clip], kind: GroupKind, seed: int) -> Split:
    groups = len({clip.speaker for clip in clips})
    if kind != "clip":
        if groups >= GROUPS_FOR_A_TEST_PART:
            sixth = max(3, round(groups / 6))
            if parts := _deal(clips, {"validation": sixth, "test": sixth}, _speaker_of, seed):
                return Split(parts, kind, f"About a sixth of the {kind}s each validate and test.")
        if parts := _deal(clips, {"validation": _fifth(groups)}, _speaker_of, seed):
            return Split(parts, kind, _in_turn(groups, kind))
    if kind == "clip":
        cause = "No speaker could be told"
    elif groups == 1:
        cause = f"There is only one {kind}"
    else:
        cause = f"Too few labels have more than one {kind}"
    sixth = round(len(clips) / 6)
    parts = _deal(clips, {"validation": sixth, "test": sixth}, _audio_of, seed)
    assert parts, "three clips of each label are enough"
    caveat = f"{cause}, so the split is by clip: accuracy on new voices is likely to be lower."
    return Split(
        parts, "clip", "A sixth of each label's clips validate and a sixth test.", caveats=[caveat]
    )


def _complete_own_split(clips: Sequence[Clip], kind: GroupKind, seed: int) -> Split:
    parts = {name: [c for c in clips if (c.part or "train") == name] for name in PART_NAMES}
    split = Split(parts, kind, "Your own.", own=True)
    if kind == "clip":
        split.caveats.append("No speaker could be told, so your split may have voices in common.")
    else:
        split.leaks = _leaks(parts)
    if split.leaks:
        split.grouped_by = "clip"
        split.caveats.append(
            f"Your split leaks: {kind}s are in more than one part "
            f"({some_of(leak.speaker for leak in split.leaks)}), "
            f"so accuracy on new {kind}s is likely to be lower."
        )
    for name in PART_NAMES[1:]:
        if parts[name]:
            continue
        train = parts["train"]
        groups = len({clip.speaker for clip in train})
        if name == "test" and split.grouped_by != "clip" and all(clip.speaker for clip in clips):
            everyone = len({clip.speaker for clip in clips})
            if everyone < GROUPS_FOR_A_TEST_PART:
                del parts[name]
                split.reason += f" {_in_turn(everyone, kind)}"
                break
        # A test of the very voices that train is not served by keeping some of them from training.
        same_voices = {clip.speaker for clip in train} == {c.speaker for c in parts["test"]}
        by_group = kind != "clip" and not same_voices
        carved = by_group and _deal(train, {name: _fifth(groups)}, _speaker_of, seed)
        split.reason += f" The {name} part is taken from train by {kind if carved else 'clip'}."
        if not carved and kind != "clip":
            split.caveats.append(f"The {name} part has the same {kind}s as training.")
            if name == "test":
                split.grouped_by = "clip"
        parts |= carved or _deal(train, {name: _fifth(len(train))}, _audio_of, seed) or {}
    tested = {clip.speaker for clip in parts.get("test", []) if clip.speaker}
    if split.grouped_by != "clip" and len(tested) == 1:
        split.caveats.append(f"The test part has only one {kind}, so it says little about others.")
    return split


def _in_turn(groups: int, kind: GroupKind) -> str:
    return f"{groups} {kind}s are too few for a test part, so each is held out in turn."


def _leaks(parts: dict[PartName, list[Clip]]) -> list[Leak]:
    places = defaultdict(list)
    for name, part in parts.items():
        for speaker in {clip.speaker for clip in part if clip.speaker}:
            places[speaker].append(name)
    leaking = sorted((speaker for speaker in places if len(places[speaker]) > 1), key=natural_order)
    return [Leak(speaker=speaker, parts=places[speaker]) for speaker in leaking]


def _fifth(groups: int) -> int:
    return max(round(groups / 5), 2 if groups >= 6 else 1)


def _speaker_of(clip: Clip) -> bytes:
    return name_key(clip.speaker or "").encode()


def _audio_of(clip: Clip) -> bytes:
    return clip.fingerprint


def _deal(
    clips: Sequence[Clip], wanted: dict[PartName, int], group_of: Callable[[Clip], bytes], seed: int
) -> dict[PartName, list[Clip]] | None:
    """Takes about the wanted number of groups for each part, and leaves every label in training.

    None if a part would then lack most labels.
    """
    labels_of = defaultdict(set)
    for clip in clips:
        labels_of[group_of(clip)].add(clip.label)
    order = shuffled(labels_of, seed)
    in_train = Counter(label for labels in labels_of.values() for label in labels)
    # Groups with one label each (recordings, clips) are dealt label by label.
    stratified = sum(len(labels) == 1 for labels in labels_of.values()) >= 0.8 * len(order)
    strata = defaultdict(list)
    for group in order:
        strata[min(labels_of[group]) if stratified else ""].append(group)
    place: dict[bytes, PartName] = {}

    def is_free(group: bytes) -> bool:
        return group not in place and all(in_train[label] > 1 for label in labels_of[group])

    def take(group: bytes, name: PartName) -> None:
        place[group] = name
        in_train.subtract(labels_of[group])

    for name, count in wanted.items():
        missing = set(in_train)
        for _ in range(len(missing) if stratified else 2 * count):
            useful = (group for group in order if labels_of[group] & missing and is_free(group))
            if stratified:
                best = next(useful, None)
            else:  # among the first few only, or the most diligent speakers would always be picked
                first_few = [group for _, group in zip(range(3), useful, strict=False)]
                best = max(first_few, key=lambda g: len(labels_of[g] & missing), default=None)
            if best is None:
                break
            take(best, name)
            missing -= labels_of[best]
        if len(in_train) - len(missing) < max(2, len(in_train) / 2):
            return None
    for name, count in wanted.items():
        for members in strata.values():
            short = round(count * len(members) / len(order))
            short -= sum(place.get(group) == name for group in members)
            for group in members:
                if short > 0 and is_free(group):
                    take(group, name)
                    short -= 1
    parts: dict[PartName, list[Clip]] = {name: [] for name in (PART_NAMES[0], *wanted)}
    for clip in clips:
        parts[place.get(group_of(clip), "train")].append(clip)
    return parts
