from random import Random

import pytest

from stapes_core.genome import Block
from stapes_core.layers import fingerprint, unfold
from stapes_core.space import SearchSpace
from stapes_core.space_config import SpaceConfig


def macs(genome):
    return sum(layer.macs for layer in unfold(genome, 10))


@pytest.mark.parametrize("window_ms", [100, 310, 1000, 5000, 30_000])
@pytest.mark.parametrize("rate_hz", [8000, 44_100])
def test_every_operation_stays_inside_the_space(window_ms, rate_hz):
    space, rng = SearchSpace(window_ms, rate_hz, 10), Random(window_ms)
    genome = space.smallest()
    for _ in range(40):
        fresh = space.sample(rng)
        genome = space.mutate(space.cross(genome, fresh, rng), rng)
        for each in (fresh, genome, space.design(rng), space.shrink(genome, rng)):
            assert each in space
            assert each.front_end.sample_rate_hz <= max(rate_hz, 8000)
            assert each.front_end.clip_samples * 1000 == window_ms * each.front_end.sample_rate_hz
            layers = unfold(each, 10)
            assert layers[-1].shape == (1, 1, 10)
            assert all(min(layer.shape) >= 1 for layer in layers)


def test_the_space_covers_every_kind_of_layer_and_front_end_gene():
    space, rng = SearchSpace(1000, 16_000, 10), Random(0)
    genomes = [space.sample(rng) for _ in range(200)]
    layers = [layer for genome in genomes for layer in unfold(genome, 10)]
    assert {layer.kind for layer in layers} == {
        "input", "conv", "depthwise", "dense", "add", "max_pool", "average_pool", "reshape"
    }  # fmt: skip
    assert any(layer.kind == "conv" and min(layer.window) > 1 for layer in layers)
    for gene in ("sample_rate_hz", "fft_size", "hop_samples", "mel_bands", "normalization"):
        assert len({getattr(genome.front_end, gene) for genome in genomes}) > 1
    assert min(map(macs, genomes)) > macs(space.smallest())


def test_a_seed_fixes_the_genomes():
    space = SearchSpace(1000, 16_000, 10)
    assert space.sample(Random(1)) == space.sample(Random(1)) != space.sample(Random(2))


def test_crossover_takes_blocks_from_both_parents_only():
    space, rng = SearchSpace(1000, 16_000, 10), Random(3)
    mixed = 0
    for _ in range(50):
        first, second = space.sample(rng), space.sample(rng)
        blocks = set(space.cross(first, second, rng).temporal)
        assert blocks <= {*first.temporal, *second.temporal}
        mixed += not (blocks <= set(first.temporal) or blocks <= set(second.temporal))
    assert mixed > 20


def test_shrinking_ends_near_the_smallest_network():
    space, rng = SearchSpace(1000, 16_000, 10), Random(4)
    genome = max((space.sample(rng) for _ in range(20)), key=macs)
    for _ in range(30):
        genome = space.shrink(genome, rng)
    assert (genome.front_end, macs(genome)) == (space.smallest().front_end, macs(space.smallest()))


def test_genes_with_no_effect_make_no_new_candidate():
    def with_last(**genes):
        down_to_one_frame = Block(kind="conv", channels=8, kernel=3, stride=4, pool="max")
        last = Block(kind="conv", **{"channels": 8, "kernel": 3} | genes)
        smallest = SearchSpace(1000, 16_000, 10).smallest()
        blocks = (down_to_one_frame, down_to_one_frame, last)
        return fingerprint(smallest.model_copy(update={"temporal": blocks}), 10)

    assert with_last() == with_last(kernel=9, stride=2, pool="average") != with_last(channels=12)


@pytest.mark.parametrize("seed", range(12))
def test_a_space_from_a_config_yields_only_its_own_values(seed):
    rng = Random(seed)

    def some(*values):
        return rng.sample(values, rng.randint(1, len(values)))

    def blocks(least):
        genes = {"kind": some("conv", "separable"), "channels": some(3, 10, 7)}
        genes |= {"kernel": some(2, 4), "stride": some(4, 1), "residual": some(True, False)}
        depth = {"least_blocks": least, "most_blocks": least + rng.randrange(3)}
        return genes | {"pool": some("none", "max")} | depth

    given = {
        "front_end": {"mel_bands": some(10, 20), "hop_ms": some(50, 25), "rate_hz": some(8000)},
        "planar": blocks(seed % 2),
        "temporal": blocks(rng.randrange(1 - seed % 2, 3)),
        "head": {"summary": some("max", "flatten"), "hidden_units": some(0, 5)},
    }
    space = SearchSpace(1000, 16_000, 10, SpaceConfig(**given))
    genome = space.smallest()
    for _ in range(20):
        genome = space.mutate(space.cross(genome, space.design(rng), rng), rng)
        for each in (genome, space.sample(rng), space.shrink(genome, rng)):
            assert each in space
            assert each.front_end.mel_bands in given["front_end"]["mel_bands"]
            assert each.front_end.hop_samples // 8 in given["front_end"]["hop_ms"]
            parts = [("head", each.head)]
            parts += [
                (name, block) for name in ("planar", "temporal") for block in getattr(each, name)
            ]
            assert all(value in given[name][gene] for name, part in parts for gene, value in part)
