import struct
from pathlib import Path

import av
import numpy as np
import pytest

from data.recordings import to_pcm, word, write_encoded, write_wav
from stapes_core.errors import StapesError
from stapes_datasets import audio
from stapes_datasets.audio import at_rate, load_audio, load_window


def likeness(pcm, expected):
    """The gain at which `pcm` holds `expected`, at the best lag."""
    return np.correlate(np.pad(pcm / 32768, 500), expected).max() / (expected @ expected)


@pytest.mark.parametrize(
    ("suffix", "codec", "rate_hz", "channels"),
    [
        ("wav", "pcm_u8", 8_000, 1),
        ("wav", "pcm_mulaw", 8_000, 1),
        ("wav", "pcm_s16le", 11_025, 2),
        ("wav", "pcm_s24le", 96_000, 6),
        ("wav", "pcm_s32le", 48_000, 1),
        ("wav", "pcm_f32le", 44_100, 2),
        ("wav", "pcm_f64le", 22_050, 1),
        ("flac", "flac", 44_100, 2),
        ("ogg", "vorbis", 44_100, 2),
        ("ogg", "libopus", 48_000, 1),
        ("mp3", "libmp3lame", 44_100, 1),
        ("m4a", "aac", 44_100, 2),
        ("m4a", "alac", 48_000, 1),
        ("aiff", "pcm_s16be", 44_100, 1),
    ],
)
def test_every_format_gives_the_same_sound(tmp_path, suffix, codec, rate_hz, channels):
    samples = np.tile(word("a", 0.5, rate_hz), (channels, 1))
    path = write_encoded(tmp_path / f"a.{suffix}", samples, rate_hz, codec)
    decoded = load_audio(path)
    assert decoded.recorded_rate_hz == rate_hz
    assert len(decoded.pcm) == pytest.approx(8_000, abs=500)
    assert likeness(decoded.pcm, word("a", 0.5)) == pytest.approx(1, abs=0.1)
    assert np.array_equal(load_audio(path.rename(tmp_path / "misnamed.wav")).pcm, decoded.pcm)


@pytest.mark.parametrize("gains", [(1,), (1, 1), (1, 0), (0, 1), (1, -1), (0, 1, -1, 1)])
def test_dead_and_inverted_channels_do_not_weaken_the_sound(tmp_path, gains):
    pcm = to_pcm(word("a"))
    path = write_wav(tmp_path / "a.wav", np.outer(gains, pcm / 32768))
    assert np.array_equal(load_audio(path).pcm, pcm)


def test_an_offset_is_removed(tmp_path):
    pcm = load_audio(write_wav(tmp_path / "a.wav", word("a") + 0.2)).pcm
    assert np.abs(pcm - to_pcm(word("a"))).max() < 16


def test_floats_on_an_integer_scale_are_not_clipped(tmp_path):
    path = write_encoded(tmp_path / "a.wav", word("a") * 32768, 16_000, "pcm_f32le")
    assert np.corrcoef(load_audio(path).pcm, word("a"))[0, 1] > 0.9999


@pytest.mark.parametrize("size", [0, 0x7FFFFFFF, 0xFFFFFFFF])
def test_a_streamed_wav_with_no_real_sizes_is_read(tmp_path, size):
    path = write_wav(tmp_path / "a.wav", word("a"))
    data, lie = path.read_bytes(), struct.pack("<I", size)
    path.write_bytes(data[:4] + lie + data[8:40] + lie + data[44:])
    assert np.array_equal(load_audio(path).pcm, to_pcm(word("a")))


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        ("wav", "pcm_s16le"),
        ("flac", "flac"),
        ("m4a", "aac"),
        ("mp3", "libmp3lame"),
        ("ogg", "libopus"),
    ],
)
def test_half_a_file_is_refused(tmp_path, suffix, codec):
    path = write_encoded(tmp_path / f"a.{suffix}", word("a", 4, 48_000), 48_000, codec)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    with pytest.raises(StapesError, match=r"cut short|damaged"):
        load_audio(path)


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda data: b"", "empty"),
        (lambda data: b"not audio\n" * 50, "not audio"),
        (lambda data: data[:4] + struct.pack("<I", 36) + data[8:40] + bytes(4), "no samples"),
        (lambda data: data[:24] + struct.pack("<I", 1) + data[28:], "rate of 1 Hz"),
        (lambda data: data[:22] + bytes(2) + data[24:], "damaged"),
    ],
)
def test_unreadable_files_name_the_reason(tmp_path, damage, reason):
    path = write_wav(tmp_path / "a.wav", word("a"))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(StapesError, match=rf"a\.wav.*{reason}"):
        load_window(path, 1000)


def test_nan_is_refused(tmp_path):
    samples = word("a")
    samples[100] = np.nan
    with pytest.raises(StapesError, match="NaN"):
        load_audio(write_encoded(tmp_path / "a.wav", samples, 16_000, "pcm_f32le"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.wav", "ffconcat version 1.0\nfile other.aac\n"),
        ("a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.aac\n#EXT-X-ENDLIST\n"),
    ],
)
def test_a_playlist_is_not_followed(tmp_path, monkeypatch, name, text):
    monkeypatch.chdir(tmp_path)
    write_encoded(tmp_path / "other.aac", word("a"), 16_000, "aac")
    (tmp_path / name).write_text(text)
    with av.open(name) as unguarded:
        assert next(unguarded.decode(audio=0)).samples
    with pytest.raises(StapesError, match="not audio"):
        load_audio(tmp_path / name)


def test_a_name_is_never_taken_for_a_protocol(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_wav(tmp_path / "other.wav", word("a", 0.5))
    assert len(load_audio(write_wav(Path("concat:other.wav"), word("b", 0.25))).pcm) == 4_000


def test_an_overlong_file_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(audio, "MAX_CLIP_S", 1)
    with pytest.raises(StapesError, match="too long"):
        load_audio(write_wav(tmp_path / "a.wav", word("a", 2)))


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        ("wav", "pcm_f32le"),
        ("flac", "flac"),
        ("m4a", "aac"),
        ("mp3", "libmp3lame"),
        ("ogg", "libopus"),
    ],
)
def test_corrupt_bytes_give_audio_or_a_reason(tmp_path, suffix, codec):
    path = write_encoded(tmp_path / f"a.{suffix}", word("a", 0.2), 16_000, codec)
    clean, rng = np.frombuffer(path.read_bytes(), np.uint8), np.random.default_rng(0)
    refused = 0
    for _ in range(100):
        data = clean.copy()
        data[rng.integers(0, rng.choice([64, len(data)]), 4)] = rng.integers(0, 256, 4)
        path.write_bytes(data.tobytes())
        try:
            assert load_window(path, 500).shape == (8_000,)
        except StapesError:
            refused += 1
    assert refused


@pytest.mark.parametrize("rate_hz", [4_000, 8_000, 12_000, 16_000])
def test_at_rate_treats_each_row_alone(rate_hz):
    clips = to_pcm([[word(f"{row}{column}") for column in range(3)] for row in range(2)])
    batch = at_rate(clips, rate_hz)
    assert batch.dtype == np.int16
    assert batch.shape == (2, 3, rate_hz * 3 // 10)
    assert np.array_equal(batch[1, 2], at_rate(clips[1, 2], rate_hz))


def test_at_rate_keeps_the_band_and_drops_the_rest():
    def tone(hz, rate_hz):
        return to_pcm(0.5 * np.sin(2 * np.pi * hz * np.arange(rate_hz) / rate_hz))

    assert np.abs(at_rate(tone(1000, 16_000), 8_000) - tone(1000, 8_000))[200:-200].max() <= 2
    assert np.abs(at_rate(tone(6000, 16_000), 8_000))[200:-200].max() <= 2
