"""The assembly on the emulated Cortex-M4, and the C under a sanitiser, against the host."""

import subprocess

import numpy as np
import pytest

from front_end.on_m4 import driver_sources, features_in, features_on_m4, memory_for
from front_end.signals import FFT_SIZES, hard_clips, largest_bin_frames, make_spec, random_spec
from stapes_firmware.front_end import features
from stapes_firmware.toolchain import write_sources, zig

MAIN = """
#include <stdio.h>
#include "driver.c"
static memory_t memory;
int main(void) {
    while (fread(&memory, sizeof memory, 1, stdin)) {
        run(&memory);
        fwrite(&memory, sizeof memory, 1, stdout);
    }
}
"""


def hard_batch(spec, seed):
    return np.stack([*hard_clips(np.random.default_rng(seed), spec.clip_samples).values()])


@pytest.mark.parametrize("seed", range(24))
def test_any_spec_in_any_chunks(seed):
    spec = random_spec(seed, frames=5)
    pcm = hard_batch(spec, seed)
    chunks = [0, *np.rint(2 ** np.random.default_rng(seed).uniform(0, 12, 6)).astype(int)]
    assert np.array_equal(features_on_m4(spec, pcm, chunks)[0], features(spec, pcm))


@pytest.mark.parametrize("fft_size", FFT_SIZES)
def test_the_largest_bins(fft_size):
    spec = make_spec(fft_size=fft_size, clip_samples=fft_size, mel_bands=64, normalization="none")
    frames = largest_bin_frames(fft_size).reshape(8, -1, fft_size)
    # Multiples of a 16th of the rate have the largest parts, and bin 1 has the DC added.
    pcm = np.concatenate([*frames[:, :: fft_size // 16], frames[:, 1]])
    assert np.array_equal(features_on_m4(spec, pcm, [fft_size])[0], features(spec, pcm))


def test_the_plain_c_on_a_32_bit_core():
    spec = random_spec(2, frames=5)
    pcm = hard_batch(spec, 0)
    plain, plain_cycles = features_on_m4(spec, pcm, [100], portable=True)
    assert np.array_equal(plain, features(spec, pcm))
    assert plain_cycles > features_on_m4(spec, pcm, [100])[1]


@pytest.mark.parametrize("fft_size", FFT_SIZES)
def test_no_undefined_behaviour(fft_size, tmp_path):
    spec = make_spec(
        fft_size=fft_size, clip_samples=fft_size, mel_bands=64, normalization="band_mean"
    )
    pcm = np.concatenate([largest_bin_frames(fft_size), hard_batch(spec, 0)])
    write_sources({**driver_sources(spec, len(pcm), [77]), "main.c": MAIN}, tmp_path)
    files = ["main.c", *(file.name for file in tmp_path.glob("stapes_*.c"))]
    checks = ["-O0", "-fsanitize=undefined", "-fsanitize-trap=undefined"]
    zig("cc", *checks, *files, "-o", "main", cwd=tmp_path)
    done = subprocess.run(
        tmp_path / "main", input=memory_for(spec, pcm), capture_output=True, check=True
    )
    assert np.array_equal(features_in(done.stdout, spec, pcm), features(spec, pcm))
