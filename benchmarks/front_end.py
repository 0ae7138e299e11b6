"""The front end's modelled cycles, flash and RAM, its host speed, and its distance from librosa.

python benchmarks/front_end.py [FOLDER_OF_RECORDINGS ...]
"""

import sys
import time
from pathlib import Path

import numpy as np

sys.path.pop(0)  # or this file would hide the tests' `front_end`
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from front_end.on_board import measured_cost
from front_end.on_m4 import features_on_m4
from front_end.reference import decibels, errors_within, librosa_decibels
from front_end.signals import FFT_SIZES, make_spec, voice
from stapes_datasets.prepare import read_labelled
from stapes_firmware.front_end import log_mel, normalize

HOST_CLIPS = 4000


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|")


def on_the_chip() -> None:
    print_row("FFT", "Bands", "Cycles a frame", "The same in the image", "Flash", "RAM")
    pcm = voice(np.random.default_rng(0), 16000, 9000)[None]
    for fft_size, bands in zip(FFT_SIZES, (16, 32, 32, 40), strict=True):
        spec = make_spec(fft_size=fft_size, mel_bands=bands)
        cycles, cost = features_on_m4(spec, pcm, [256])[1], measured_cost(spec)
        figures = (
            cycles // spec.frames,
            cost.cycles // spec.frames,
            cost.flash_bytes,
            cost.ram_bytes,
        )
        print_row(fft_size, bands, *(f"{figure:,}" for figure in figures))
    spec = make_spec()
    plain_cycles = features_on_m4(spec, pcm, [256], portable=True)[1]
    print(f"Plain C at FFT 512 with 32 bands: {plain_cycles // spec.frames:,} cycles a frame")


def on_the_host() -> None:
    spec = make_spec(normalization="band_mean")
    pcm = np.random.default_rng(0).integers(-9000, 9000, (HOST_CLIPS, 16000), np.int16)
    log_mel(spec, pcm[:1])  # builds the library
    start_s = time.process_time()
    levels = log_mel(spec, pcm)
    middle_s = time.process_time()
    normalize(spec, levels)
    print(
        f"{HOST_CLIPS} one-second clips, in CPU time: log_mel {1e3 * (middle_s - start_s):.0f} ms, "
        f"band_mean {1e3 * (time.process_time() - middle_s):.0f} ms"
    )


def against_librosa(folders: list[Path]) -> None:
    print_row("Set", "Clips", "Within 40 dB: 99%", "worst", "Within 64 dB: 99%", "worst")
    spec = make_spec()
    for folder in folders:
        errors: dict[int, list[np.ndarray]] = {40: [], 64: []}
        clips = 0
        for batch in read_labelled(folder, 1000):
            ours, exact = decibels(spec, batch.windows), librosa_decibels(spec, batch.windows)
            clips += len(ours)
            for depth_db, found in errors.items():
                found.append(errors_within(depth_db, ours, exact))
        figures = [np.quantile(np.concatenate(found), [0.99, 1]) for found in errors.values()]
        print_row(folder.name, clips, *(f"{db:.2f}" for db in np.concatenate(figures)))


if __name__ == "__main__":
    on_the_chip()
    on_the_host()
    if sys.argv[1:]:
        against_librosa([Path(folder) for folder in sys.argv[1:]])
