"""Keras takes its backend once, so each backend trains in a process of its own: this file."""

import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from stapes_core.config import SearchConfig
from stapes_core.front_end import FrontEnd
from stapes_core.genome import Block, Genome, Head
from stapes_core.layers import unfold

pytestmark = pytest.mark.skipif(not find_spec("jax"), reason="JAX is not installed")

LABELS = 4
FRONT_END = FrontEnd(
    sample_rate_hz=8000, clip_samples=4000, fft_size=256, hop_samples=320, mel_bands=16
)
EVERY_KIND_OF_LAYER = Genome(
    front_end=FRONT_END,
    planar=(Block(kind="conv", channels=2, kernel=3, pool="max"),),
    temporal=(
        Block(kind="separable", channels=8, kernel=5, stride=2, residual=True),
        Block(kind="conv", channels=6, kernel=3),
    ),
    head=Head(hidden_units=8),
)
SMALL = Genome(
    front_end=FRONT_END,
    temporal=(Block(kind="conv", channels=8, kernel=3, stride=2),),
    head=Head(summary="max"),
)


def train_and_save(path):
    from stapes_workers import objective
    from stapes_workers.training import train

    def fit(genome, steps):
        recipe = SearchConfig().recipe(200, final=True).model_copy(update={"steps": steps})
        layers = unfold(genome, LABELS)
        return train(layers, recipe, features[:200], labels[:200], np.random.default_rng(1))

    rng = np.random.default_rng(0)
    labels = rng.integers(LABELS, size=715, dtype=np.int32)  # 515 unseen: two uneven batches
    spectra = rng.integers(-40, 40, (LABELS, 1, FRONT_END.mel_bands), np.int8)
    noise = rng.integers(-60, 60, (len(labels), FRONT_END.frames, FRONT_END.mel_bands), np.int8)
    features = spectra[labels] + noise

    right = fit(SMALL, 100).logits(features[200:]).argmax(1) == labels[200:]
    objective._STEPS_PER_STRETCH = 3  # so that five steps end in a shorter stretch
    model = fit(EVERY_KIND_OF_LAYER, 5)
    np.savez(
        path,
        accuracy=right.mean(),
        weights=model.weights,
        logits=model.logits(features[200:]),
        scales=[op.output.scales[0] for op in model.quantize().ops],
    )


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    results = {}
    for backend in ("jax", "tensorflow"):
        path = tmp_path_factory.mktemp(backend) / "trained.npz"
        environment = os.environ | {"STAPES_BACKEND": backend, "JAX_PLATFORMS": "cpu"}
        subprocess.run([sys.executable, __file__, path], env=environment, check=True)
        with np.load(path) as arrays:
            results[backend] = dict(arrays)
    return results


def test_jax_learns(trained):
    assert trained["jax"]["accuracy"] > 0.95


@pytest.mark.parametrize("name", ["weights", "logits", "scales"])
def test_jax_agrees_with_tensorflow(trained, name):
    np.testing.assert_allclose(trained["jax"][name], trained["tensorflow"][name], 1e-3, 1e-4)


if __name__ == "__main__":
    train_and_save(sys.argv[1])
