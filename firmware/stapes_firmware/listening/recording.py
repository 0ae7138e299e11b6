"""A recording of any length as the stream that a listener takes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs
import soxr

from stapes_datasets.audio import to_pcm
from stapes_datasets.segmenting.recording import Recording, open_recording
from stapes_datasets.window import Pcm
from stapes_firmware.image.microphone import BLOCK_SAMPLES
from stapes_firmware.listening.plan import RATE_HZ, Plan

_CHUNK_S = 10


@dataclass(frozen=True)
class Stream:
    """Each pass gives the same samples: whole blocks of the microphone's, at its rate.

    Silence follows the recording, so that a word at its very end is decided. One that is shorter
    than the model's window is centred in it, as a clip is.
    """

    recording: Recording
    plan: Plan

    @property
    def lead_s(self) -> float:
        """The silence before the recording."""
        return round(max(0, self.plan.clip_s - self.recording.duration_s) / 2, 3)

    def __iter__(self) -> Iterator[Pcm]:
        samples = round(self.lead_s * RATE_HZ)
        yield np.zeros(samples, np.int16)
        for chunk in self._resampled():
            samples += len(chunk)
            yield chunk
        tail = round(self.plan.deciding_s * RATE_HZ)
        yield np.zeros(tail + -(samples + tail) % BLOCK_SAMPLES, np.int16)

    def _resampled(self) -> Iterator[Pcm]:
        recording = self.recording
        step = _CHUNK_S * recording.rate_hz
        resampler = soxr.ResampleStream(recording.rate_hz, RATE_HZ, 1)
        for start in range(0, recording.samples, step):
            pcm = recording.read(start, start + step)
            if recording.rate_hz != RATE_HZ:
                is_last = start + step >= recording.samples
                pcm = to_pcm(resampler.resample_chunk(pcm.astype(np.float32), is_last))
            yield pcm


@contextmanager
def open_stream(path: Path, plan: Plan) -> Iterator[Stream]:
    with open_recording(path, near=platformdirs.user_cache_path("stapes")) as recording:
        yield Stream(recording, plan)
