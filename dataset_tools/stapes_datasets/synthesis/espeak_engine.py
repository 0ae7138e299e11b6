"""32 people made from eSpeak NG's variants, each the same in every language."""

import os
import tempfile
import wave
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np

from stapes_core.errors import StapesError
from stapes_datasets.audio import FULL_SCALE, Samples
from stapes_datasets.espeak import Utterance, language_voice, speak
from stapes_datasets.number_words import LANGUAGE_CODES
from stapes_datasets.records import ClipRecord, Settings
from stapes_datasets.synthesis.engine import Voice, text_for_espeak
from stapes_datasets.text import name_key, some_of

_VOLUME = 30  # the loudest variants clip above it


class _Person(NamedTuple):
    variant: str
    accent: str
    words_per_minute: int
    pitch: int
    pitch_range: int
    speed_up: float
    """Of the finished sound. It raises every resonance, as a shorter throat does."""


_PEOPLE = {  # female and male by turns
    "Alice": _Person("f1", "en-us", 165, 56, 50, 1.04),
    "Anton": _Person("m1", "en", 150, 46, 45, 0.96),
    "Carla": _Person("f2", "en", 150, 52, 55, 1.00),
    "Brian": _Person("m2", "en-us", 175, 62, 55, 1.02),
    "Diana": _Person("f3", "en-gb-x-rp", 170, 48, 45, 1.03),
    "Carlos": _Person("m3", "en-us-nyc", 160, 58, 50, 1.00),
    "Elena": _Person("f4", "en-us-nyc", 180, 66, 60, 1.01),
    "Diego": _Person("m4", "en-gb-x-rp", 170, 50, 55, 0.93),
    "Fiona": _Person("f5", "en-gb-scotland", 155, 48, 40, 1.06),
    "Felix": _Person("m5", "en-us", 145, 70, 45, 1.04),
    "Gina": _Person("Alicia", "en-us", 175, 44, 45, 1.02),
    "Hans": _Person("m6", "en", 180, 56, 60, 0.98),
    "Hana": _Person("Andrea", "en", 140, 42, 55, 1.00),
    "Igor": _Person("m7", "en-gb-scotland", 155, 44, 40, 0.95),
    "Irene": _Person("Annie", "en-gb-x-rp", 160, 50, 35, 1.05),
    "Jonas": _Person("m8", "en-us", 165, 66, 55, 1.01),
    "Julia": _Person("anika", "en-us", 145, 38, 45, 0.99),
    "Kevin": _Person("Alex", "en-us-nyc", 150, 72, 60, 1.03),
    "Laura": _Person("aunty", "en", 170, 52, 50, 1.02),
    "Lars": _Person("Denis", "en-gb-x-rp", 175, 52, 45, 0.94),
    "Maya": _Person("belinda", "en-us-nyc", 150, 50, 60, 1.05),
    "Marco": _Person("Henrique", "en", 160, 66, 40, 1.05),
    "Nadia": _Person("grandma", "en-gb-x-rp", 140, 56, 40, 0.98),
    "Noah": _Person("Lee", "en-us", 185, 58, 55, 0.97),
    "Olga": _Person("linda", "en", 180, 40, 50, 0.97),
    "Omar": _Person("Michael", "en-gb-scotland", 145, 54, 45, 0.99),
    "Priya": _Person("shelby", "en-us", 160, 68, 45, 1.08),
    "Pablo": _Person("Mike", "en-us-nyc", 170, 56, 50, 0.92),
    "Rosa": _Person("steph", "en-gb-scotland", 175, 56, 60, 1.07),
    "Ravi": _Person("gustave", "en-gb-x-rp", 155, 62, 55, 1.06),
    "Sofia": _Person("Nguyen", "en-us", 150, 74, 40, 1.12),
    "Simon": _Person("travis", "en", 140, 60, 50, 0.96),
}


class Espeak:
    name = "espeak"
    threads = os.cpu_count() or 1
    batch_clips = 400  # each batch starts a process

    def __init__(self, names: Sequence[str], count: int | None) -> None:
        self.versions = {"espeakng-loader": metadata.version("espeakng-loader")}
        everyone = {
            name_key(name): Voice(name, "male" if index % 2 else "female")
            for index, name in enumerate(_PEOPLE)
        }
        if unknown := [name for name in names if name_key(name) not in everyone]:
            raise StapesError(
                f"eSpeak NG has no voice {some_of(unknown)}. Its voices: {', '.join(_PEOPLE)}."
            )
        if count and count > len(everyone):
            raise StapesError(f"eSpeak NG has {len(everyone)} voices, not {count}.")
        self.voices = [everyone[key] for key in dict.fromkeys(map(name_key, names or _PEOPLE))]
        self.voices = self.voices[:count]

    def settings(self, voice: Voice, language: str, rng: Random) -> Settings:
        person = _PEOPLE[voice.name]
        code = person.accent if language == "english" else LANGUAGE_CODES.get(language, language)
        return {
            "language": language_voice(code),
            "variant": person.variant,
            "words_per_minute": person.words_per_minute + rng.randint(-15, 15),
            "pitch": person.pitch + rng.randint(-4, 4),
            "pitch_range": person.pitch_range + rng.randint(-10, 10),
            "seed": rng.getrandbits(31),
            "speed_up": person.speed_up,
        }

    def speak(self, clips: Sequence[ClipRecord]) -> Iterator[tuple[Samples, float]]:
        with tempfile.TemporaryDirectory() as scratch:
            utterances = [
                _utterance(clip, Path(scratch, f"{index}.wav")) for index, clip in enumerate(clips)
            ]
            speak(utterances)
            for clip, utterance in zip(clips, utterances, strict=True):
                with wave.open(str(utterance.path)) as file:
                    pcm = np.frombuffer(file.readframes(file.getnframes()), np.int16)
                    rate_hz = file.getframerate() * float(clip.settings["speed_up"])
                yield (pcm / FULL_SCALE).astype(np.float32), rate_hz


def _utterance(clip: ClipRecord, path: Path) -> Utterance:
    names = ("language", "variant", "words_per_minute", "pitch", "pitch_range", "seed")
    settings: dict[str, Any] = {name: clip.settings[name] for name in names}
    return Utterance(path, text_for_espeak(clip), volume=_VOLUME, **settings)
