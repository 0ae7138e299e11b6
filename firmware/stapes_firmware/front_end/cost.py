"""What the front end costs on the Cortex-M4, without building it."""

from dataclasses import dataclass

from stapes_core.front_end import FrontEnd

_FRAME_CYCLES = {128: 4400, 256: 9750, 512: 20570, 1024: 43880}
_BAND_CYCLES = 117
_NORMALIZE_CYCLES = {"none": 0, "peak": 26, "band_mean": 39}


@dataclass(frozen=True)
class FrontEndCost:
    cycles: int  # for a whole clip, normalisation included
    flash_bytes: int  # code and tables
    ram_bytes: int  # buffers; not the stack, nor the features, which lie in the network's arena


def estimate_front_end(spec: FrontEnd) -> FrontEndCost:
    band = _BAND_CYCLES + _NORMALIZE_CYCLES[spec.normalization]
    cycles = spec.frames * (_FRAME_CYCLES[spec.fft_size] + spec.mel_bands * band)
    return FrontEndCost(cycles, 3000 + 3 * spec.fft_size, 6 * spec.fft_size + 24)
