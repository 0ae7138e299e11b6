"""Random search, and plain evolution by fitness."""

from collections.abc import Mapping, Sequence
from random import Random

from stapes_core.genome import Genome
from stapes_core.ranking import Fitness, Point, by_fitness
from stapes_core.space import SearchSpace
from stapes_core.strategies import Proposal, Situation

CROSSOVER_RATE = 0.4
PARENT_SHARE = 0.2


def parent_count(population: int) -> int:
    return max(2, round(population * PARENT_SHARE))


def breed(
    space: SearchSpace, genomes: Mapping[int, Genome], first: Point, second: Point, rng: Random
) -> Proposal:
    if first != second and rng.random() < CROSSOVER_RATE:
        child = space.cross(genomes[first.id], genomes[second.id], rng)
        return Proposal(space.mutate(child, rng), (first.id, second.id))
    return Proposal(space.mutate(genomes[first.id], rng), (first.id,))


class RandomSearch:
    def __init__(self, situation: Situation) -> None:
        self.space = situation.space

    def tell(
        self, points: Sequence[Point], genomes: Mapping[int, Genome], fitness: Fitness
    ) -> None:
        pass

    def ask(self, rng: Random) -> Proposal:
        return Proposal(self.space.sample(rng))


class ByFitness:
    """Parents are the fittest of every generation so far, so the best are never lost."""

    def __init__(self, situation: Situation) -> None:
        self.situation = situation
        self.genomes: Mapping[int, Genome] = {}
        self.parents: list[Point] = []

    def tell(
        self, points: Sequence[Point], genomes: Mapping[int, Genome], fitness: Fitness
    ) -> None:
        self.genomes = genomes
        self.parents = by_fitness(points, fitness)[: parent_count(self.situation.config.population)]

    def ask(self, rng: Random) -> Proposal:
        space = self.situation.space
        if not self.parents:
            return Proposal(space.sample(rng))
        return breed(space, self.genomes, rng.choice(self.parents), rng.choice(self.parents), rng)
