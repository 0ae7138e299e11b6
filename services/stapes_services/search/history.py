"""What a search has learnt so far, as far as it may be built on."""

from dataclasses import dataclass
from statistics import median
from typing import Self

from sqlalchemy import select

from stapes_core.front_end import Normalization
from stapes_core.genome import Genome
from stapes_core.ranking import Point
from stapes_core.space import NORMALIZATIONS, SearchSpace
from stapes_services.search.proposals import space_of
from stapes_services.search.records import SMALLEST_ID, Records
from stapes_services.store.tables import CandidateRow

CLEAR_LEAD = 0.03


@dataclass(frozen=True)
class History:
    space: SearchSpace
    points: list[Point]  # those measured whose accuracy is likely to hold for new speakers
    genomes: dict[int, Genome]
    seen: dict[str, int]  # fingerprint → the first candidate that had it

    @classmethod
    def read(cls, search: Records) -> Self:
        seen, genomes, row = {}, {}, CandidateRow
        query = select(row.id, row.fingerprint, row.genome).where(
            search.mine, row.state != "duplicate"
        )
        for candidate_id, fingerprint, genome in search.session.execute(query):
            seen[fingerprint] = candidate_id
            genomes[candidate_id] = Genome(**genome)
        kept = _normalizations(search, genomes)
        points = [p for p in search.points() if genomes[p.id].front_end.normalization in kept]
        return cls(space_of(search.dataset, kept), points, genomes, seen)


def _normalizations(search: Records, genomes: dict[int, Genome]) -> tuple[Normalization, ...]:
    """For voices, `band_mean` alone, unless the random first generation is clearly better without.

    It takes away the microphone's colour, which is worth about four points on new speakers, but a
    few validation speakers often don't show that. It also erases a steady sound, which they do.
    """
    accuracies: dict[Normalization, list[float]] = {name: [] for name in NORMALIZATIONS}
    for point in search.points(CandidateRow.generation == 1, CandidateRow.id != SMALLEST_ID):
        accuracies[genomes[point.id].front_end.normalization].append(point.accuracy)
    if search.dataset.grouped_by != "speaker" or not all(accuracies.values()):
        return NORMALIZATIONS
    lead = median(accuracies["peak"]) - median(accuracies["band_mean"])
    return NORMALIZATIONS if lead > CLEAR_LEAD else ("band_mean",)
