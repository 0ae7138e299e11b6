"""Fitness, the Pareto front, and the choice of finalists and picks."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log
from typing import Literal

import moocore
import numpy as np
from numpy.typing import NDArray

from stapes_core.chip import NRF52840

PickName = Literal["recommended", "fittest", "accurate", "fastest", "before_refit"]

RECOMMENDED_TOLERANCE = 0.01

# The same box for every search, so that two hypervolumes can be compared.
ENERGY_SPAN_MJ = (0.001, 100.0)
FLASH_SPAN_BYTES = (1000, NRF52840.flash_bytes)


@dataclass(frozen=True)
class Point:
    """A measured candidate. Ties always go to the lower `id`, so that no order of arrival shows."""

    id: int
    accuracy: float
    flash_bytes: int
    energy_mj: float
    latency_ms: float


@dataclass(frozen=True)
class Fitness:
    alpha: float
    beta: float
    gamma: float
    r_min_bytes: int
    e_min_mj: float

    def __call__(self, point: Point) -> float:
        return (
            self.alpha * point.accuracy
            + self.beta * min(self.r_min_bytes / point.flash_bytes, 1)
            + self.gamma * min(self.e_min_mj / point.energy_mj, 1)
        )


def by_fitness(points: Sequence[Point], fitness: Fitness) -> list[Point]:
    return sorted(points, key=lambda point: (-fitness(point), point.id))


def by_accuracy(points: Sequence[Point]) -> list[Point]:
    return sorted(points, key=lambda p: (-p.accuracy, p.energy_mj, p.flash_bytes, p.id))


def objectives(points: Sequence[Point]) -> NDArray[np.float64]:
    """[points, 3], all to be made small. Costs span decades, so they are logarithms."""
    return np.array([(1 - p.accuracy, log(p.energy_mj), log(p.flash_bytes)) for p in points])


def pareto_ranks(points: Sequence[Point]) -> list[int]:
    """0 for those that no other beats in accuracy, energy and flash; 1 for the next, and so on."""
    if not points:
        return []
    ranks = moocore.pareto_rank(objectives(points))
    return [int(rank) for rank in ranks - ranks.min()]


def front(points: Sequence[Point]) -> list[Point]:
    """The most accurate first."""
    return by_accuracy(
        [p for p, rank in zip(points, pareto_ranks(points), strict=True) if not rank]
    )


def hypervolume(points: Sequence[Point]) -> float:
    """The share of a box that they dominate: accuracy from 0 to 1, and the spans on log scales."""
    low, high = np.array([(0, 1), np.log(ENERGY_SPAN_MJ), np.log(FLASH_SPAN_BYTES)]).T
    inside = ((objectives(points) - low) / (high - low)).clip(0, 1)
    return float(moocore.hypervolume(inside, ref=[1, 1, 1]))


def choose_picks(finalists: Sequence[Point], fitness: Fitness) -> dict[PickName, Point]:
    ranked = by_accuracy(finalists)
    enough = ranked[0].accuracy - RECOMMENDED_TOLERANCE - 1e-9
    return {
        "recommended": min((p for p in ranked if p.accuracy >= enough), key=lambda p: p.energy_mj),
        "fittest": by_fitness(finalists, fitness)[0],
        "accurate": ranked[0],
        "fastest": min(ranked, key=lambda point: point.latency_ms),
    }


def choose_finalists(
    points: Sequence[Point], trusted: Sequence[Point], fitness: Fitness, count: int
) -> list[Point]:
    """The likely picks, then the most accurate under each of a ladder of costs.

    Only the `trusted` among `points` are chosen for their accuracy.
    Short training understates small networks, so the ladder reaches down to those with twice the
    best one's errors: at full length one of them is often the `recommended` pick. A few validation
    speakers understate large ones, so a fifth are the costliest of those that are nearly the best.
    """
    picks, ranked = choose_picks(points, fitness), by_accuracy(trusted)
    chosen = list(dict.fromkeys([ranked[0], picks["fittest"], picks["fastest"]]))
    error = 1 - ranked[0].accuracy
    promising = [p for p in ranked if 1 - p.accuracy <= error + min(max(error, 0.03), 0.1)]
    close = [p for p in ranked if 1 - p.accuracy <= 1.3 * error + 0.005 and p not in chosen]
    chosen += sorted(close, key=_log_cost, reverse=True)[: count // 5]
    rungs = max(count - len(chosen), 0)
    ladder = np.linspace(_log_cost(ranked[0]), min(map(_log_cost, promising)), rungs + 1)[1:]
    for ceiling in ladder[::-1]:
        left = [point for point in ranked if point not in chosen]
        affordable = [p for p in left if p in promising and _log_cost(p) <= ceiling + 1e-9]
        chosen += (affordable or left)[:1]
    return chosen[:count]


def _log_cost(point: Point) -> float:
    return log(point.energy_mj * point.flash_bytes)
