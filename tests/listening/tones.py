"""A model that tells tones from noise with no training, and streams for it to hear."""

import numpy as np

from front_end.signals import make_spec
from stapes_core.build import DEFAULT_BUILD
from stapes_firmware.graph import Graph, Op, OpKind, Tensor
from stapes_firmware.listening.host import Listener
from stapes_firmware.listening.settings import default_listening

RATE_HZ = 16000
LABELS = ("low", "middle é", "high", "_unknown_")
SPECS = {
    8000: make_spec(
        sample_rate_hz=8000, clip_samples=4000, fft_size=256, hop_samples=160, mel_bands=12
    ),
    16000: make_spec(
        sample_rate_hz=16000, clip_samples=8000, fft_size=256, hop_samples=320, mel_bands=12
    ),
}
TONES_HZ = {8000: (300, 800, 1600, 3000), 16000: (400, 1200, 2600, 5500)}


def tone_graph(spec):
    """Its logits are the peaks of the quarters of the bands, and the top quarter is unknown."""

    def tensor(shape):
        return Tensor(shape, np.array([0.1], np.float32))

    frames, peaks, logits = tensor((1, spec.frames, 12, 1)), tensor((1, 1, 4, 1)), tensor((1, 4))
    size = (spec.frames, 3)
    pool = Op(OpKind.MAX_POOL_2D, (frames,), peaks, stride=size, pool_size=size)
    return Graph(frames, (pool, Op(OpKind.RESHAPE, (peaks,), logits)), logits)


def tone_listener(rate_hz=16000, spec=None, **changes):
    spec = spec or SPECS[rate_hz]
    graph = tone_graph(spec)
    listening = default_listening(spec, graph, DEFAULT_BUILD, LABELS).model_copy(update=changes)
    return Listener(spec, graph, DEFAULT_BUILD, LABELS, listening)


def stream(seconds, tones=(), rate_hz=16000, noise=100, length_s=0.2):
    """`tones` are (the time of the middle, the label's number) for the model of `rate_hz`."""
    samples = np.random.default_rng(0).normal(0, noise, round(seconds * RATE_HZ))
    time_s = np.arange(len(samples)) / RATE_HZ
    for middle_s, label in tones:
        envelope = np.clip((length_s / 2 - abs(time_s - middle_s)) / 0.02, 0, 1)
        samples += 5000 * envelope * np.sin(2 * np.pi * TONES_HZ[rate_hz][label] * time_s)
    return np.rint(samples).astype(np.int16)


def events_of(listener, pcm):
    return listener.events(listener.hear([pcm]))
