"""Speech from the eSpeak NG library that the `espeakng-loader` wheel carries.

The library carries oscillator phases over from one utterance to the next and has no way to reset
them, so each list is spoken by a process of its own. That makes the output repeatable.
"""

import ctypes
import re
import subprocess
import sys
import wave
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cache
from pathlib import Path

import espeakng_loader
from pydantic import TypeAdapter

from stapes_core.errors import StapesError

# From speak_lib.h.
_OUTPUT_SYNCHRONOUS = 2
_DONT_EXIT = 0x8000
_RATE, _VOLUME, _PITCH, _RANGE = 1, 2, 3, 4
_POSITION_CHARACTER = 1
_CHARS_UTF8 = 1
_Callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)


@dataclass(frozen=True)
class Utterance:
    path: Path
    text: str
    language: str
    variant: str
    words_per_minute: int
    pitch: int
    """0 to 100; 50 is the voice's own. So is `pitch_range`."""
    pitch_range: int
    volume: int
    """100 is the voice's own."""
    seed: int


_UTTERANCES = TypeAdapter(list[Utterance])


def language_voice(language: str) -> str:
    """eSpeak NG's name for a language that is given by its code or its English name."""
    if language not in (voices := _language_voices()):
        close = get_close_matches(language, voices, 3, 0.5) or ["es", "spanish"]
        raise StapesError(f"eSpeak NG has no language {language!r}. It has {', '.join(close)}.")
    return voices[language]


@cache
def _language_voices() -> dict[str, str]:
    found = Path(espeakng_loader.get_data_path(), "lang").rglob("*")
    files = sorted((path for path in found if path.is_file()), key=lambda p: (len(p.name), p.name))
    voices = {file.name.lower(): file.name.lower() for file in files}
    for file in files:
        for name in re.findall(r"(?m)^(?:name|language)\s+([\w-]+)", file.read_text("utf-8")):
            voices.setdefault(name.lower(), file.name.lower())
    return voices


def speak(utterances: Sequence[Utterance]) -> None:
    """Writes each utterance to its path as a WAV file."""
    absolute = [replace(utterance, path=utterance.path.absolute()) for utterance in utterances]
    process = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=_UTTERANCES.dump_json(absolute),
        capture_output=True,
        cwd=espeakng_loader.get_data_path(),  # the library cuts long paths short
        check=False,
    )
    if process.returncode:
        last_line = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise StapesError(f"Speech synthesis failed: {last_line or process.returncode}")


def _speak_here(utterances: Sequence[Utterance]) -> None:
    library = ctypes.CDLL(espeakng_loader.get_library_path())
    rate_hz = library.espeak_Initialize(_OUTPUT_SYNCHRONOUS, 0, b".", _DONT_EXIT)
    if rate_hz <= 0:
        sys.exit("eSpeak NG did not start")
    chunks: list[bytes] = []

    def collect(samples: int | None, count: int, _events: int | None) -> int:
        if samples:
            chunks.append(ctypes.string_at(samples, 2 * count))
        return 0

    callback = _Callback(collect)
    library.espeak_SetSynthCallback(callback)
    for utterance in utterances:
        voice = f"{utterance.language}+{utterance.variant}"
        if library.espeak_SetVoiceByName(voice.encode()):
            sys.exit(f"eSpeak NG has no voice {voice}")
        library.espeak_ng_SetRandSeed(ctypes.c_long(utterance.seed))
        library.espeak_SetParameter(_RATE, utterance.words_per_minute, 0)
        library.espeak_SetParameter(_VOLUME, utterance.volume, 0)
        library.espeak_SetParameter(_PITCH, utterance.pitch, 0)
        library.espeak_SetParameter(_RANGE, utterance.pitch_range, 0)
        text = utterance.text.encode()
        chunks.clear()
        size = ctypes.c_size_t(len(text) + 1)
        if library.espeak_Synth(text, size, 0, _POSITION_CHARACTER, 0, _CHARS_UTF8, None, None):
            sys.exit(f"eSpeak NG could not say {utterance.text!r}")
        utterance.path.parent.mkdir(parents=True, exist_ok=True)
        with utterance.path.open("wb") as file, wave.open(file, "wb") as writer:
            writer.setparams((1, 2, rate_hz, 0, "NONE", ""))
            writer.writeframes(b"".join(chunks))


if __name__ == "__main__":
    _speak_here(_UTTERANCES.validate_json(sys.stdin.buffer.read()))
