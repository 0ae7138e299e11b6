"""The paper's space and strategy."""

from collections import Counter
from itertools import pairwise
from random import Random

import pytest
from pydantic import ValidationError

from front_end.signals import make_spec
from stapes_core.front_end import FrontEnd
from stapes_core.genome import GLOBAL_POOLS, Chain, Genome, Step
from stapes_core.layers import fingerprint, unfold
from stapes_core.paper import E_MIN_MJ, PUBLISHED, R_MIN_BYTES, PaperEvolution, PaperSpace
from stapes_core.paper.space import MAY_FOLLOW
from stapes_core.ranking import Fitness, Point
from stapes_firmware.assemble import untrained_graph
from stapes_firmware.image import estimate_image

SPACE = PaperSpace(10)
FITNESS = Fitness(0.6, 0.2, 0.2, R_MIN_BYTES, E_MIN_MJ)


def cost(genome):
    return estimate_image(genome.front_end, untrained_graph(unfold(genome, 10)))


def test_every_move_stays_inside_the_table_and_all_of_it_is_reached():
    rng, pairs = Random(0), set()
    for _ in range(150):
        first, second = SPACE.sample(rng), SPACE.sample(rng)
        child = SPACE.cross(first, second, rng)
        for genome in (first, child, SPACE.mutate(child, rng, 0.3), SPACE.shrink(child, rng)):
            assert genome in SPACE
            assert Genome.model_validate_json(genome.model_dump_json()) == genome
            kinds = ["decibel"] * (genome.front_end.mel == "kapre_db")
            kinds += [step.kind for step in genome.chain.steps]
            pairs |= set(pairwise(["stft", "mel", *kinds]))
    table = {(before, after) for before, afters in MAY_FOLLOW.items() for after in afters}
    assert {pair for pair in pairs if pair[1] not in GLOBAL_POOLS} == table


def test_the_published_models_are_in_the_space_and_all_differ():
    assert all(genome in SPACE for genome in PUBLISHED.values())
    assert len({fingerprint(genome, 4) for genome in PUBLISHED.values()}) == 3


def test_the_smallest_is_cheaper_than_others_and_shrinking_leads_towards_it():
    rng, least = Random(1), cost(SPACE.smallest())
    for _ in range(8):
        genome = SPACE.sample(rng)
        before = cost(genome)
        for _ in range(15):
            genome = SPACE.shrink(genome, rng)
        assert least.cycles <= cost(genome).cycles < before.cycles
        assert least.flash_bytes < before.flash_bytes


def test_a_child_starts_as_one_parent_and_goes_on_as_the_other():
    first, second = PUBLISHED["fittest"], PUBLISHED["accurate"]
    bodies, heads = (first.chain.steps[:-3], second.chain.steps[:-4]), set()
    for seed in range(30):
        child = SPACE.cross(first, second, Random(seed))
        assert child.front_end.fft_size == first.front_end.fft_size
        assert any(
            child.chain.steps[: -len(head)] == bodies[0][:cut] + bodies[1][other:]
            and child.chain.steps[-len(head) :] == head
            and not heads.add(head)
            for head in (first.chain.steps[-3:], second.chain.steps[-4:])
            for cut in range(len(bodies[0]) + 1)
            for other in range(len(bodies[1]) + 1)
        )
    assert len(heads) == 2


def test_mutation_is_for_each_gene_and_falls_from_30_to_15_percent():
    rates = [PaperEvolution(SPACE, 100, n, 15, ()).mutation_rate for n in range(2, 16)]
    assert (rates[0], rates[-1]) == pytest.approx((0.3, 0.15))
    assert rates == sorted(set(rates), reverse=True)
    genome, rng = PUBLISHED["fastest"], Random(0)
    assert SPACE.mutate(genome, rng, 0) == genome
    # One of a gene's three changes draws it anew.
    children = [SPACE.mutate(genome, rng, 0.3).front_end for _ in range(600)]
    assert 40 < sum((c.fft_size, c.hop_samples) != (80, 304) for c in children) < 80


def test_parents_are_the_fittest_fifth_of_the_last_generation_alone():
    rng = Random(0)
    genomes = {n: SPACE.sample(rng) for n in range(40)}
    points = [Point(n, 1 - n / 50, 20_000, 50 if n == 20 else 1, 9) for n in genomes]

    def proposals():
        strategy = PaperEvolution(SPACE, 20, 3, 15, range(20, 40))
        strategy.tell(points, genomes, FITNESS)
        rng = Random(1)
        return [strategy.ask(rng) for _ in range(40)]

    assert set(Counter(n for p in proposals() for n in p.parents)) == {21, 22, 23, 24}
    assert all(len(set(p.parents)) == 2 for p in proposals())
    assert proposals() == proposals()


@pytest.mark.parametrize("survivors", [0, 1])
def test_it_goes_on_when_nearly_all_of_a_generation_failed(survivors):
    strategy = PaperEvolution(SPACE, 20, 2, 2, range(survivors))
    strategy.tell([Point(0, 0.5, 20_000, 1, 9)], {0: PUBLISHED["fittest"]}, FITNESS)
    proposal = strategy.ask(Random(0))
    assert proposal.genome in SPACE
    assert len(proposal.parents) == survivors


@pytest.mark.parametrize(
    "kinds",
    [
        ["relu", "global_max"],
        ["conv", "dense"],
        ["conv", "dense", "global_max"],
        ["conv", "global_max", "batch_norm"],
        ["conv", "global_max", "global_average"],
    ],
)
def test_a_chain_that_is_no_network_is_refused(kinds):
    with pytest.raises(ValidationError):
        Chain(steps=[Step(kind=kind) for kind in kinds])


def test_chains_and_kapre_front_ends_go_only_with_each_other():
    for genes in (
        {"front_end": make_spec(), "chain": PUBLISHED["fastest"].chain},
        {"front_end": FrontEnd.kapre(80, 304, 52)},
    ):
        with pytest.raises(ValidationError, match="kapre"):
            Genome(**genes)
