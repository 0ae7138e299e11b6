"""Strategies decide which genomes to try. They never train or measure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Protocol

from stapes_core.config import SearchConfig
from stapes_core.genome import Genome
from stapes_core.ranking import Fitness, Point, by_fitness, pareto_ranks
from stapes_core.space import SearchSpace

CROSSOVER_RATE = 0.4
PARENT_SHARE = 0.2


@dataclass(frozen=True)
class Proposal:
    genome: Genome
    parents: tuple[int, ...] = ()


class Strategy(Protocol):
    """Made anew for each generation, so that nothing has to outlive a crash.

    `tell` is called once with all that has been measured, unless nothing has. Then `ask` is called
    until the generation is full. All chance must come from `rng`.
    """

    def tell(
        self, points: Sequence[Point], genomes: Mapping[int, Genome], fitness: Fitness
    ) -> None: ...

    def ask(self, rng: Random) -> Proposal: ...


class RandomSearch:
    def __init__(self, space: SearchSpace) -> None:
        self.space = space

    def tell(
        self, points: Sequence[Point], genomes: Mapping[int, Genome], fitness: Fitness
    ) -> None:
        pass

    def ask(self, rng: Random) -> Proposal:
        return Proposal(self.space.sample(rng))


class Evolution:
    """Parents come from every generation so far, so the best are never lost (elitism)."""

    def __init__(self, space: SearchSpace, population: int, share_by_fitness: float) -> None:
        self.space = space
        self.parent_count = max(2, round(population * PARENT_SHARE))
        self.share_by_fitness = share_by_fitness
        self.genomes: Mapping[int, Genome] = {}
        self.fittest: list[Point] = []
        self.leading: list[Point] = []

    def tell(
        self, points: Sequence[Point], genomes: Mapping[int, Genome], fitness: Fitness
    ) -> None:
        self.genomes = genomes
        self.fittest = by_fitness(points, fitness)[: self.parent_count]
        ranks = pareto_ranks(points)
        last_rank = sorted(ranks)[: self.parent_count][-1]
        self.leading = [p for p, rank in zip(points, ranks, strict=True) if rank <= last_rank]

    def ask(self, rng: Random) -> Proposal:
        if not self.genomes:
            return Proposal(self.space.sample(rng))
        among_fittest = rng.random() < self.share_by_fitness
        first, second = (self._parent(among_fittest, rng) for _ in range(2))
        if first != second and rng.random() < CROSSOVER_RATE:
            child = self.space.cross(self.genomes[first], self.genomes[second], rng)
            return Proposal(self.space.mutate(child, rng), (first, second))
        return Proposal(self.space.mutate(self.genomes[first], rng), (first,))

    def _parent(self, among_fittest: bool, rng: Random) -> int:
        if among_fittest:
            return rng.choice(self.fittest).id
        # Much of a front is tiny and useless; a tournament leans to its accurate end.
        entrants = rng.choices(self.leading, k=max(3, len(self.leading) // 8))
        return max(entrants, key=lambda point: point.accuracy).id


def make_strategy(config: SearchConfig, space: SearchSpace) -> Strategy:
    if config.strategy == "random":
        return RandomSearch(space)
    return Evolution(space, config.population, {"default": 0.5, "fitness": 1}[config.strategy])
