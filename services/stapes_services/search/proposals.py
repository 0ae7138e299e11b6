"""Fills a generation, spending no training on what was seen before or can't fit."""

from dataclasses import dataclass
from random import Random

from stapes_core.config import SearchConfig
from stapes_core.dataset import Dataset
from stapes_core.errors import FailureKind, JobError, StapesError
from stapes_core.figures import Footprint
from stapes_core.genome import Genome
from stapes_core.jobs import Failure
from stapes_core.layers import fingerprint, unfold
from stapes_core.space import SearchSpace
from stapes_core.strategies import Proposal, Strategy
from stapes_firmware.assemble import untrained_graph
from stapes_firmware.image import estimate_image
from stapes_services.store.tables import CandidateRow

PROPOSALS_PER_PLACE = 10


def space_of(dataset: Dataset) -> SearchSpace:
    return SearchSpace(dataset.window_ms, dataset.recorded_rate_hz, len(dataset.labels))


def estimate(genome: Genome, label_count: int) -> Footprint:
    return estimate_image(genome.front_end, untrained_graph(unfold(genome, label_count)))


def predicted_excess(config: SearchConfig, genome: Genome, label_count: int) -> str | None:
    try:
        excess = config.excess(estimate(genome, label_count))
    except JobError as error:
        return str(error)
    return excess and f"Its estimated {excess}."


def refuse_impossible_limits(config: SearchConfig, dataset: Dataset) -> None:
    if excess := predicted_excess(config, space_of(dataset).smallest(), len(dataset.labels)):
        raise StapesError(f"Not even the smallest network fits. {excess}")


@dataclass
class Generation:
    config: SearchConfig
    space: SearchSpace
    strategy: Strategy
    number: int  # from 1
    first_id: int
    seen: dict[str, int]  # fingerprint → the first candidate that had it

    def propose(self) -> list[CandidateRow]:
        """Asks until there are `population` new candidates that fit, or it seems hopeless."""
        rng = Random(f"{self.config.seed}/{self.number}")
        rows: list[CandidateRow] = []
        places = self.config.population
        forced = Proposal(self.space.smallest()) if self.number == 1 else None
        while places and len(rows) < self.config.population * PROPOSALS_PER_PLACE:
            proposal = forced or self.strategy.ask(rng)
            rows.append(row := self._screen(proposal, self.first_id + len(rows)))
            places -= row.state == "training"
            # Under tight limits hardly any random genome fits, so those are cut down until they do.
            shrink = row.state == "rejected" and not proposal.parents
            forced = Proposal(self.space.shrink(proposal.genome, rng)) if shrink else None
        return rows

    def _screen(self, proposal: Proposal, candidate_id: int) -> CandidateRow:
        genome, label_count = proposal.genome, self.space.label_count
        row = CandidateRow(
            id=candidate_id,
            generation=self.number,
            state="training",
            fingerprint=fingerprint(genome, label_count),
            parents=list(proposal.parents),
            genome=genome.model_dump(mode="json"),
        )
        if (first := self.seen.setdefault(row.fingerprint, row.id)) != row.id:
            row.state, row.duplicate_of = "duplicate", first
        elif excess := predicted_excess(self.config, genome, label_count):
            row.state = "rejected"
            row.failure = Failure(type=FailureKind.TOO_LARGE, message=excess).model_dump(
                mode="json"
            )
        return row
