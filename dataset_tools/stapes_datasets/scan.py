"""Decodes a set once, keeping a small record of each clip and none of its samples."""

import hashlib
import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import IO

import numpy as np

from stapes_datasets.audio import Audio, UnreadableError, decode
from stapes_datasets.files import File
from stapes_datasets.inspection import PartName, Skipped
from stapes_datasets.layouts.listing import Entry
from stapes_datasets.window import Extent, Pcm, find_sound

_THREADS = min(4, os.cpu_count() or 1)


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
    """In order, and only a few files ahead of the reader."""
    with ThreadPoolExecutor(_THREADS) as pool:
        pending: deque[Future[Audio | Skipped]] = deque()
        for file in files:
            pending.append(pool.submit(_decode_file, file))
            if len(pending) > 2 * _THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def scan(entries: list[Entry], spool: IO[bytes] | None) -> tuple[list[Clip], list[Skipped]]:
    """Samples go to `spool`, since the window is known only when every clip has been seen."""
    clips, skipped = [], []
    for entry, audio in zip(entries, decode_files(e.file for e in entries), strict=True):
        if isinstance(audio, Skipped):
            skipped.append(audio)
            continue
        nonzero = np.flatnonzero(audio.pcm)
        if not nonzero.size:
            skipped.append(Skipped(path=entry.file.name, reason="every sample is zero"))
            continue
        unpadded = audio.pcm[nonzero[0] : nonzero[-1] + 1]
        clips.append(
            Clip(
                entry.file.name,
                entry.label,
                entry.speaker,
                entry.part,
                hashlib.sha256(unpadded.tobytes()).digest(),
                find_sound(audio.pcm),
                audio.recorded_rate_hz,
                (spool.tell(), spool.write(audio.pcm.tobytes())) if spool else (0, 0),
            )
        )
    return clips, skipped


def _decode_file(file: File) -> Audio | Skipped:
    try:
        with file.open() as opened:
            return decode(opened)
    except OSError as error:
        return Skipped(path=file.name, reason=str(error.strerror))
    except UnreadableError as error:
        return Skipped(path=file.name, reason=str(error))
