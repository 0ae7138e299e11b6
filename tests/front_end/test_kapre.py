"""The `paper` preset's front end: near kapre's arithmetic, and the same bytes everywhere."""

import hashlib
import itertools
import subprocess

import numpy as np
import pytest
from pydantic import ValidationError

from front_end.on_board import measured_cost
from front_end.on_m4 import driver_sources, features_in, features_on_m4, memory_for
from front_end.signals import hard_clips, make_spec, square, voice
from front_end.test_same_bytes import MAIN
from stapes_core.errors import StapesError
from stapes_core.front_end import FrontEnd
from stapes_firmware.front_end import estimate_front_end, features, kapre_tables
from stapes_firmware.front_end.samples import front_end_samples
from stapes_firmware.toolchain import write_sources, zig

FFT_SIZES = range(64, 513, 16)


def random_spec(fft_size, db):
    rng = np.random.default_rng(fft_size)
    return FrontEnd.kapre(fft_size, int(rng.integers(64, 397)), int(rng.integers(32, 97)), db)


def hard_batch():
    return np.stack([*hard_clips(np.random.default_rng(0), 8000).values()])


def mel_magnitudes(spec, pcm):
    """As kapre has them; tests/paper compares with kapre itself."""
    librosa = pytest.importorskip("librosa")
    frames = np.lib.stride_tricks.sliding_window_view(pcm / 32768, spec.fft_size, axis=1)
    windowed = frames[:, :: spec.hop_samples] * np.hanning(spec.fft_size + 1)[:-1]
    bank = librosa.filters.mel(sr=8000, n_fft=spec.fft_size, n_mels=spec.mel_bands, fmax=8000)
    return abs(np.fft.rfft(windowed)) @ bank.T


@pytest.mark.filterwarnings("ignore:Empty filters")
@pytest.mark.parametrize("fft_size", FFT_SIZES)
def test_every_value_is_within_a_step_of_the_float_one(fft_size):
    pcm = hard_batch()
    exact = mel_magnitudes(random_spec(fft_size, False), pcm)
    for scale in (0.05, 1e-3, 1e-5):
        steps = features(random_spec(fft_size, False), pcm, scale) + 128.0
        assert abs(steps - (exact / scale).clip(max=255)).max() < 1
    decibels = (features(random_spec(fft_size, True), pcm) - 72.0) / 4
    assert abs(decibels - 10 * np.log10(exact.clip(min=1e-5))).max() < 0.25


@pytest.mark.parametrize(("fft_size", "db"), [(64, True), (80, False), (112, False), (496, True)])
def test_the_chip_gives_the_hosts_bytes_in_any_chunks(fft_size, db):
    spec, pcm = random_spec(fft_size, db), hard_batch()[[1, 4, 7, 8]]
    on_chip = features_on_m4(spec, pcm, [0, 1, 37, 700], input_scale=1e-3)[0]
    assert np.array_equal(on_chip, features(spec, pcm, 1e-3))


@pytest.mark.parametrize("db", [False, True])
def test_no_undefined_behaviour(db, tmp_path):
    spec = FrontEnd.kapre(512, 396, 96, db)
    loudest = square(2 * np.pi * np.outer([1, 2, 8, 16, 64, 255], np.arange(8000)) / 512)
    pcm = np.concatenate([hard_batch(), loudest])
    write_sources({**driver_sources(spec, len(pcm), [77], 0.01), "main.c": MAIN}, tmp_path)
    checks = ["-O0", "-fsanitize=undefined", "-fsanitize-trap=undefined"]
    zig("cc", *checks, "main.c", "-o", "main", cwd=tmp_path)
    done = subprocess.run(
        tmp_path / "main", input=memory_for(spec, pcm), capture_output=True, check=True
    )
    found = features_in(done.stdout, spec, pcm)
    assert np.array_equal(found, features(spec, pcm, 0.01))
    assert not db or found[-6:].max(axis=(1, 2)).min() > 72  # a wrap would read as quiet


@pytest.mark.parametrize(("fft_size", "db"), [(80, False), (208, True), (464, False)])
def test_the_estimate_is_near_the_boards_figures(fft_size, db):
    spec = random_spec(fft_size, db)
    estimate, measured = estimate_front_end(spec), measured_cost(spec, 1e-3)
    assert estimate.cycles == pytest.approx(measured.cycles, rel=0.1)
    assert estimate.flash_bytes == pytest.approx(measured.flash_bytes, rel=0.05)
    assert estimate.ram_bytes == measured.ram_bytes


def test_no_table_value_is_near_enough_to_a_tie_for_libm_to_matter(monkeypatch):
    margins = []

    def recording(values):
        # In units of the last bit of the table's largest value.
        margins.append(abs(values % 1 - 0.5).min() / np.spacing(abs(values).max()))
        assert values.min() < 0 or values.max() < 2**16
        return np.rint(values)

    monkeypatch.setattr(kapre_tables, "nearest", recording)
    for fft_size, bands in itertools.product(FFT_SIZES, range(4, 97)):
        kapre_tables.kapre_tables.__wrapped__(fft_size, bands)
    assert min(margins) > 100


def test_the_bytes_that_exported_models_rely_on_stay_the_same():
    time = np.arange(8000)
    pcm = ((time**2 * 7919 % 65536 - 32768) >> (time // 500)).astype(np.int16)[None]
    digest = hashlib.sha256(features(FrontEnd.kapre(112, 256, 44), pcm, 1e-4))
    digest.update(features(FrontEnd.kapre(496, 144, 96, db=True), pcm))
    assert digest.hexdigest()[:16] == "537888e4106f957e"


def test_linear_mel_needs_a_scale():
    with pytest.raises(StapesError, match="input scale"):
        features(FrontEnd.kapre(80, 304, 52), hard_batch())


@pytest.mark.parametrize(
    "genes", [{"fft_size": 80}, {"mel_bands": 65}, {"mel": "kapre_db"}, {"fft_size": 100}]
)
def test_genes_that_no_code_computes_are_refused(genes):
    with pytest.raises(ValidationError):
        make_spec(**genes)


@pytest.mark.parametrize("samples", [3001, 12000, 24000])
def test_a_whole_clip_is_stretched_to_8000_points_without_its_padding(samples):
    signal = pytest.importorskip("scipy.signal")
    clip = voice(np.random.default_rng(0), samples, 9000)
    clip[[0, -1]] = 1
    windows = np.stack([np.pad(clip, (700, 24_700 - samples)), np.zeros(25_400, np.int16)])
    stretched, silence = front_end_samples(FrontEnd.kapre(80, 304, 52), windows)
    assert abs(stretched - signal.resample(clip.astype(float), 8000)).max() < 2  # Nyquist differs
    assert not silence.any()
