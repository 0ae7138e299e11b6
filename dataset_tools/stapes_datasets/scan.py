"""Decodes a set once, keeping a small record of each clip and none of its samples."""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import IO, TypeVar

import numpy as np

from stapes_datasets.audio import Audio, UnreadableError, decode
from stapes_datasets.files import File
from stapes_datasets.inspection import PartName, Skipped
from stapes_datasets.layouts.listing import Entry
from stapes_datasets.window import Extent, Pcm, find_sound

_THREADS = min(4, os.cpu_count() or 1)
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Clip:
    path: str
    label: str
    speaker: str | None
    part: PartName | None
    """As the user gave it."""
    fingerprint: bytes
    extent: Extent
    recorded_rate_hz: int
    spooled: tuple[int, int]
    """The offset and count of its bytes in the spool."""

    def samples(self, spool: IO[bytes]) -> Pcm:
        spool.seek(self.spooled[0])
        return np.frombuffer(spool.read(self.spooled[1]), np.int16)


def decode_files(files: Iterable[File]) -> Iterator[Audio | Skipped]:
    return read_files(files, decode)


def read_files(files: Iterable[File], read: Callable[[IO[bytes]], T]) -> Iterator[T | Skipped]:
    """In order, and only a few files ahead of the reader."""
    with ThreadPoolExecutor(_THREADS) as pool:
        pending: deque[Future[T | Skipped]] = deque()
        for file in files:
            pending.append(pool.submit(_read_file, file, read))
            if len(pending) > 2 * _THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def fingerprint(pcm: Pcm) -> bytes:
    """The same however many zeros pad the samples."""
    nonzero = np.flatnonzero(pcm)
    unpadded = pcm[nonzero[0] : nonzero[-1] + 1] if nonzero.size else pcm[:0]
    return hashlib.sha256(unpadded.tobytes()).digest()


def scan(entries: list[Entry], spool: IO[bytes] | None) -> tuple[list[Clip], list[Skipped]]:
    """Samples go to `spool`, since the window is known only when every clip has been seen."""
    clips, skipped = [], []
    for entry, audio in zip(entries, decode_files(e.file for e in entries), strict=True):
        if isinstance(audio, Skipped):
            skipped.append(audio)
            continue
        if not audio.pcm.any():
            skipped.append(Skipped(path=entry.file.name, reason="every sample is zero"))
            continue
        clips.append(
            Clip(
                entry.file.name,
                entry.label,
                entry.speaker,
                entry.part,
                fingerprint(audio.pcm),
                find_sound(audio.pcm),
                audio.recorded_rate_hz,
                (spool.tell(), spool.write(audio.pcm.tobytes())) if spool else (0, 0),
            )
        )
    return clips, skipped


def _read_file(file: File, read: Callable[[IO[bytes]], T]) -> T | Skipped:
    try:
        with file.open() as opened:
            return read(opened)
    except OSError as error:
        return Skipped(path=file.name, reason=str(error.strerror))
    except UnreadableError as error:
        return Skipped(path=file.name, reason=str(error))
