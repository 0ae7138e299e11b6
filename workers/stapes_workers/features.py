"""Features of stored clips, cached on disk for all workers of a machine."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stapes_core.blobs import BlobStore, scratch_file
from stapes_core.dataset import STORED_RATE_HZ, ClipIndex, Part
from stapes_core.front_end import FrontEnd
from stapes_datasets.audio import at_rate
from stapes_firmware.front_end import log_mel, normalize

CACHE_LIMIT_BYTES = 2_000_000_000
_SAMPLES_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Examples:
    features: NDArray[np.int8]
    labels: NDArray[np.int32]
    groups: NDArray[np.object_]

    def __getitem__(self, rows: NDArray[np.bool_ | np.intp]) -> "Examples":
        return Examples(self.features[rows], self.labels[rows], self.groups[rows])

    def __add__(self, other: "Examples") -> "Examples":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Examples(*map(np.concatenate, pairs))


class FeatureCache:
    def __init__(
        self, blobs: BlobStore, folder: Path, limit_bytes: int = CACHE_LIMIT_BYTES
    ) -> None:
        self.blobs = blobs
        self.folder = folder
        self.limit_bytes = limit_bytes

    def examples(self, part: Part, spec: FrontEnd) -> Examples:
        features = normalize(spec, self._log_mel(part, spec))
        return Examples(features, *_read_index(self.blobs.path(part.index)))

    def pcm(self, part: Part, spec: FrontEnd, rows: slice | NDArray[np.intp]) -> NDArray[np.int16]:
        """Mapped anew each time, so that a large set's pages don't pile up in this process."""
        stored = np.load(self.blobs.path(part.audio), mmap_mode="r")
        return at_rate(np.array(stored[rows]), spec.sample_rate_hz)

    def _log_mel(self, part: Part, spec: FrontEnd) -> NDArray[np.int8]:
        stored_samples = spec.clip_samples * STORED_RATE_HZ // spec.sample_rate_hz
        path = self.folder / f"{part.audio[:24]}-{_signature(spec, stored_samples)}.npy"
        with suppress(FileNotFoundError):
            os.utime(path)
            return np.asarray(np.load(path, mmap_mode="r"))
        levels = np.empty((part.clips, spec.frames, spec.mel_bands), np.int8)
        clips_at_once = max(_SAMPLES_AT_ONCE // stored_samples, 1)
        for start in range(0, part.clips, clips_at_once):
            rows = slice(start, start + clips_at_once)
            levels[rows] = log_mel(spec, self.pcm(part, spec, rows))
        self._make_room(levels.nbytes)
        with scratch_file(self.folder) as (file, partial):
            np.save(file, levels)
            file.flush()
            os.fsync(file.fileno())
            file.close()
            partial.replace(path)
        return levels

    def _make_room(self, needed_bytes: int) -> None:
        """Drops what was used longest ago. Another worker may be doing the same."""
        entries = []
        for path in self.folder.glob("*.npy"):
            with suppress(FileNotFoundError):
                entries.append((path.stat().st_mtime, path.stat().st_size, path))
        for _, size_bytes, path in sorted(entries, reverse=True):
            needed_bytes += size_bytes
            if needed_bytes > self.limit_bytes:
                path.unlink(missing_ok=True)


def _signature(spec: FrontEnd, stored_samples: int) -> str:
    """Hashes what the resampler and front end make of noise, so no release reads stale bytes."""
    noise = np.random.default_rng(0).integers(-999, 999, (1, stored_samples), np.int16)
    levels = log_mel(spec, at_rate(noise, spec.sample_rate_hz))
    genes = spec.model_dump_json(exclude={"normalization"}).encode()
    return hashlib.sha256(genes + levels.tobytes()).hexdigest()[:24]


@lru_cache(maxsize=8)
def _read_index(path: Path) -> tuple[NDArray[np.int32], NDArray[np.object_]]:
    index = ClipIndex.model_validate_json(path.read_bytes())
    return np.array(index.labels, np.int32), np.array(index.groups, object)
