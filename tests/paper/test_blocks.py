"""Blocks from other packages, through the very code of docs/extending.md."""

import hashlib
import re
import sys
import tomllib
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from front_end.signals import make_spec, voice
from stapes_agent.boards import EmulatedBoard
from stapes_agent.measure import measure
from stapes_core.errors import StapesError
from stapes_core.genome import Block, Genome, Head
from stapes_core.layers import fingerprint, unfold
from stapes_core.plugins import load_plugin
from stapes_core.recipe import Recipe
from stapes_firmware import classifier
from stapes_firmware.front_end import features
from stapes_firmware.tflite_file import write_tflite

PAGE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text(encoding="utf-8")
SPEC = make_spec(clip_samples=4000, fft_size=256, hop_samples=256, mel_bands=16)


def fenced(language, holding):
    return next(t for t in re.findall(rf"```{language}\n(.*?)```", PAGE, re.S) if holding in t)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays a package out as an installer does."""

    def lay_out(code, entries):
        (tmp_path / "my_blocks.py").write_text(code)
        (info := tmp_path / "my_blocks-1.0.dist-info").mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: my-blocks\nVersion: 1.0\n")
        lines = "".join(f"{name} = {target}\n" for name, target in entries.items())
        (info / "entry_points.txt").write_text(f"[stapes.blocks]\n{lines}")
        monkeypatch.syspath_prepend(tmp_path)

    yield lay_out
    load_plugin.cache_clear()
    sys.modules.pop("my_blocks", None)


def genome_of(kind, **genes):
    block = Block(kind=kind, channels=6, kernel=3, stride=2, **genes)
    return Genome(front_end=SPEC, planar=(block,), temporal=(block,))


def test_the_pages_block_is_trained_and_runs_on_the_board(install):
    from stapes_workers.training import train

    groups = tomllib.loads(fenced("toml", "stapes.blocks"))["project"]["entry-points"]
    install(fenced("python", "def two_scales"), groups["stapes.blocks"])
    genome = genome_of("two_scales", residual=True, pool="max")
    layers = unfold(genome, 2)
    assert [layer.kind for layer in layers].count("add") == 4
    assert "2d-two_scales:6k3s2+/max" in genome.describe()

    rng, labels = np.random.default_rng(0), np.arange(64, dtype=np.int32) % 2
    hisses = rng.integers(-999, 999, (64, 4000), np.int16)
    clips = np.stack([voice(rng, 4000, 9000) if n % 2 else hisses[n] for n in range(64)])
    graph = train(layers, Recipe(steps=40), features(SPEC, clips), labels, rng).quantize()
    logits = classifier.logits(SPEC, graph, clips)
    assert np.array_equal(logits.argmax(1), labels)
    with closing(EmulatedBoard()) as board:
        assert measure(board, SPEC, write_tflite(graph), clips[:2], logits[:2]).cycles


def test_a_genome_outlives_its_block_but_says_what_is_missing():
    genome = Genome.model_validate_json(genome_of("absent").model_dump_json())
    with pytest.raises(StapesError, match=r"'absent'.*'stapes.blocks'.*conv, separable"):
        unfold(genome, 2)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import no_such_module", "my_blocks:mine.*can't be loaded.*no_such_module"),
        ("def mine(net, block): net.add(net.top, net.conv(3))", "'mine'.*can't be added"),
        ("def mine(net, block): net.conv(block.channels // 8)", "'mine'.*above 0"),
        ("def mine(net, block): net.conv(block.channels)", "'mine'.*can't be added"),  # no stride
    ],
)
def test_a_faulty_block_is_named(install, code, message):
    install(code, {"mine": "my_blocks:mine"})
    with pytest.raises(StapesError, match=message):
        unfold(genome_of("mine", residual=True), 2)


def test_stored_fingerprints_still_match():
    digest = hashlib.sha256()
    for kind in ("conv", "separable"):
        for genes in ({}, {"residual": True, "pool": "average"}):
            for head in (Head(), Head(summary="flatten", hidden_units=8)):
                genome = genome_of(kind, **genes).model_copy(update={"head": head})
                digest.update(fingerprint(genome, 5).encode())
    assert digest.hexdigest()[:16] == "8e1c95d217cbcbec"
