"""Small made-up recordings, written in any format."""

import wave
import zipfile
import zlib

import av
import numpy as np


def word(name, duration_s=0.3, rate_hz=16_000):
    """A burst of a few partials that differs for every name."""
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    time = np.arange(round(duration_s * rate_hz)) / rate_hz
    partials = sum(np.sin(2 * np.pi * hz * time) for hz in rng.uniform(200, 2500, 3))
    return 0.15 * partials * np.minimum(1, np.minimum(time, duration_s - time) / 0.02)


def to_pcm(samples):
    return np.rint(np.asarray(samples) * 32768).clip(-32768, 32767).astype(np.int16)


def write_wav(path, samples, rate_hz=16_000):
    """`samples` is [time] or [channels, time], with full scale at 1."""
    pcm = np.atleast_2d(to_pcm(samples))
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((len(pcm), 2, rate_hz, 0, "NONE", ""))
        file.writeframes(pcm.T.tobytes())
    return path


def write_encoded(path, samples, rate_hz, codec):
    channels = np.ascontiguousarray(np.atleast_2d(samples), np.float32)
    layout = {1: "mono", 2: "stereo", 6: "5.1"}[len(channels)]
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=rate_hz, layout=layout)
        stream.codec_context.options = {"strict": "experimental"}
        frame = av.AudioFrame.from_ndarray(channels, format="fltp", layout=layout)
        frame.sample_rate, frame.pts = rate_hz, 0
        container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def names(template, labels=("yes", "no"), speakers=("alice", "bob", "carol"), takes=3):
    """Path -> (label, speaker). `count` runs through the whole set."""
    clips = [(a, s, t) for a in labels for s in speakers for t in range(1, takes + 1)]
    return {
        template.format(label=label, speaker=speaker, take=take, count=count): (label, speaker)
        for count, (label, speaker, take) in enumerate(clips, start=1)
    }


def write_set(root, paths):
    for path in paths:
        write_wav(root / path, word(path))
    return root


def touch_set(root, paths):
    """Layouts are read from names alone."""
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).touch()
    return root


def zip_folder(folder, archive, prefix=""):
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
        for path in sorted(folder.rglob("*"), reverse=True):
            packed.write(path, prefix + path.relative_to(folder).as_posix())
    return archive
