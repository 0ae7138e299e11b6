"""Checks that the files of a set that a caller prepared are what its manifest says."""

from pathlib import Path

import numpy as np
from pydantic import ValidationError

from stapes_core.blobs import BlobStore
from stapes_core.dataset import LEAST_NOISE_WINDOWS, STORED_RATE_HZ, ClipIndex, Dataset, Part
from stapes_core.errors import StapesError

MOST_INDEX_BYTES = 500_000_000


def check_files(dataset: Dataset, blobs: BlobStore) -> None:
    """Or workers would find out, one failed candidate at a time."""
    if missing := [digest for digest in dataset.blobs() if digest not in blobs]:
        raise StapesError(f"Upload these files first: {', '.join(missing)}")
    samples = dataset.window_ms * STORED_RATE_HZ // 1000
    for name in ("train", "validation", "test"):
        if part := getattr(dataset, name):
            if _pcm_shape(blobs.path(part.audio)) != (part.clips, samples):
                raise StapesError(
                    f"{name}.audio is not a `.npy` of int16 [{part.clips}, {samples}]."
                )
            if not _describes(blobs.path(part.index), part, len(dataset.labels)):
                raise StapesError(f"{name}.index is not the index of this part's clips and labels.")
    for noise in dataset.noises():
        if len(shape := _pcm_shape(blobs.path(noise))) != 1:
            raise StapesError("noise is not a `.npy` of int16 [samples].")
        if dataset.spotting and shape[0] < LEAST_NOISE_WINDOWS * samples:
            raise StapesError(f"Each noise of keywords needs {LEAST_NOISE_WINDOWS} windows.")


def _pcm_shape(path: Path) -> tuple[int, ...]:
    """Empty unless it is a whole array of int16. Only the header is read, and never as a pickle."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except Exception:  # numpy parses the header as Python, which can fail in many ways
        return ()
    return array.shape if array.dtype == np.dtype("<i2") else ()


def _describes(path: Path, part: Part, label_count: int) -> bool:
    if path.stat().st_size > MOST_INDEX_BYTES:
        return False
    try:
        index = ClipIndex.model_validate_json(path.read_bytes())
    except ValidationError:
        return False
    return (
        len(index.paths) == len(index.labels) == len(index.groups) == part.clips
        and (index.words is None or len(index.words) == part.clips)
        and len(set(index.groups)) == part.groups
        and all(0 <= label < label_count for label in index.labels)
    )
