"""The genes of the front end, which turns PCM into the network's int8 input."""

from typing import Literal, Self

from pydantic import Field, model_validator

from stapes_core.message import Message

Normalization = Literal["none", "peak", "band_mean"]
"""What is done to a clip's log-mel frames once they are all there.

`peak` makes them relative to the loudest value, so the level does not matter. `band_mean` also
takes away each band's mean over time, so the microphone's colour does not matter.
"""

Mel = Literal["log", "kapre_linear", "kapre_db"]
"""`log` is ours. The others are kapre's mel magnitudes, as the `paper` preset trains on them."""

KAPRE_POINTS = 8000
"""A kapre front end takes each clip stretched to this many samples, and calls them a second."""

_LOG_FFT_SIZES = (128, 256, 512, 1024)
_MOST_LOG_BANDS = 64


class FrontEnd(Message):
    """Hann window, real FFT, mel bank and logarithm, on whole frames with no padding."""

    sample_rate_hz: Literal[8000, 16000]
    clip_samples: int = Field(gt=0)
    fft_size: int = Field(ge=64, le=1024, multiple_of=16)
    hop_samples: int = Field(gt=0, description="May exceed `fft_size`; samples are then skipped")
    mel_bands: int = Field(ge=4, le=96)
    normalization: Normalization = "peak"
    mel: Mel = "log"

    @model_validator(mode="after")
    def _can_be_computed(self) -> Self:
        if self.clip_samples < self.fft_size:
            raise ValueError("the clip is shorter than one FFT")
        if not self.is_kapre:
            if self.fft_size not in _LOG_FFT_SIZES:
                raise ValueError(f"`fft_size` must be one of {_LOG_FFT_SIZES}")
            if self.mel_bands > _MOST_LOG_BANDS:
                raise ValueError(f"`mel_bands` must be at most {_MOST_LOG_BANDS}")
        elif not (
            self.sample_rate_hz == self.clip_samples == KAPRE_POINTS
            and self.fft_size <= 512
            and self.normalization == "none"
        ):
            raise ValueError(
                f"a kapre front end takes {KAPRE_POINTS} samples at {KAPRE_POINTS} Hz, "
                "with an FFT of at most 512 and no normalisation"
            )
        return self

    @classmethod
    def kapre(cls, fft_size: int, hop_samples: int, mel_bands: int, db: bool = False) -> Self:
        return cls(
            sample_rate_hz=8000,
            clip_samples=KAPRE_POINTS,
            fft_size=fft_size,
            hop_samples=hop_samples,
            mel_bands=mel_bands,
            normalization="none",
            mel="kapre_db" if db else "kapre_linear",
        )

    @property
    def is_kapre(self) -> bool:
        return self.mel != "log"

    @property
    def frames(self) -> int:
        return 1 + (self.clip_samples - self.fft_size) // self.hop_samples
