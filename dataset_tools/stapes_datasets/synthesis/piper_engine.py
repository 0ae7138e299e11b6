"""Piper's neural voices, from Hugging Face or from files."""

import re
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from pydantic import AliasPath, BaseModel, Field, ValidationError

from stapes_core.errors import StapesError, describe_invalid
from stapes_core.extras import require_extra
from stapes_datasets.audio import Samples
from stapes_datasets.files import File
from stapes_datasets.number_words import language_named
from stapes_datasets.records import ClipRecord, Settings
from stapes_datasets.synthesis.engine import Voice, by_turns, text_for_espeak

REPOSITORY = "rhasspy/piper-voices"
_HUB_NAME = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-(\w+)-(x_low|low|medium|high)")


class _Card(BaseModel):
    """What is needed of a model's `.onnx.json`."""

    espeak_voice: str = Field(validation_alias=AliasPath("espeak", "voice"))
    length_scale: float = Field(1, validation_alias=AliasPath("inference", "length_scale"))
    speaker_id_map: dict[str, int] = {}


class Piper:
    name = "piper"
    threads = 1  # ONNX Runtime has its own
    batch_clips = 1

    def __init__(self, names: Sequence[str], count: int) -> None:
        require_extra("piper", "piper", "huggingface_hub")
        if not names:
            raise StapesError(
                f"Name Piper's voices with --voice: a name from {REPOSITORY} on Hugging Face, such "
                "as en_US-ljspeech-medium, an .onnx file or a folder. Each has its own licence."
            )
        self.versions = {"piper-tts": metadata.version("piper-tts")}
        self._models = {path.stem: path for name in names for path in _find_models(name)}
        self._sources: dict[Voice, tuple[str, int, float]] = {}
        by_model = [self._add_voices(path) for path in self._models.values()]
        self.voices = by_turns(*by_model)[:count]
        self._loaded: tuple[Path, Any] | None = None

    def _add_voices(self, model: Path) -> list[Voice]:
        file = File(f"{model}.json", f"{model}.json")
        try:
            card = _Card.model_validate_json(file.read_text())
        except ValidationError as error:
            problem = describe_invalid(error.errors())
            raise StapesError(f"{file.name} does not describe a Piper voice: {problem}.") from error
        # One person's models of different quality are one speaker.
        person = match[3] if (match := _HUB_NAME.fullmatch(model.stem)) else model.stem
        language = language_named(card.espeak_voice.partition("-")[0])
        voices = []
        for speaker, number in (card.speaker_id_map or {"": 0}).items():
            voice = Voice(f"{person}-{speaker}" if speaker else person, language=language)
            if voice in self._sources:
                raise StapesError(f"{self._sources[voice][0]} and {model.stem} are one voice.")
            self._sources[voice] = model.stem, number, card.length_scale
            voices.append(voice)
        return voices

    def settings(self, voice: Voice, language: str, rng: Random) -> Settings:
        model, number, length_scale = self._sources[voice]
        slowness = round(length_scale * rng.uniform(0.9, 1.25), 3)
        return {"model": model, "speaker_id": number, "length_scale": slowness}

    def speak(self, clips: Sequence[ClipRecord]) -> Iterator[tuple[Samples, float]]:
        from piper import PiperVoice, SynthesisConfig

        for clip in clips:
            model = self._models[str(clip.settings["model"])]
            config = SynthesisConfig(
                speaker_id=int(clip.settings["speaker_id"]),
                length_scale=float(clip.settings["length_scale"]),
            )
            # The models were trained on sentences, so the text ends like one.
            text = re.sub(r"(?<=\w)$", ".", text_for_espeak(clip))
            try:
                if not self._loaded or self._loaded[0] != model:
                    self._loaded = model, PiperVoice.load(model)
                voice = self._loaded[1]
                chunks = [chunk.audio_float_array for chunk in voice.synthesize(text, config)]
            except Exception as error:  # ONNX Runtime's errors have no base of their own
                raise StapesError(f"Piper failed with {model}: {error}") from error
            yield np.concatenate([np.zeros(0, np.float32), *chunks]), voice.config.sample_rate


def _find_models(name: str) -> list[Path]:
    path = Path(name)
    if path.exists():
        if not (models := sorted(path.rglob("*.onnx")) if path.is_dir() else [path]):
            raise StapesError(f"{path} holds no .onnx voice.")
        return models
    if not (match := _HUB_NAME.fullmatch(name)):
        raise StapesError(f"{name} is no file, folder or name such as en_US-ljspeech-medium.")
    from huggingface_hub import hf_hub_download

    stem = f"{match[2]}/{match[1]}/{match[3]}/{match[4]}/{name}"
    try:
        card = hf_hub_download(REPOSITORY, f"{stem}.onnx.json")
        model = hf_hub_download(REPOSITORY, f"{stem}.onnx")
    except Exception as error:  # which ones depends on the library's version
        raise StapesError(f"Cannot get {name} from {REPOSITORY}: {error}") from error
    if Path(card).parent != Path(model).parent:
        raise StapesError(f"{REPOSITORY} changed during the download. Try again.")
    return [Path(model)]
