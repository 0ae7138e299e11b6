"""What a window that slides over a stream sees: words off centre, parts of words, noise alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stapes_datasets.audio import to_pcm
from stapes_datasets.keywords.noise import NOISE_RMS
from stapes_datasets.window import SAMPLES_PER_MS, Pcm, find_sound
from stapes_workers.rerecording import background_noise, filtered

Sound = NDArray[np.float32]

_SHARES = {
    "keyword": 0.4,
    "other": 0.42,
    "cut_keyword": 0.06,
    "false_keyword": 0.06,
    "background": 0.06,
}
_KEYWORD_REACH, _OTHER_REACH = 0.2, 0.3  # from the middle, as a share of the window
_KEPT_OF_CUT = (0.1, 0.5)
_NEIGHBOUR_SHARE = 0.1
_SPEEDS = (0.88, 1.14)
_SIGNAL_TO_NOISE_DB = (0, 25)
_QUIET_SHARE, _QUIET_DB = 0.1, 50
_LEVELS_DB = (-20, 10)  # of a word, around
_WORD_RMS = 1500
_FADE_SAMPLES = 10 * SAMPLES_PER_MS


class Clips(NamedTuple):
    pcm: list[Pcm]
    labels: NDArray[np.int32]
    words: NDArray[np.int32]  # as in `ClipIndex`


@dataclass(frozen=True)
class Word:
    """A clip whose sound has a deviation of 1, and fades at both ends."""

    samples: Sound
    start: int
    end: int
    number: int = 0

    @classmethod
    def of(cls, clip: Pcm, extent: tuple[int, int] | None = None, number: int = 0) -> "Word":
        start, end = extent or _extent(clip)
        samples = clip.astype(np.float32)
        samples /= max(samples[start:end].std(), 1)
        ends = np.flatnonzero(clip)  # a short take was padded with zeros
        if len(ends) > 2 * _FADE_SAMPLES:
            fade = np.linspace(0, 1, _FADE_SAMPLES, dtype=np.float32)
            samples[ends[0] :][:_FADE_SAMPLES] *= fade
            samples[ends[-1] :: -1][:_FADE_SAMPLES] *= fade
        return cls(samples, start, end, number)

    @property
    def length(self) -> int:
        return self.end - self.start

    def add_to(self, sound: Sound, start: int, gain: float = 1) -> None:
        """So that the word itself starts there. What lies outside `sound` is left out."""
        shift = start - self.start
        first, last = max(shift, 0), min(shift + len(self.samples), len(sound))
        if first < last:
            sound[first:last] += np.float32(gain) * self.samples[first - shift : last - shift]

    def faster(self, speed: float) -> "Word":
        places = np.arange(0, len(self.samples) - 1, speed, dtype=np.float32)
        before = places.astype(np.intp).clip(max=len(self.samples) - 2)
        left, right = self.samples[before], self.samples[before + 1]
        samples = left + (right - left) * (places - np.floor(places))
        return Word(samples, int(self.start / speed), int(self.end / speed), self.number)


def in_noise(clip: Pcm, noise: Pcm, snr_db: float, rng: np.random.Generator) -> Pcm:
    start = rng.integers(len(noise) - len(clip) + 1)
    word = Word.of(clip).samples * np.float32(NOISE_RMS * 10 ** (snr_db / 20))
    return to_pcm(word + noise[start : start + len(clip)])


class Scenes:
    """Windows without end, made from clips. Only a whole keyword has its label."""

    def __init__(
        self,
        clips: Clips,
        keyword_count: int,
        noise: Pcm,
        rng: np.random.Generator,
    ) -> None:
        self.clips, self.noise, self.rng = clips, noise, rng
        self.size, labels = len(clips.pcm[0]), clips.labels
        self.unknown, self.background = keyword_count, keyword_count + 1
        self._rows = {int(label): np.flatnonzero(labels == label) for label in np.unique(labels)}
        self._keywords = [label for label in self._rows if label < keyword_count]
        self._extent = cache(lambda row: _extent(clips.pcm[row]))

    def batches(self, count: int, size: int) -> Iterator[tuple[Pcm, list[tuple[int, int]]]]:
        """With the label of each, and the number of its word."""
        kinds = iter(self.rng.choice(list(_SHARES), count, p=list(_SHARES.values())))
        while made := [self._scene(kind) for kind in islice(kinds, size)]:
            yield np.stack([pcm for pcm, _ in made]), [label for _, label in made]

    def _scene(self, kind: str) -> tuple[Pcm, tuple[int, int]]:
        rng, sound = self.rng, np.zeros(self.size, np.float32)
        if kind == "background":
            label = self.background, 0
            self._add_background(sound)
        else:
            keyword = self._any_keyword()
            word, start = self._placed(kind, keyword)
            number = 0 if kind == "cut_keyword" else word.number
            label = keyword if kind == "keyword" else self.unknown, number
            word.add_to(sound, start)
            if rng.random() < _NEIGHBOUR_SHARE:
                self._add_neighbour(sound, start, start + word.length)
        is_quiet = rng.random() < _QUIET_SHARE
        below_db = _QUIET_DB if is_quiet else rng.uniform(*_SIGNAL_TO_NOISE_DB)
        noise = filtered(background_noise(self.size, self.noise, rng), rng)
        noise *= 1 + rng.uniform(0, 0.5) * self._swell()
        mixed = filtered(sound, rng) + noise * (10 ** (-below_db / 20) / max(noise.std(), 1e-9))
        return to_pcm(mixed * (_WORD_RMS * 10 ** (rng.uniform(*_LEVELS_DB) / 20))), label

    def _placed(self, kind: str, keyword: int) -> tuple[Word, int]:
        """A word, and where in the window it starts."""
        rng, size = self.rng, self.size
        if kind == "false_keyword":
            word = self._false_keyword(keyword)
        else:
            word = self._word(self.unknown if kind == "other" else keyword)
        if kind == "cut_keyword":
            kept = int(word.length * rng.uniform(*_KEPT_OF_CUT))
            return word, kept - word.length if rng.random() < 0.5 else size - kept
        centred = (size - word.length) // 2
        reach = _OTHER_REACH * size
        if kind != "other":
            reach = min(_KEYWORD_REACH * size, max(centred, 0))
        return word, centred + int(rng.uniform(-reach, reach))

    def _word(self, label: int) -> Word:
        if label not in self._rows:  # without the speaker who is held out
            return self._false_keyword(self._any_keyword())
        row = self.rng.choice(self._rows[label])
        word = Word.of(self.clips.pcm[row], self._extent(row), self.clips.words[row])
        return word.faster(self.rng.uniform(*_SPEEDS))

    def _any_keyword(self) -> int:
        return self._keywords[self.rng.integers(len(self._keywords))]

    def _false_keyword(self, keyword: int) -> Word:
        """Half of it with half of another word, so that a model must hear all of a keyword."""
        others = [label for label in self._rows if label not in (keyword, self.background)]
        halves = [self._word(keyword), self._word(self.rng.choice(others or [keyword]))]
        first, second = halves[:: self.rng.choice((1, -1))]
        head = first.samples[: first.start + first.length // 2]
        tail = second.samples[second.start + second.length // 2 :]
        return Word(np.concatenate([head, tail]), first.start, len(head) + second.length // 2)

    def _add_neighbour(self, sound: Sound, start: int, end: int) -> None:
        other, pause = self._word(self.unknown), int(self.rng.uniform(0.05, 0.3) * self.size)
        before = self.rng.random() < 0.5
        other.add_to(sound, start - pause - other.length if before else end + pause)

    def _add_background(self, sound: Sound) -> None:
        """The gate wakes the network for what stands out, so most of these have knocks."""
        rng = self.rng
        if self.background in self._rows and rng.random() < 0.5:
            word = self._word(self.background)
            word.add_to(sound, word.start)
            return
        for start in rng.integers(self.size, size=rng.integers(4)):
            burst = background_noise(self.size - start + 1, None, rng)
            decay = np.exp(-np.arange(len(burst)) / (SAMPLES_PER_MS * 2 ** rng.uniform(2, 8)))
            sound[start:] += (burst * decay)[1:] * (rng.uniform(0.3, 3) / max(burst.std(), 1e-9))

    def _swell(self) -> Sound:
        cycles, phase = self.rng.uniform(0.2, 8), self.rng.uniform(0, 2 * np.pi)
        return np.sin(np.linspace(phase, phase + 2 * np.pi * cycles, self.size, dtype=np.float32))


def _extent(clip: Pcm) -> tuple[int, int]:
    found = find_sound(clip)
    return found.start_ms * SAMPLES_PER_MS, found.end_ms * SAMPLES_PER_MS
