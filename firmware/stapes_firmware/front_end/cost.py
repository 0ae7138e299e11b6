"""What the front end and its glue add to an image, without building it.

The constants are a least-squares fit to the emulated board, over random specs. The work does not
depend on the audio. Tests hold the estimates to the board's figures.
"""

from dataclasses import dataclass

import numpy as np

from stapes_core.front_end import FrontEnd
from stapes_firmware.front_end.tables import hop_samples
from stapes_firmware.image.protocol import BLOCK_SAMPLES

_FRAME_CYCLES = {128: 3070, 256: 6860, 512: 13540, 1024: 30490}
_BAND_CYCLES = 40
_BLOCK_CYCLES = 280
_CACHE_FILL_CYCLES = 620  # the image empties the cache before each block
_NORMALIZE_CYCLES_PER_VALUE = {"none": 0, "peak": 4, "band_mean": 17}
_MEAN_CYCLES_PER_BAND = 70

_GROUP_SAMPLES = 16  # samples are copied in such groups, and the rest one by one
_GROUP_CYCLES, _UNALIGNED_GROUP_CYCLES, _SINGLE_SAMPLE_CYCLES = 36, 41, 11

_FLASH_BYTES = {128: 2362, 256: 3067, 512: 4063, 1024: 6064}
_BAND_FLASH_BYTES = 8
_NORMALIZE_FLASH_BYTES = {"none": 0, "peak": 214, "band_mean": 575}
_RAM_BYTES_PER_FFT_SAMPLE, _STATE_BYTES = 6, 24


@dataclass(frozen=True)
class FrontEndCost:
    cycles: int  # for a whole clip, normalisation included
    flash_bytes: int  # code and tables
    ram_bytes: int  # not the stack, nor the features, which lie in the network's arena


def estimate_front_end(spec: FrontEnd) -> FrontEndCost:
    if spec.is_kapre:
        return _estimate_kapre(spec)
    size, hop, bands = spec.fft_size, hop_samples(spec), spec.mel_bands
    frame_ends = size + hop * np.arange(spec.frames)
    block_starts = np.arange(0, spec.clip_samples, BLOCK_SAMPLES)

    # Samples are copied in, in runs that end with a block or a frame; then the overlap is moved.
    cuts = np.unique([*block_starts, *frame_ends, *(frame_ends + max(hop - size, 0))])
    cuts = np.append(cuts[cuts < spec.clip_samples], spec.clip_samples)
    runs = np.append(np.diff(cuts)[cuts[:-1] % hop < size], [max(size - hop, 0)] * spec.frames)
    groups, singles = np.divmod(runs, _GROUP_SAMPLES)

    cycles = (
        spec.frames * _FRAME_CYCLES[size]
        + spec.frames * bands * (_BAND_CYCLES + _NORMALIZE_CYCLES_PER_VALUE[spec.normalization])
        + bands * _MEAN_CYCLES_PER_BAND * (spec.normalization == "band_mean")
        + len(block_starts) * _BLOCK_CYCLES
        + len(np.unique((frame_ends - 1) // BLOCK_SAMPLES)) * _CACHE_FILL_CYCLES
        + int(groups.sum()) * (_UNALIGNED_GROUP_CYCLES if hop % 2 else _GROUP_CYCLES)
        + int(singles.sum()) * _SINGLE_SAMPLE_CYCLES
    )
    flash_bytes = (
        _FLASH_BYTES[size] + bands * _BAND_FLASH_BYTES + _NORMALIZE_FLASH_BYTES[spec.normalization]
    )
    return FrontEndCost(cycles, flash_bytes, size * _RAM_BYTES_PER_FFT_SAMPLE + _STATE_BYTES)


def _estimate_kapre(spec: FrontEnd) -> FrontEndCost:
    size, bands = spec.fft_size, spec.mel_bands
    frame_cycles = size * (231 + 0.864 * size) + 82 * bands  # silent bins take a little less
    return FrontEndCost(
        cycles=round(spec.frames * frame_cycles) + 20_000,
        flash_bytes=1925 + round(7.15 * size) + 2 * bands,
        ram_bytes=size * _RAM_BYTES_PER_FFT_SAMPLE + _STATE_BYTES,
    )
