"""The fixed models of the paper's table 1."""

from typing import Literal, get_args

from stapes_core.genome import Genome
from stapes_core.paper import PUBLISHED

Baseline = Literal[
    "cnn-2d",
    "cnn-1d",
    "rnn",
    "efficientnet-b0",
    "transformer",
    "published-accurate",
    "published-fastest",
    "published-fittest",
]
BASELINES: tuple[Baseline, ...] = get_args(Baseline)


def published_genome(baseline: Baseline) -> Genome | None:
    """None for those of appendix A.1, which no microcontroller holds."""
    return PUBLISHED.get(baseline.removeprefix("published-"))
