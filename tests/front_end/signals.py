"""Seeded specs, and clips from the gentle to the worst case."""

import numpy as np

from stapes_core.front_end import FrontEnd

FFT_SIZES = (128, 256, 512, 1024)


def make_spec(**genes):
    usual = {
        "sample_rate_hz": 16000,
        "clip_samples": 16000,
        "fft_size": 512,
        "hop_samples": 320,
        "mel_bands": 32,
    }
    return FrontEnd(**usual | genes)


def random_spec(seed, frames=12):
    """Seeds 0 to 11 cover every FFT size with every normalisation."""
    rng = np.random.default_rng(seed)
    fft_size = FFT_SIZES[seed % 4]
    hops = [rng.integers(1, 20), fft_size, *rng.integers(fft_size // 4, 2 * fft_size, 4)]
    hop = int(rng.choice(hops))
    return FrontEnd(
        sample_rate_hz=int(rng.choice([8000, 16000])),
        clip_samples=fft_size + frames * hop - int(rng.integers(1, hop + 1)),
        fft_size=fft_size,
        hop_samples=hop,
        mel_bands=int(rng.choice([4, 64, *rng.integers(5, 64, 3)])),
        normalization=("none", "peak", "band_mean")[seed % 3],
    )


def to_pcm(samples):
    return np.rint(samples).clip(-32768, 32767).astype(np.int16)


def square(phases):
    return np.where(np.cos(phases) >= 0, 32767, -32768).astype(np.int16)


def voice(rng, samples, peak):
    """Gliding harmonics that fall by 12 dB an octave, swelling and fading, over faint breath."""
    time = np.arange(samples) / samples
    phase = np.cumsum(rng.uniform(0.04, 0.09) * (1 + 0.2 * time))
    sound = sum(np.sin(n * phase) / n**2 for n in range(1, 29)) + rng.normal(0, 0.002, samples)
    sound *= np.sin(np.pi * time) ** 4
    return to_pcm(peak * sound / abs(sound).max())


def hard_clips(rng, samples):
    time = np.arange(samples)
    return {
        "silence": np.zeros(samples, np.int16),
        "lowest": np.full(samples, -32768, np.int16),
        "highest": np.full(samples, 32767, np.int16),
        "nyquist": square(np.pi * time),
        "square": square(rng.uniform(0, np.pi) * time),
        "one_lsb": rng.integers(-1, 2, samples).astype(np.int16),
        "extremes": rng.choice(np.array([-32768, 32767], np.int16), samples),
        "clicks": to_pcm((rng.random(samples) < 0.005) * 2 ** rng.uniform(0, 15, samples)),
        "swell": to_pcm(rng.normal(0, 1, samples) * 2 ** (17 * time / samples - 2)),
        "voice": voice(rng, samples, 20000),
    }


def largest_bin_frames(fft_size):
    """For each bin and eighth of a turn, the frame that makes that part of that bin largest."""
    turns = np.outer(np.arange(fft_size // 2 + 1), np.arange(fft_size)) / fft_size
    return np.concatenate([square(2 * np.pi * (turns + eighth / 8)) for eighth in range(8)])
