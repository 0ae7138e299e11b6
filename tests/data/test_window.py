import numpy as np
import pytest

from data.recordings import to_pcm, word
from stapes_datasets.audio import load_audio
from stapes_datasets.window import Extent, choose_window, cut_window, find_sound


def take(sound, rng, length_s, noise=0.003):
    """The sound somewhere in a room with hum, and the record button at both ends."""
    count = int(length_s * 16_000)
    samples = rng.normal(0, noise, count) + 3 * noise * np.sin(np.arange(count) * np.pi / 160)
    samples[100:400] += rng.uniform(-0.9, 0.9, 300)
    samples[-900:-100] += rng.uniform(-0.5, 0.5, 800)
    start = rng.integers(6_000, count - len(sound) - 6_000)
    samples[start : start + len(sound)] += sound
    return to_pcm(samples), start


def start_of(window, pcm):
    return pcm.tobytes().index(window.tobytes()) // 2


@pytest.mark.parametrize("gain", [1, 0.05])
def test_words_anywhere_in_long_takes_come_out_whole(gain):
    rng = np.random.default_rng(0)
    sounds = [gain * word(str(index), rng.uniform(0.2, 0.7)) for index in range(60)]
    takes = [take(sound, rng, rng.uniform(2, 6), 0.003 * gain) for sound in sounds]
    window_ms, _ = choose_window([find_sound(pcm) for pcm, _ in takes], ["a", "b"] * 30)
    assert 700 <= window_ms <= 900
    for sound, (pcm, start) in zip(sounds, takes, strict=True):
        assert 0 <= start - start_of(cut_window(pcm, window_ms), pcm) <= 16 * window_ms - len(sound)


def test_a_pause_within_a_phrase_is_kept():
    phrase = np.concatenate([word("turn", 0.25), np.zeros(6_400), 0.5 * word("on", 0.2)])
    pcm, start = take(phrase, np.random.default_rng(0), 4)
    sound = find_sound(pcm)
    assert sound.start_ms == pytest.approx(start / 16, abs=20)
    assert sound.sound_ms == pytest.approx(850, abs=30)


@pytest.mark.parametrize("noise", [0, 0.003])
def test_a_click_is_a_sound_when_there_is_no_other(noise):
    rng = np.random.default_rng(0)
    samples = rng.normal(0, noise, 64_000)
    samples[50_000:50_200] += rng.uniform(-0.8, 0.8, 200)
    sound = find_sound(to_pcm(samples))
    assert 3_100 <= sound.start_ms < sound.end_ms <= 3_160


@pytest.mark.parametrize("start", [0, 59_200])
@pytest.mark.parametrize("noise", [0, 0.003])
def test_a_word_at_the_very_edge_is_no_thump(start, noise):
    samples = np.random.default_rng(0).normal(0, noise, 64_000)
    samples[start : start + 4_800] += word("a", 0.3)
    sound = find_sound(to_pcm(samples))
    assert (sound.start_ms, sound.sound_ms) == pytest.approx((start / 16, 300), abs=20)


def test_a_short_clip_is_centred():
    pcm = to_pcm(word("a", 0.3))
    assert np.array_equal(cut_window(pcm, 500), np.pad(pcm, 1_600))


def test_a_sound_longer_than_the_window_gives_its_loudest_part():
    pcm = to_pcm(np.concatenate([0.3 * word("a", 2), word("a", 0.5), 0.3 * word("a", 1)]))
    assert start_of(cut_window(pcm, 500), pcm) == pytest.approx(32_000, abs=320)


def test_any_samples_give_a_window_of_the_right_length():
    rng = np.random.default_rng(0)
    for _ in range(300):
        count = int(rng.choice([1, 159, 1_601, 4_000, 20_000])) + rng.integers(0, 200)
        mask = np.repeat(rng.random(count // 400 + 1) < rng.random(), 400)[:count]
        pcm = (rng.integers(-32768, 32768, count) * mask >> rng.integers(0, 17)).astype(np.int16)
        window_ms = 10 * int(rng.integers(10, 120))
        assert cut_window(pcm, window_ms).shape == (16 * window_ms,)


def extents(count, length_ms, sound_ms):
    return [Extent(length_ms, 0, sound_ms)] * count


@pytest.mark.parametrize(
    ("by_label", "expected_ms"),
    [
        ({"a": extents(45, 1000, 300) + extents(5, 700, 300), "b": extents(50, 1024, 400)}, 1000),
        ({"a": extents(50, 3000, 300), "b": extents(50, 3000, 450)}, 600),
        ({"bark": extents(50, 5000, 300), "rain": extents(50, 5015, 5010)}, 5000),
        ({"a": extents(40, 3000, 450), "background": extents(10, 60_000, 60_000)}, 600),
        ({"a": extents(20, 3000, 450) + extents(1, 9000, 6000), "b": extents(9, 2500, 450)}, 600),
        ({"a": extents(500, 3000, 450), "a rare long phrase": extents(5, 3000, 1450)}, 1600),
        ({"a": extents(9, 60_000, 60_000), "b": extents(9, 45_000, 45_000)}, 10_000),
    ],
)
def test_the_window_follows_the_data(by_label, expected_ms):
    labels = [label for label, group in by_label.items() for _ in group]
    everything = [extent for group in by_label.values() for extent in group]
    assert choose_window(everything, labels)[0] == expected_ms


def test_real_digits_in_noisy_takes_keep_their_energy(shared_data):
    rng = np.random.default_rng(0)
    paths = sorted((shared_data / "fsdd").glob("*.wav"))[::15]
    sounds = [load_audio(path).pcm / 32768 for path in paths]
    takes = [take(sound, rng, 4, noise=0.1 * sound.std()) for sound in sounds]
    window_ms, _ = choose_window([find_sound(p) for p, _ in takes], [p.name[0] for p in paths])
    assert 600 <= window_ms <= 1_200
    kept = []
    for sound, (pcm, start) in zip(sounds, takes, strict=True):
        first = start_of(cut_window(pcm, window_ms), pcm) - start
        inside = sound[max(first, 0) : max(first + 16 * window_ms, 0)]
        kept.append((inside @ inside) / (sound @ sound))
    assert np.mean(np.array(kept) > 0.99) >= 0.98
