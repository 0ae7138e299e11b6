"""Small models, and their bundles."""

import subprocess
import sys

import numpy as np

from compiler.graphs import GraphBuilder
from front_end.signals import make_spec, voice
from stapes_firmware import classifier
from stapes_firmware.bundle import write_bundle
from stapes_firmware.graph import Graph, Op, OpKind, Tensor
from stapes_firmware.tflite_file import write_tflite

SPEC = make_spec(
    sample_rate_hz=8000, clip_samples=4000, fft_size=256, hop_samples=160, mel_bands=12
)
COMPILERS = {"cc": ["cc"], "clang": [sys.executable, "-m", "ziglang", "cc", "-O2"]}


def random_graph(spec=SPEC, labels=3, seed=0):
    builder = GraphBuilder((spec.frames, 1, spec.mel_bands), seed).conv(8, (3, 1))
    return builder.depthwise((5, 1), stride=(2, 1)).conv(12).global_pool().dense(labels).graph()


def pitch_graph():
    """Its three logits are the peaks of the low, middle and high thirds of `SPEC`'s bands."""

    def tensor(shape, scale, data=None):
        return Tensor(shape, np.array([scale], np.float32), data=data)

    frames = tensor((1, SPEC.frames, 12, 1), 0.05)
    peaks, logits = tensor((1, 1, 3, 1), 0.05), tensor((1, 3), 0.05)
    size = (SPEC.frames, 4)
    pool = Op(OpKind.MAX_POOL_2D, (frames,), peaks, stride=size, pool_size=size)
    return Graph(frames, (pool, Op(OpKind.RESHAPE, (peaks,), logits)), logits)


def export(folder, graph, labels=("low", "mid", "high"), spec=SPEC, **changes):
    clip = voice(np.random.default_rng(0), spec.clip_samples, 9000)
    arguments = {
        "tflite": write_tflite(graph),
        "spec": spec,
        "labels": labels,
        "window_ms": 1000 * spec.clip_samples // spec.sample_rate_hz,
        "known_clip": clip,
        "known_logits": classifier.logits(spec, graph, clip[None])[0],
        "report": {"candidate": {"val_accuracy": 0.9}},
    }
    write_bundle(folder, **arguments | changes)
    return folder


def build_and_run(folder, command, files=None):
    files = files or sorted(file.name for file in folder.glob("*.c"))
    built = subprocess.run(
        [*command, *files, "-o", "t"], cwd=folder, capture_output=True, text=True
    )
    assert (built.returncode, built.stderr) == (0, "")
    return subprocess.run(folder / "t", capture_output=True)
