"""The paper's genetic algorithm."""

from collections.abc import Container, Mapping, Sequence
from random import Random

from stapes_core.genome import Genome
from stapes_core.paper.space import PaperSpace
from stapes_core.ranking import Fitness, Point, by_fitness
from stapes_core.strategies import Proposal

PARENT_SHARE = 0.2
FIRST_MUTATION_RATE, LAST_MUTATION_RATE = 0.3, 0.15


class PaperEvolution:
    """Children of the last generation's fittest. None survives, and repeats are not looked for.

    `generation` counts from 1, and `last_generation` holds the ids of the one before it. `tell`
    must be given float accuracies.
    """

    def __init__(
        self,
        space: PaperSpace,
        population: int,
        generation: int,
        generations: int,
        last_generation: Container[int],
    ) -> None:
        self.space = space
        self.parent_count = max(2, round(population * PARENT_SHARE))
        progress = min(max(generation - 2, 0) / max(generations - 2, 1), 1)  # the first is random
        fall = FIRST_MUTATION_RATE - LAST_MUTATION_RATE
        self.mutation_rate = FIRST_MUTATION_RATE - fall * progress
        self.last_generation = last_generation
        self.parents: dict[int, Genome] = {}

    def tell(
        self, points: Sequence[Point], genomes: Mapping[int, Genome], fitness: Fitness
    ) -> None:
        ranked = by_fitness([p for p in points if p.id in self.last_generation], fitness)
        self.parents = {point.id: genomes[point.id] for point in ranked[: self.parent_count]}

    def ask(self, rng: Random) -> Proposal:
        if not self.parents:
            return Proposal(self.space.sample(rng))
        pair = rng.sample(list(self.parents), min(2, len(self.parents)))
        child = self.space.cross(self.parents[pair[0]], self.parents[pair[-1]], rng)
        return Proposal(self.space.mutate(child, rng, self.mutation_rate), tuple(pair))
