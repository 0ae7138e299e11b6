"""Made-up words from eSpeak NG, for a set that has nothing but its keywords."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from random import Random
from typing import IO

from stapes_core.dataset import UNKNOWN
from stapes_datasets.audio import load_audio
from stapes_datasets.espeak import speak
from stapes_datasets.scan import Clip, fingerprint
from stapes_datasets.synth import MAX_VOICES, plan_words
from stapes_datasets.text import name_key
from stapes_datasets.window import find_sound

LEAST_WORDS, MOST_WORDS = 60, 2000
_LANGUAGES = ("en-us", "en", "de", "es", "it", "pt", "sw", "tr")
_ONSETS = "b br ch d dr f fl g gr h j k kl l m n p pr r s sh sk st t tr v w y z"
_CODAS = "d f k l m n nt p r s sh st t"
_TOO_ALIKE = 0.6


def made_up_words(
    hosts: Sequence[Clip], keywords: Sequence[str], spool: IO[bytes] | None
) -> list[Clip]:
    """Two for each clip, and each said once. Each joins a clip's speaker and part, in one voice."""
    hosts = sorted(hosts, key=lambda clip: clip.fingerprint)
    count = min(max(2 * len(hosts), LEAST_WORDS), MOST_WORDS)
    speakers = {name: n for n, name in enumerate(dict.fromkeys(host.speaker for host in hosts))}
    texts = list(islice(_words(keywords), count))
    with tempfile.TemporaryDirectory() as scratch:
        voices = plan_words(Path(scratch), {"": ""}, _LANGUAGES, MAX_VOICES, 1, seed=0)
        utterances, joined = [], [hosts[n % len(hosts)] for n in range(count)]
        for n, (text, host) in enumerate(zip(texts, joined, strict=True)):
            voice = voices[(speakers[host.speaker] if speakers.keys() - {None} else n) % MAX_VOICES]
            utterances.append(replace(voice, path=Path(scratch, f"{n}.wav"), text=text))
        speak(utterances)
        clips = []
        for utterance, host in zip(utterances, joined, strict=True):
            pcm = load_audio(utterance.path).pcm
            clips.append(
                replace(
                    host,
                    path=f"eSpeak NG/{utterance.text}",
                    label=UNKNOWN,
                    fingerprint=fingerprint(pcm),
                    extent=find_sound(pcm),
                    spooled=(spool.tell(), spool.write(pcm.tobytes())) if spool else (0, 0),
                )
            )
    return clips


def _words(keywords: Sequence[str]) -> Iterator[str]:
    rng, seen, keys = Random(0), set(), [name_key(keyword) for keyword in keywords]
    while True:
        syllables = rng.choices(_ONSETS.split(), k=rng.choice((1, 2, 2, 3)))
        word = "".join(onset + rng.choice("aeiou") for onset in syllables)
        word += rng.choice(_CODAS.split()) * (rng.random() < 0.6)
        if word not in seen and not get_close_matches(word, keys, 1, _TOO_ALIKE):
            seen.add(word)
            yield word
