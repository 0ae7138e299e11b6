"""The front end in floats, through librosa or kapre. Levels are in dB above a full-scale sine."""

import librosa
import numpy as np

from stapes_firmware.front_end import log_mel, tables

LOWEST_DB = -121.5


def decibels(spec, pcm):
    return (log_mel(spec, pcm).astype(int) - 115) / 2


def triangles(spec):
    edges = tables.mel_edges(spec) / tables.EDGE_STEPS_PER_BIN
    bins = np.arange(spec.fft_size // 2 + 1)
    return np.array([np.interp(bins, edges[n : n + 3], [0, 1, 0]) for n in range(spec.mel_bands)])


def _to_decibels(power, spec):
    power = power.swapaxes(1, 2) / (spec.fft_size / 4) ** 2
    return librosa.power_to_db(power, amin=10 ** (LOWEST_DB / 10), top_db=None)


def librosa_decibels(spec, pcm):
    """With nothing of ours. It holds where no band is narrower than a bin or reaches bin 1."""
    power = librosa.feature.melspectrogram(
        y=pcm / 32768,
        sr=spec.sample_rate_hz,
        n_fft=spec.fft_size,
        hop_length=spec.hop_samples,
        center=False,
        n_mels=spec.mel_bands,
        fmin=40,
        htk=True,
        norm=None,
    )
    return _to_decibels(power, spec)


def kapre_decibels(spec, pcm):
    """Its own mel layer sums magnitudes, so this puts its parts together around a square."""
    import kapre  # here, since it loads TensorFlow

    layout = {"input_data_format": "channels_last", "output_data_format": "channels_last"}
    stft = kapre.STFT(n_fft=spec.fft_size, hop_length=spec.hop_samples, **layout)
    bank = {
        "sample_rate": spec.sample_rate_hz,
        "n_freq": spec.fft_size // 2 + 1,
        "n_mels": spec.mel_bands,
        "f_min": 40,
        "htk": True,
        "norm": None,
    }
    mel = kapre.ApplyFilterbank("mel", bank, data_format="channels_last")
    power = kapre.Magnitude()(stft((pcm[..., None] / 32768).astype(np.float32))) ** 2
    to_decibels = kapre.MagnitudeToDecibel(amin=10 ** (LOWEST_DB / 10), dynamic_range=200.0)
    return np.asarray(to_decibels(mel(power) / (spec.fft_size / 4) ** 2))[..., 0]


def float_decibels(spec, pcm):
    """For any spec: each frame less its windowed mean, librosa's STFT, and our triangles."""
    frames = librosa.util.frame(
        pcm / 32768, frame_length=spec.fft_size, hop_length=spec.hop_samples
    ).swapaxes(1, 2)
    window = librosa.filters.get_window("hann", spec.fft_size)
    frames = frames - np.average(frames, axis=2, weights=window, keepdims=True)
    bins = librosa.stft(
        frames.reshape(len(pcm), -1), n_fft=spec.fft_size, hop_length=spec.fft_size, center=False
    )
    return _to_decibels(triangles(spec) @ abs(bins) ** 2, spec)


def errors_within(depth_db, ours, exact):
    """The errors of the values that are at most `depth_db` below their clip's loudest."""
    return abs(ours - exact)[exact >= exact.max(axis=(1, 2), keepdims=True) - depth_db]
