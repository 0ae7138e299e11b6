"""A recording of any length as mono samples in a scratch file, read a stretch at a time."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from stapes_core.errors import StapesError
from stapes_datasets.audio import (
    FULL_SCALE,
    Moments,
    UnreadableError,
    full_scale,
    open_audio,
    read_chunks,
    to_pcm,
)
from stapes_datasets.window import Pcm

MAX_HOURS = 12
_CHUNK_SAMPLES = 1 << 16


@dataclass(frozen=True)
class Recording:
    rate_hz: int
    samples: int
    _spool: IO[bytes]

    @property
    def duration_s(self) -> float:
        return self.samples / self.rate_hz

    def read(self, start: int, end: int) -> Pcm:
        self._spool.seek(2 * start)
        return np.frombuffer(self._spool.read(2 * (end - start)), np.int16)


@contextmanager
def open_recording(path: Path, near: Path) -> Iterator[Recording]:
    """The scratch file goes on the disk of `near`, since /tmp may be memory."""
    folder = next(folder for folder in (near, *near.absolute().parents) if folder.is_dir())
    try:
        with tempfile.TemporaryFile(dir=folder) as spool:
            yield _decode(path, spool)
    except OSError as error:
        raise StapesError(f"Cannot write to {folder}: {error.strerror}.") from error


def _decode(path: Path, spool: IO[bytes]) -> Recording:
    """Twice over: how to mix the channels is known only at the end."""
    moments, scale, samples, rate_hz = Moments(), 1.0, 0, 0
    with open_audio(path) as file:
        for chunk, rate_hz in read_chunks(file, _CHUNK_SAMPLES):
            scale = max(scale, full_scale(float(np.abs(chunk).max(initial=0))))
            moments.add(chunk)
            samples += chunk.shape[1]
            if samples > MAX_HOURS * 3600 * rate_hz:
                raise UnreadableError(f"too long: the limit is {MAX_HOURS} hours")
    with path.open("rb") as file:
        for chunk, _ in read_chunks(file, _CHUNK_SAMPLES):
            spool.write(to_pcm(moments.mix(chunk) * (FULL_SCALE / scale)).tobytes())
    return Recording(rate_hz, samples, spool)
