"""The folder that `stapes fewshot train` writes: `fewshot.json` and `weights.npy`."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field, ValidationError

from stapes_core.blobs import BlobStore
from stapes_core.dataset import Part, Protocol
from stapes_core.errors import StapesError, describe_invalid
from stapes_core.fewshot import Epoch, MetaRecipe
from stapes_core.message import Digest, Message
from stapes_datasets.inspection import PartSummary, Task
from stapes_datasets.text import name_key, some_of
from stapes_firmware.files import place_files

MANIFEST_NAME, WEIGHTS_NAME = "fewshot.json", "weights.npy"
FORMAT_VERSION = 1
MOST_FILE_BYTES = 200_000_000
_CLIP_DIGITS = 12


class Reading(Message):
    """How a set is read and split."""

    pattern: str | None = None
    label: Task | None = None
    split_seed: int = Field(0, ge=0)
    protocol: Protocol = "strict"


class Heard(Message):
    """What one part of a split holds."""

    classes: list[str]
    speakers: list[str] = Field(description="Or source recordings; empty if unknown")
    clips: list[str] = Field(description="Hashes of their samples, which renaming doesn't change")

    @classmethod
    def of(cls, summary: PartSummary, part: Part, blobs: BlobStore) -> Self:
        windows = np.load(blobs.path(part.audio), mmap_mode="r")
        clips = [hashlib.sha256(window).hexdigest()[:_CLIP_DIGITS] for window in windows]
        return cls(classes=list(summary.labels), speakers=summary.speakers, clips=clips)

    def shared_with(self, other: Self, speakers_too: bool) -> Iterator[str]:
        for kind in ("classes", "speakers") if speakers_too else ("classes",):
            known = set(map(name_key, getattr(other, kind)))
            if shared := [name for name in getattr(self, kind) if name_key(name) in known]:
                yield f"the {kind} {some_of(shared)}"
        if clips := set(self.clips) & set(other.clips):
            yield f"{len(clips):,} clip(s)"


class FewshotModel(Message):
    format_version: Literal[1] = 1
    recipe: MetaRecipe
    parameters: int
    weights: Digest = Field(description="Of `weights.npy`, which is float32 [weights]")
    curve: list[Epoch]
    data: str
    reading: Reading
    train: Heard
    validation: Heard


def check_place(folder: Path) -> None:
    """Before a training, so that none ends with nowhere to go."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise StapesError(f"{folder} can't be written: {nearest} is not a writable folder.")
    for path in (folder / MANIFEST_NAME, folder / WEIGHTS_NAME):
        if path.is_symlink() or (path.exists() and not _is_ours(path)):
            raise StapesError(f"{path} is not part of a few-shot model. Choose another place.")


def write_model(folder: Path, model: FewshotModel, weights: bytes) -> None:
    # The manifest first: it marks the folder as ours, and its hash shows damaged weights.
    files = {MANIFEST_NAME: model.model_dump_json(indent=1).encode(), WEIGHTS_NAME: weights}
    place_files(folder, files, _is_ours)


def read_model(folder: Path) -> tuple[FewshotModel, bytes]:
    model, weights = _read_manifest(folder), _read(folder, WEIGHTS_NAME)
    if hashlib.sha256(weights).hexdigest() != model.weights:
        raise StapesError(f"{folder / WEIGHTS_NAME} is damaged, or is another model's.")
    return model, weights


def _read_manifest(folder: Path) -> FewshotModel:
    path = folder / MANIFEST_NAME
    try:
        document = json.loads(_read(folder, MANIFEST_NAME))
        if isinstance(document, dict) and document.get("format_version") != FORMAT_VERSION:
            raise StapesError(f"{path} is not of format {FORMAT_VERSION}, which this Stapes reads.")
        return FewshotModel.model_validate(document)
    except ValidationError as error:
        raise StapesError(f"{path} is damaged: {describe_invalid(error.errors()[:3])}") from None
    except (ValueError, RecursionError) as error:
        raise StapesError(f"{path} is damaged: {error}") from None


def _read(folder: Path, name: str) -> bytes:
    path = folder / name
    if not path.is_file():
        raise StapesError(f"{folder} is not a model from `stapes fewshot train`: it has no {name}.")
    if path.stat().st_size > MOST_FILE_BYTES:
        raise StapesError(f"{path} is larger than {MOST_FILE_BYTES:,} bytes.")
    try:
        return path.read_bytes()
    except OSError as error:
        raise StapesError(f"{path} can't be read: {error.strerror}") from None


def _is_ours(path: Path) -> bool:
    try:
        return bool(_read_manifest(path.parent))
    except StapesError:
        return False
