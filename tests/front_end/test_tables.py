import itertools

import numpy as np
import pytest

from front_end.reference import triangles
from front_end.signals import FFT_SIZES, make_spec
from stapes_firmware.front_end import tables

EVERY_BANK = [
    make_spec(sample_rate_hz=rate_hz, fft_size=fft_size, mel_bands=bands)
    for rate_hz, fft_size, bands in itertools.product((8000, 16000), FFT_SIZES, range(4, 65))
]


def test_no_value_is_near_enough_to_a_tie_for_libm_to_matter(monkeypatch):
    margins = []
    nearest = tables.nearest

    def recording(values):
        margins.append(abs(values % 1 - 0.5).min())
        return nearest(values)

    monkeypatch.setattr(tables, "nearest", recording)
    for fft_size in FFT_SIZES:
        tables.fft_tables.__wrapped__(fft_size)
    for spec in EVERY_BANK:
        tables.mel_edges(spec)
    assert len(margins) > len(EVERY_BANK)
    assert min(margins) > 1e-6  # values are under 2^20, where a double's last bit is 2e-10


def test_no_band_is_empty():
    for spec in EVERY_BANK:
        usable = triangles(spec)[:, 1:-1]
        assert usable.sum(axis=1).min() > 0.25, spec


def test_each_weight_overflows_just_after_its_last_bin():
    for spec in EVERY_BANK:
        first_bin, slopes = tables.mel_slopes(spec)
        weights, steps = slopes.astype(np.int64).reshape(-1, 2).T
        counts = np.where(steps, -((weights - 2**32) // np.maximum(steps, 1)), 0)
        corners = np.ceil(tables.mel_edges(spec) / tables.EDGE_STEPS_PER_BIN)
        assert np.array_equal(first_bin + counts.cumsum(), corners[1:]), spec
        assert first_bin >= 1
        assert corners[-1] == spec.fft_size // 2


@pytest.mark.parametrize("fft_size", FFT_SIZES)
def test_the_last_pass_writes_each_bin_once(fft_size):
    bins = tables.fft_tables(fft_size).last_slots[3::4].astype(int)
    quarter, eighth = fft_size // 4, fft_size // 8
    written = [*bins, *(quarter + bins), *(quarter - bins), *(2 * quarter - bins)]
    assert sorted([*written, eighth, 2 * eighth, 3 * eighth]) == list(range(1, 2 * quarter))
