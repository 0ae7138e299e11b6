import numpy as np

from stapes_workers.rerecording import amplified, rerecorded

TONE = (3000 * np.sin(np.arange(4000) / 5) * (np.arange(4000) < 2000)).astype(np.int16)
CLIPS = np.tile(TONE, (200, 1))


def test_a_loud_clip_saturates_and_never_wraps():
    clip = np.int16([[-5000, -100, 0, 100, 5000]])
    assert amplified(clip, 20).tolist() == [[-32768, -1000, 0, 1000, 32767]]
    assert amplified(clip, -20).tolist() == [[-500, -10, 0, 10, 500]]


def test_rerecordings_span_the_levels_keep_the_sound_and_follow_their_seed():
    copies = rerecorded(CLIPS, None, np.random.default_rng(0))
    gains_db = 20 * np.log10(copies.std(1) / TONE.std())
    assert -21 < gains_db.min() < -18 and 18 < gains_db.max() < 22
    changed = copies[(copies != TONE).any(1)]
    assert 0.55 < len(changed) / len(copies) < 0.75
    assert 0.6 < np.mean(changed[:, 3000:].any(1)) < 0.8, "most, but not all, have noise"
    peaks = np.abs(np.fft.rfft(copies)).argmax(1)
    assert np.mean(peaks == np.abs(np.fft.rfft(TONE)).argmax()) > 0.95
    np.testing.assert_array_equal(copies, rerecorded(CLIPS, None, np.random.default_rng(0)))


def test_the_sets_own_background_is_mixed_in_however_short():
    hum = np.tile(np.int16([900, -900]), 50)
    tails = rerecorded(CLIPS, hum, np.random.default_rng(0))[:, 3000:]
    assert 0.15 < np.mean(np.abs(np.fft.rfft(tails)).argmax(1) == 500) < 0.35


def test_silence_stays_silent():
    assert not rerecorded(np.zeros((9, 100), np.int16), None, np.random.default_rng(0)).any()
