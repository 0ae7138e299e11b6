"""What the microphone plays, as floats."""

import numpy as np

from front_end.signals import make_spec

RATE_HZ = 48000
LABELS = ("</script><img src=x onerror=alert(1)>", "افتح الباب", "{{ 7 * 7 }}")
WIDE_SPEC = make_spec(clip_samples=8000, fft_size=512, hop_samples=320, mel_bands=16)


def room(seconds, rate_hz=RATE_HZ):
    return np.random.default_rng(0).normal(0, 3e-4, round(seconds * rate_hz))


def beep(pitch_hz, level=0.1, at_s=0.8, lasts_s=0.3, seconds=2.0, rate_hz=RATE_HZ):
    sound, count = room(seconds, rate_hz), round(lasts_s * rate_hz)
    tone = np.sin(2 * np.pi * pitch_hz * np.arange(count) / rate_hz) * np.hanning(count)
    sound[round(at_s * rate_hz) :][:count] += level * tone
    return sound
