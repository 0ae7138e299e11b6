"""Sets of synthetic speech, for a first search without recordings."""

import random
from collections.abc import Iterable, Mapping
from pathlib import Path

from stapes_core.errors import StapesError
from stapes_datasets.espeak import Utterance, speak

# eSpeak NG's variants, without its robots, whispers and the near twins of these.
_FEMALE = "f1 f2 f3 f4 f5 Alicia Andrea Annie anika aunty belinda grandma linda shelby steph"
_MALE = (
    "m1 m2 m3 m4 m5 m6 m7 m8 Alex Andy Denis Diogo Gene Henrique Hugo Lee Mario Michael Mike "
    "Nguyen antonio boris ed grandpa gustave iven john marcelo max michel miguel norbert pablo "
    "paul pedro quincy rob robert sandro travis victor zac"
)
MAX_VOICES = len(_FEMALE.split()) + len(_MALE.split())
_ENGLISH_ACCENTS = ("en-us", "en", "en-gb-x-rp", "en-us-nyc")


def synthesize_numbers(
    folder: Path,
    numbers: Iterable[int] = range(10),
    voices: int = 24,
    takes: int = 4,
    seed: int = 0,
) -> None:
    """Writes English numbers as `<number>/<voice>_<take>.wav`. A seed fixes every byte."""
    words = {str(number): str(number) for number in numbers}
    speak(plan_words(folder, words, _ENGLISH_ACCENTS, voices, takes, seed))


def plan_words(
    folder: Path,
    words: Mapping[str, str],
    accents: tuple[str, ...],
    voices: int,
    takes: int,
    seed: int,
) -> list[Utterance]:
    """`words` maps each label to what is said. A voice keeps one accent, pace and pitch."""
    if not 1 <= voices <= MAX_VOICES:
        raise StapesError(f"There are 1 to {MAX_VOICES} voices, not {voices}.")
    if takes < 1 or not words:
        raise StapesError("Nothing to synthesise: give at least one word and one take.")
    rng = random.Random(seed)
    utterances = []
    for index, variant in enumerate(_variants(rng)[:voices], start=1):
        accent, pace, pitch = rng.choice(accents), rng.randint(140, 180), rng.randint(40, 60)
        utterances += [
            Utterance(
                path=folder / label / f"voice{index:02}_{take}.wav",
                text=text,
                language=accent,
                variant=variant,
                words_per_minute=pace + rng.randint(-25, 25),
                pitch=pitch + rng.randint(-12, 12),
                pitch_range=rng.randint(30, 70),
                volume=rng.randint(40, 80),
                seed=rng.getrandbits(31),
            )
            for label, text in words.items()
            for take in range(1, takes + 1)
        ]
    return utterances


def _variants(rng: random.Random) -> list[str]:
    """Female and male by turns, for as long as both last."""
    female, male = (rng.sample(names, len(names)) for names in (_FEMALE.split(), _MALE.split()))
    return [name for pair in zip(female, male, strict=False) for name in pair] + male[len(female) :]
