"""A listener's settings as the integers and tables that its C takes, on host and chip alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from stapes_core.build import SCORE_ONE, Build
from stapes_core.dataset import STORED_RATE_HZ
from stapes_core.front_end import FrontEnd
from stapes_core.listening import Gate, Listening
from stapes_datasets.audio import resample
from stapes_firmware.front_end.tables import hop_samples
from stapes_firmware.graph import Graph

RATE_HZ = STORED_RATE_HZ
"""Of the stream, whatever the model's. No clock of the PDM peripheral gives 8 kHz."""

_Q15_ONE = 1 << 15
_DECIMATOR_TAPS, _DECIMATOR_DELAY = 304, 150
_SHARE_ONE = 256
_PEAK_WAIT_WINDOWS = 2
_LEVELS_PER_DB = 2 * _SHARE_ONE
_LEVEL_TIME_S = 0.04  # shorter than a syllable
_FLOOR_TIME_S = 0.4
_FLOOR_RISE_DB_PER_S = 4


@dataclass(frozen=True)
class Plan:
    """`labels` are a classifier's. An encoder has a score for each class that it has room for."""

    spec: FrontEnd
    graph: Graph
    build: Build
    labels: Sequence[str]
    listening: Listening

    @property
    def rate_factor(self) -> int:
        return RATE_HZ // self.spec.sample_rate_hz

    @property
    def clip_s(self) -> float:
        return self.spec.clip_samples / self.spec.sample_rate_hz

    @property
    def hop_s(self) -> float:
        return hop_samples(self.spec) / self.spec.sample_rate_hz

    @property
    def stride_frames(self) -> int:
        return max(1, round(self.listening.stride_ms / 1000 / self.hop_s))

    @property
    def deciding_s(self) -> float:
        """The longest that an event can come after the end of its sound."""
        windows = self.listening.smoothing_windows + _PEAK_WAIT_WINDOWS
        return self.clip_s + windows * self.stride_frames * self.hop_s

    @property
    def score_count(self) -> int:
        return self.build.enrollment.most_classes if self.build.enrollment else len(self.labels)

    @property
    def buffer_samples(self) -> int:
        return 1 << (self.listening.buffer_ms * RATE_HZ // 1000 - 1).bit_length()

    @property
    def threshold(self) -> int | None:
        """None if each class has its own."""
        if self.build.enrollment:
            return self.build.enrollment.threshold
        return to_score(self.listening.threshold or 1)

    @cached_property
    def config(self) -> dict[str, int]:
        """The fields of `stapes_listening_config_t`, in order."""
        frames, listening, gate = self.spec.frames, self.listening, self.listening.gate or Gate()
        # The middle quarter, or enough that no frame slips through between two windows.
        middle_frames = min(frames, max(frames // 4, self.stride_frames))
        return {
            "frames": frames,
            "clip_samples": self.spec.clip_samples,
            "stride_frames": self.stride_frames,
            "smoothing_windows": listening.smoothing_windows,
            "debounce_samples": listening.debounce_ms * self.spec.sample_rate_hz // 1000,
            "labels": self.score_count,
            "gated": int(listening.gate is not None),
            "middle_first_frame": (frames - middle_frames) // 2,
            "middle_end_frame": (frames + middle_frames) // 2,
            # Twice, since a sound may start just after one of these stretches has.
            "adapt_frames": math.ceil(gate.adapt_ms / 2000 / self.hop_s),
            "margin": round(gate.margin_db * _LEVELS_PER_DB),
            "level_share": self._share(_LEVEL_TIME_S),
            "floor_share": self._share(_FLOOR_TIME_S),
            "most_rise": math.ceil(_FLOOR_RISE_DB_PER_S * self.hop_s * _LEVELS_PER_DB),
        }

    @cached_property
    def is_background(self) -> NDArray[np.uint8]:
        background = self.listening.background_labels
        return np.array([label in background for label in self.labels], np.uint8)

    @cached_property
    def exponentials(self) -> NDArray[np.uint16]:
        differences = np.arange(256) * float(self.graph.output.scales[0])
        return np.asarray(np.rint(_Q15_ONE * np.exp(-differences)), np.uint16)

    def _share(self, time_s: float) -> int:
        return math.ceil(_SHARE_ONE * self.hop_s / (self.hop_s + time_s))


def to_score(threshold: float) -> int:
    return math.ceil(threshold * SCORE_ONE)


@cache
def decimator_taps() -> NDArray[np.int16]:
    """The response of training's resampler to an impulse, in Q15. Further out it rounds to 0."""
    taps = np.empty(_DECIMATOR_TAPS)
    for phase in (0, 1):
        impulse = np.zeros(4 * _DECIMATOR_TAPS, np.float32)
        impulse[2 * _DECIMATOR_TAPS + phase] = 1
        response = resample(impulse, RATE_HZ, RATE_HZ // 2)
        taps[phase::2] = response[_DECIMATOR_TAPS + _DECIMATOR_DELAY // 2 :: -1][: len(taps) // 2]
    return np.asarray(np.rint(taps * _Q15_ONE), np.int16)
