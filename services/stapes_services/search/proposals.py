"""Fills a generation, spending no training on what was seen before or can't fit."""

from dataclasses import dataclass
from random import Random

from stapes_core.build import Build
from stapes_core.config import SearchConfig
from stapes_core.dataset import Dataset
from stapes_core.encoder_space import EncoderSpace
from stapes_core.errors import FailureKind, JobError, StapesError
from stapes_core.figures import Footprint
from stapes_core.genome import Genome
from stapes_core.jobs import Failure
from stapes_core.layers import find_block, fingerprint, unfold
from stapes_core.paper import PaperSpace
from stapes_core.space import SearchSpace
from stapes_core.strategies import Proposal, Strategy, find_strategy
from stapes_firmware.assemble import untrained_graph
from stapes_firmware.graph import ModelError
from stapes_firmware.image import estimate_image
from stapes_services.search.spotting import space_config
from stapes_services.store.tables import CandidateRow

PROPOSALS_PER_PLACE = 10


def space_of(config: SearchConfig, dataset: Dataset) -> SearchSpace | PaperSpace:
    if config.preset == "paper":
        return PaperSpace(len(dataset.labels))
    return (EncoderSpace if config.encoding else SearchSpace)(
        dataset.window_ms,
        dataset.recorded_rate_hz,
        config.output_count(dataset),
        space_config(config, dataset),
    )


def estimate(genome: Genome, label_count: int, build: Build) -> Footprint:
    return estimate_image(genome.front_end, untrained_graph(unfold(genome, label_count)), build)


def plan_build(config: SearchConfig, genome: Genome, label_count: int) -> Build:
    """The fastest that is expected to fit. Raises `JobError(TOO_LARGE)` if none is."""
    build = config.build()
    try:
        footprint = estimate(genome, label_count, build)
        if build.engine == "compiled" and footprint.ram_bytes > config.ram_limit_bytes:
            build = config.build(least_ram=True)
            footprint = estimate(genome, label_count, build)
    except ModelError as error:  # past the compiler's own limits
        raise JobError(FailureKind.TOO_LARGE, str(error)) from None
    if excess := config.excess(footprint):
        raise JobError(FailureKind.TOO_LARGE, f"Its estimated {excess}.")
    return build


def refuse_impossible_limits(config: SearchConfig, dataset: Dataset) -> None:
    """And a strategy or a block that is not installed."""
    find_strategy(config.strategy)
    for kind in (*config.space.planar.kind, *config.space.temporal.kind):
        find_block(kind)
    space = space_of(config, dataset)
    if space.smallest() not in space:
        raise StapesError("The space's smallest network is over `most_macs` or `most_activations`.")
    try:
        plan_build(config, space.smallest(), space.label_count)
    except JobError as error:
        raise StapesError(f"Not even the smallest network fits. {error}") from None


@dataclass
class Generation:
    config: SearchConfig
    space: SearchSpace | PaperSpace
    strategy: Strategy
    number: int  # from 1
    places: int
    first_id: int
    seen: dict[str, int]  # fingerprint → the first candidate that had it
    screened: int = 0

    def propose(self) -> list[CandidateRow]:
        """Asks until there are `places` new candidates that fit, or it seems hopeless."""
        rng = Random(f"{self.config.seed}/{self.number}")
        rows: list[CandidateRow] = []
        places = self.places
        forced = Proposal(self.space.smallest()) if self.number == 1 else None
        while places and len(rows) < self.places * PROPOSALS_PER_PLACE:
            proposal = forced or self.strategy.ask(rng)
            rows.append(row := self._screen(proposal, self.first_id + len(rows)))
            self.screened += proposal.screened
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
            build={"engine": self.config.engine},
        )
        first = self.seen.setdefault(row.fingerprint, row.id)
        if first != row.id and self.config.preset != "paper":  # which trains a repeat again
            row.state, row.duplicate_of = "duplicate", first
            return row
        try:
            row.build = plan_build(self.config, genome, label_count).model_dump(mode="json")
        except JobError as error:
            row.state = "rejected"
            row.failure = Failure(type=error.kind, message=str(error)).model_dump(mode="json")
        return row
