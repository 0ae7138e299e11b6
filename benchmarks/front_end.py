"""The front end's modelled cycles, flash and RAM, its host speed, and its distance from librosa.

python benchmarks/front_end.py [FOLDER_OF_RECORDINGS ...] [--cmsis-dsp LIBRARY.a]

The library is your own build of CMSIS-DSP, for the Cortex-M4 with hard floats.
"""

import argparse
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
from stapes_agent.emulator.bare import run_function
from stapes_agent.emulator.timings import NRF52840_TIMINGS, PESSIMISTIC_TIMINGS, Timings
from stapes_datasets.prepare import read_labelled
from stapes_firmware.front_end import log_mel, normalize

HOST_CLIPS = 4000
BANDS = (16, 32, 32, 40)  # for each of FFT_SIZES

# Each of CMSIS-DSP's real FFTs: its sample type and full scale, its set-up, and its call.
PEER_FFTS = {
    "float": (
        np.float32,
        1.0,
        "arm_rfft_fast_init_{size}_f32(state)",
        "arm_rfft_fast_f32(state, samples, spectrum, 0)",
    ),
    "q15": (
        np.int16,
        32768,
        "arm_rfft_init_{size}_q15(state, 0, 1)",
        "arm_rfft_q15(state, samples, spectrum)",
    ),
}
PEER_DRIVER = """
#pragma clang diagnostic ignored "-Wdeprecated-non-prototype"
int {set_up_name}(), {call_name}();
void run(char *memory) {{
    void *state[16], *spectrum = memory;
    {set_up};
    for (int frame = 1; frame <= {frames}; frame++) {{
        void *samples = memory + frame * {stride_bytes};
        {call};
    }}
}}
"""


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|")


def on_the_chip() -> None:
    print_row("FFT", "Bands", "Cycles a frame", "The same in the image", "Flash", "RAM")
    pcm = voice(np.random.default_rng(0), 16000, 9000)[None]
    for fft_size, bands in zip(FFT_SIZES, BANDS, strict=True):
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


def peer_fft_cycles(library: Path, kind: str, size: int, timings: Timings) -> int:
    """For each frame once the cache is warm, with no set-up. The spectrum is checked."""
    dtype, full_scale, set_up, call = PEER_FFTS[kind]
    set_up = set_up.format(size=size)
    samples = np.random.default_rng(0).uniform(-0.5, 0.5, size)
    frame = np.pad(samples * full_scale, (0, size)).astype(dtype)  # q15 writes both halves
    names = {"set_up_name": set_up.partition("(")[0], "call_name": call.partition("(")[0]}
    cycles = {}
    for frames in (2, 10):
        driver = PEER_DRIVER.format(
            set_up=set_up, call=call, frames=frames, stride_bytes=frame.nbytes, **names
        )
        memory, cycles[frames] = run_function(
            {"driver.c": driver},
            "run",
            frame.tobytes() * (frames + 1),
            timings,
            libraries=[library],
        )
    found = np.frombuffer(memory, dtype, size)[2:].astype(float).view(complex)
    exact = np.fft.rfft(samples)[1:-1]
    if abs(np.vdot(found, exact)) < 0.99 * np.linalg.norm(found) * np.linalg.norm(exact) + 1e-9:
        sys.exit(f"the {kind} FFT of {library} gave a wrong spectrum")
    return (cycles[10] - cycles[2]) // 8


def against_cmsis_dsp(library: Path) -> None:
    titles = (title for kind in PEER_FFTS for title in (f"{kind} FFT", "Share", "Pessimistic"))
    print_row("FFT", "Bands", "Our whole frame", *titles)
    pcm = voice(np.random.default_rng(0), 16000, 9000)[None]
    cores = (NRF52840_TIMINGS, *PESSIMISTIC_TIMINGS)
    for fft_size, bands in zip(FFT_SIZES, BANDS, strict=True):
        spec = make_spec(fft_size=fft_size, mel_bands=bands)
        ours = np.array([features_on_m4(spec, pcm, [256], timings=core)[1] for core in cores])
        ours //= spec.frames
        cells = []
        for kind in PEER_FFTS:
            theirs = [peer_fft_cycles(library, kind, fft_size, core) for core in cores]
            share, *pessimistic = ours / theirs
            cells += [f"{theirs[0]:,}", f"{share:.2f}", f"{max(pessimistic):.2f}"]
        print_row(fft_size, bands, f"{ours[0]:,}", *cells)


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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="*", type=Path)
    parser.add_argument("--cmsis-dsp", type=Path, metavar="LIBRARY.a")
    options = parser.parse_args()
    on_the_chip()
    if options.cmsis_dsp:
        against_cmsis_dsp(options.cmsis_dsp.resolve())
    on_the_host()
    if options.recordings:
        against_librosa(options.recordings)
