"""Stored clips, to list and to hear. The test part is never among them."""

import io
import wave
from collections import defaultdict
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from stapes_core.blobs import BlobStore
from stapes_core.dataset import STORED_RATE_HZ, ClipIndex, Dataset, Part
from stapes_core.errors import NotFoundError
from stapes_core.message import Digest, Message

AudiblePart = Literal["train", "validation"]
SAMPLES_PER_LABEL = 4


class Clip(Message):
    row: int
    path: str
    label: int
    group: str


def read_index(blobs: BlobStore, part: Part) -> list[Clip]:
    try:
        index = ClipIndex.model_validate_json(blobs.path(part.index).read_bytes())
    except (OSError, ValueError):
        raise _unreadable(part.index) from None
    rows = zip(index.paths, index.labels, index.groups, strict=True)
    return [
        Clip(row=row, path=path, label=label, group=group)
        for row, (path, label, group) in enumerate(rows)
    ]


def read_array(blobs: BlobStore, digest: Digest) -> NDArray[np.int16]:
    try:
        array: NDArray[np.int16] = np.load(blobs.path(digest), mmap_mode="r")
    except (OSError, ValueError, EOFError):
        raise _unreadable(digest) from None
    return array


def _unreadable(digest: Digest) -> NotFoundError:
    return NotFoundError(f"The stored file {digest} is missing or damaged.")


def samples(blobs: BlobStore, dataset: Dataset) -> list[Clip]:
    """A few training clips of each label, spread over the part and so over its speakers."""
    by_label = defaultdict(list)
    for clip in read_index(blobs, dataset.train):
        by_label[clip.label].append(clip)
    return [
        clips[place]
        for _, clips in sorted(by_label.items())
        for place in np.unique(np.linspace(0, len(clips) - 1, SAMPLES_PER_LABEL).astype(int))
    ]


def as_wav(blobs: BlobStore, dataset: Dataset, part: AudiblePart, row: int) -> bytes:
    """The clip as the models get it: cut to the window, at 16 kHz."""
    audio = read_array(blobs, getattr(dataset, part).audio)
    if row >= len(audio):
        raise NotFoundError(f"The {part} part has no clip {row}.")
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, STORED_RATE_HZ, 0, "NONE", ""))
        writer.writeframes(audio[row].tobytes())
    return file.getvalue()
