"""Works out, with the chip's own C, what a bundle's classes become after a set of changes."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from stapes_core.build import SCORE_ONE
from stapes_core.errors import StapesError
from stapes_datasets.inspection import Skipped, Task
from stapes_datasets.layouts.listing import Entry, Listing
from stapes_datasets.text import name_key, natural_order, printable, some_of
from stapes_datasets.window import Pcm, cut_window, find_sound
from stapes_firmware.bundle.clips import clip_mark, open_examples, read_takes
from stapes_firmware.bundle.manifest import EnrolledClass
from stapes_firmware.bundle.reader import Bundle
from stapes_firmware.enrollment.changes import Change
from stapes_firmware.enrollment.host import HostClasses, storage_with
from stapes_firmware.enrollment.layout import name_problem
from stapes_firmware.front_end.samples import front_end_samples
from stapes_firmware.nor_flash import NorFlash

_NAMES_SHOWN = 16
_SAME_COSINE = 0.98  # for classes of one example, which have no spread to judge by


class Enrolling:
    """`flash` goes through what a board's storage would. `changes` are kept only for a board."""

    def __init__(self, bundle: Bundle, keep_changes: bool) -> None:
        self._bundle, self._keep_changes = bundle, keep_changes
        self.flash = NorFlash(bytearray(storage_with(bundle.encoder, bundle.classes)))
        self._store = HostClasses(bundle.encoder, self.flash).open()
        self._clips = {each.name: dict.fromkeys(each.clips) for each in bundle.classes}
        self.changes: list[Change] = []
        self.added: Counter[str] = Counter()
        self.removed: list[str] = []
        self.skipped: list[Skipped] = []
        self.caveats: list[str] = []

    def remove(self, names: Sequence[str]) -> None:
        known = self._spellings()
        for key, given in {name_key(printable(name)): name for name in names}.items():
            if key not in known:
                have = some_of(known.values(), _NAMES_SHOWN) or "none"
                raise StapesError(f"The bundle has no class {given!r} to remove. It has: {have}.")
            self._store.remove(known[key])
            del self._clips[known[key]]
            self.removed.append(known[key])
            self.changes.append(Change(known[key]))

    def add(self, source: Path, pattern: str | None, name: str | None, label: Task | None) -> None:
        window_ms, overlong = self._bundle.manifest.window_ms, []
        with open_examples(source, pattern, name, label) as listing:
            self._settle_names(listing, source)
            wanted = {entry.label for entry in listing.entries}
            for entry, take in read_takes(listing, source):
                if _overflows(take, window_ms, entry.file.name):
                    overlong.append(entry.file.name)
                window = cut_window(take, window_ms)
                mark = clip_mark(window)
                if not window.any():
                    reason = "every sample is zero"
                elif mark in self._clips.get(entry.label, ()):
                    reason = f"it is enrolled as {entry.label!r} already"
                else:
                    self._refuse_second_name(mark, entry)
                    self._add(entry.label, window, mark)
                    continue
                listing.skipped.append(Skipped(path=entry.file.name, reason=reason))
            if empty := wanted - set(self._clips):
                files = {entry.file.name for entry in listing.entries if entry.label in empty}
                first = next(each for each in listing.skipped if each.path in files)
                raise StapesError(
                    f"No clip of {some_of(empty)} can be used, so nothing was enrolled. "
                    f"{first.path}: {first.reason}."
                )
            self.skipped += listing.skipped
            self.caveats += listing.caveats
        if overlong:
            self.caveats.append(
                f"The encoder hears {window_ms} ms, and the sound lasts longer in "
                f"{some_of(overlong)}. Only its loudest part counts."
            )
        if pairs := self._alike():
            self.caveats.append(
                f"These sound so alike that they will be confused: {some_of(pairs)}. "
                "If they are one word, remove one of the two."
            )

    def classes_in(self, storage: bytes) -> list[EnrolledClass]:
        """In an order that doesn't depend on how they came about."""
        stored = HostClasses(self._bundle.encoder, NorFlash(bytearray(storage))).open().prototypes()
        return [
            EnrolledClass(**dict(each), clips=tuple(sorted(self._clips[each.name])))
            for each in sorted(stored.values(), key=lambda each: natural_order(each.name))
        ]

    def _add(self, name: str, window: Pcm, mark: str) -> None:
        embedding = self._bundle.logits(window[None])[0]
        self._store.add(name, embedding)
        self._clips.setdefault(name, {})[mark] = None
        self.added[name] += 1
        if self._keep_changes:
            clip = front_end_samples(self._bundle.manifest.front_end, window[None])[0].copy()
            self.changes.append(Change(name, clip, embedding))

    def _refuse_second_name(self, mark: str, entry: Entry) -> None:
        if other := next((name for name, marks in self._clips.items() if mark in marks), None):
            raise StapesError(
                f"{entry.file.name} has the audio of an example of {other!r}, and can't be one of "
                f"{entry.label!r} too, so nothing was enrolled. Leave it out of one of them or, to "
                "rename a class, --remove the old name."
            )

    def _alike(self) -> list[str]:
        """Pairs with a changed class, that are nearer each other than one is to its examples."""
        classes, pairs = list(self._store.prototypes().values()), []
        sums = np.array([each.sum for each in classes], float)
        lengths = np.linalg.norm(sums, axis=1).clip(1)
        cosines = sums @ sums.T / np.outer(lengths, lengths)
        to_own = lengths / [SCORE_ONE * each.examples for each in classes]
        for one, other in combinations(range(len(classes)), 2):
            names = sorted((classes[one].name, classes[other].name), key=natural_order)
            is_alike = cosines[one, other] >= min(to_own[one], to_own[other], _SAME_COSINE)
            if is_alike and self.added.keys() & names:
                pairs.append("{!r} and {!r}".format(*names))
        return pairs

    def _spellings(self) -> dict[str, str]:
        return {name_key(name): name for name in self._clips}

    def _settle_names(self, listing: Listing, source: Path) -> None:
        """Refuses what can't fit before any audio is read."""
        known = self._spellings()
        for entry in listing.entries:
            entry.label = known.get(name_key(entry.label), entry.label)
        new = {entry.label for entry in listing.entries} - set(self._clips)
        if problem := next(filter(None, map(name_problem, sorted(new))), None):
            raise StapesError(f"{source} can't be enrolled: {problem}.")
        most = self._bundle.encoder.enrollment.most_classes
        if len(self._clips) + len(new) > most:
            raise StapesError(
                f"The bundle has room for {most} classes and holds {len(self._clips)}, but "
                f"{source} has {len(new)} new ones: {some_of(new)}. Raise --most-classes, or "
                "--remove some. If those are not its words, use --pattern or --name."
            )


def _overflows(take: Pcm, window_ms: int, path: str) -> bool:
    """Whether the window loses some of its sound. Raises `StapesError` for many takes in one."""
    sound = find_sound(take)
    if sound.seems_uncut and sound.sound_ms > 2 * window_ms:
        raise StapesError(
            f"{path} seems to be a whole recording, with {sound.sound_ms / 1000:.1f} s of sound, "
            f"and an example is one sound of up to {window_ms} ms. Nothing was enrolled. Cut it "
            "into clips first, as `stapes data segment` does."
        )
    return sound.sound_ms > window_ms and bool(take.any())
