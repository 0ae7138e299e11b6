"""The genes of the front end, which turns PCM into the network's int8 input."""

from typing import Literal, Self

from pydantic import Field, model_validator

from stapes_core.message import Message

Normalization = Literal["none", "peak", "band_mean"]
"""What is done to a clip's log-mel frames once they are all there.

`peak` makes them relative to the loudest value, so the level does not matter. `band_mean` also
takes away each band's mean over time, so the microphone's colour does not matter.
"""


class FrontEnd(Message):
    """Hann window, real FFT, mel bank and logarithm, on whole frames with no padding."""

    sample_rate_hz: Literal[8000, 16000]
    clip_samples: int = Field(gt=0)
    fft_size: Literal[128, 256, 512, 1024]
    hop_samples: int = Field(gt=0, description="May exceed `fft_size`; samples are then skipped")
    mel_bands: int = Field(ge=4, le=64)
    normalization: Normalization = "peak"

    @model_validator(mode="after")
    def _holds_a_frame(self) -> Self:
        if self.clip_samples < self.fft_size:
            raise ValueError("the clip is shorter than one FFT")
        return self

    @property
    def frames(self) -> int:
        return 1 + (self.clip_samples - self.fft_size) // self.hop_samples
