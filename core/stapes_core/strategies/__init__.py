"""Strategies decide which genomes to try. They never train or measure."""

import pkgutil
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Protocol

from stapes_core.config import SearchConfig
from stapes_core.genome import Genome
from stapes_core.plugins import load_plugin
from stapes_core.ranking import Fitness, Point
from stapes_core.space import SearchSpace

STRATEGY_GROUP = "stapes.strategies"

_BUILT_IN = {
    "default": "guided:Guided",
    "fitness": "evolution:ByFitness",
    "nsga2": "nsga2:Nsga2",
    "random": "evolution:RandomSearch",
}


@dataclass(frozen=True)
class Situation:
    """What a strategy is made with."""

    config: SearchConfig
    space: SearchSpace
    generation: int = 1
    validation_clips: int = 1000
    seen: Container[str] = ()  # the `fingerprint` of all that was proposed; grows with each `ask`


@dataclass(frozen=True)
class Proposal:
    genome: Genome
    parents: tuple[int, ...] = ()
    screened: int = 0  # how many other genomes were bred and dropped in its favour


class Strategy(Protocol):
    """Made anew for each generation, so that nothing has to outlive a crash.

    `tell` is called once with all that has been measured, unless nothing has. Then `ask` is called
    until the generation is full. All chance must come from `rng`.
    """

    def tell(
        self, points: Sequence[Point], genomes: Mapping[int, Genome], fitness: Fitness
    ) -> None: ...

    def ask(self, rng: Random) -> Proposal: ...


def find_strategy(name: str) -> Callable[[Situation], Strategy]:
    """Raises `StapesError` unless it is built in or installed."""
    make: Callable[[Situation], Strategy] = (
        pkgutil.resolve_name(f"{__name__}.{_BUILT_IN[name]}")
        if name in _BUILT_IN
        else load_plugin(STRATEGY_GROUP, name, built_in=tuple(_BUILT_IN))
    )
    return make
