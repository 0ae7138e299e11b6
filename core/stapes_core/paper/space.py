"""The paper's search space: sequences of genes under a table of which may follow which."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import prod
from random import Random
from typing import Any, Literal

from stapes_core.front_end import FrontEnd
from stapes_core.genome import GLOBAL_POOLS, Chain, Genome, Step
from stapes_core.layers import unfold

_WINDOW = {"size": range(1, 6), "stride": (2, 1)}
VALUES: Mapping[str, Mapping[str, Sequence[Any]]] = {
    "stft": {"fft_size": range(64, 513, 16), "hop_samples": range(384, 63, -16)},
    "mel": {"mel_bands": range(32, 97, 4)},
    "conv": {"channels": range(4, 49), **_WINDOW},
    "depthwise": _WINDOW,
    "max_pool": {"size": (4, 3, 2)},
    "average_pool": {"size": (4, 3, 2)},
    "dense": {"channels": range(8, 129, 8)},
    "dropout": {"rate": (0.0, 0.1, 0.2, 0.3, 0.4)},
}
"""For each kind of gene that has settings, their values, cheapest first."""

_CONVOLUTIONS, _POOLS = ("conv", "depthwise"), ("max_pool", "average_pool")
_HEAD = ("dense", "dropout")
MAY_FOLLOW: Mapping[str, Sequence[str]] = {
    "stft": ("mel",),
    "mel": (*_CONVOLUTIONS, "decibel"),
    "decibel": _CONVOLUTIONS,
    **dict.fromkeys(_CONVOLUTIONS, (*_CONVOLUTIONS, *_POOLS, "batch_norm", "relu")),
    **dict.fromkeys(_POOLS, (*_CONVOLUTIONS, "batch_norm", "relu")),
    "batch_norm": (*_CONVOLUTIONS, *_POOLS, "relu"),
    "relu": (*_CONVOLUTIONS, *_POOLS),
    **dict.fromkeys(GLOBAL_POOLS, _HEAD),
    "dense": _HEAD,
    "dropout": ("dense",),
}
"""Besides these, a global pool may follow any layer that comes before the head."""

_FRONT_END = ("stft", "mel", "decibel")
FIRST_FEATURE_LAYERS = (3, 12)  # the fewest and most in a random network
FIRST_HEAD_LAYERS = (2, 4)
MOST_STEPS = 64
# The authors' tensor arena. What their board could not have run is not worth training time here.
MOST_ALIVE_BYTES = 155 * 1024
_TRIES = 200


@dataclass(frozen=True)
class Gene:
    kind: str
    settings: Mapping[str, Any] = field(default_factory=dict)


class PaperSpace:
    """Every method returns a new genome, and takes its chance from the generator it is given.

    The authors' layers after a spectrogram are 2-D. `dimensions=1` runs them along time instead.
    """

    def __init__(self, label_count: int, dimensions: Literal[1, 2] = 2) -> None:
        self.label_count = label_count
        self.dimensions = dimensions

    def smallest(self) -> Genome:
        kinds = ("stft", "mel", "depthwise", "global_max")
        return self._genome([_gene(kind, lambda values: values[0]) for kind in kinds])

    def sample(self, rng: Random) -> Genome:
        def draw() -> list[Gene]:
            kinds = ["stft"]
            feature_layers = rng.randint(*FIRST_FEATURE_LAYERS)
            while sum(kind not in _FRONT_END for kind in kinds) < feature_layers:
                kinds.append(rng.choice(MAY_FOLLOW[kinds[-1]]))
            kinds.append(rng.choice(GLOBAL_POOLS))
            for _ in range(rng.randint(*FIRST_HEAD_LAYERS)):
                kinds.append(rng.choice(MAY_FOLLOW[kinds[-1]]))
            return [_gene(kind, rng.choice) for kind in kinds]

        return self._first_inside(draw, self.smallest())

    def cross(self, first: Genome, second: Genome, rng: Random) -> Genome:
        """One up to a point before its global pool, the other from one on, and either's head."""
        (start, one_head), (end, other_head) = _split(_genes(first)), _split(_genes(second))

        def draw() -> list[Gene]:
            body = start[: rng.randint(1, len(start))] + end[rng.randint(1, len(end)) :]
            return body + rng.choice((one_head, other_head))

        return self._first_inside(draw, first)

    def mutate(self, genome: Genome, rng: Random, rate: float) -> Genome:
        """Each gene, with the chance `rate`, is dropped, drawn anew, or gets a new one after it.

        A change that would break the table is left out.
        """

        def draw() -> list[Gene]:
            genes = _genes(genome)
            for place in reversed(range(len(genes))):
                if rng.random() < rate:
                    gene = genes[place]
                    added = _gene(rng.choice(MAY_FOLLOW[gene.kind]), rng.choice)
                    change = rng.choice(([], [_gene(gene.kind, rng.choice)], [gene, added]))
                    if _obeys_table(changed := genes[:place] + change + genes[place + 1 :]):
                        genes = changed
            return genes

        return self._first_inside(draw, genome)

    def shrink(self, genome: Genome, rng: Random) -> Genome:
        """Cheaper settings and perhaps a layer fewer, for a genome that is over the limits."""

        def draw() -> list[Gene]:
            genes = [_cheaper(gene, rng) for gene in _genes(genome)]
            if rng.random() < 0.5:
                del genes[rng.randrange(len(genes))]
            return genes

        return self._first_inside(draw, genome)

    def __contains__(self, genome: Genome) -> bool:
        if not genome.chain or genome.chain.dimensions != self.dimensions:
            return False
        genes = _genes(genome)
        sizes = [prod(layer.shape) for layer in unfold(genome, self.label_count)]
        return (
            _obeys_table(genes)
            and max(map(sum, pairwise(sizes))) <= MOST_ALIVE_BYTES
            and all(
                value in VALUES[gene.kind][name]
                for gene in genes
                for name, value in gene.settings.items()
            )
        )

    def _first_inside(self, draw: Callable[[], list[Gene]], fallback: Genome) -> Genome:
        for _ in range(_TRIES):
            if _obeys_table(genes := draw()) and (genome := self._genome(genes)) in self:
                return genome
        return fallback

    def _genome(self, genes: Sequence[Gene]) -> Genome:
        stft, mel, *rest = genes
        steps = [Step(kind=gene.kind, **gene.settings) for gene in rest if gene.kind != "decibel"]
        return Genome(
            front_end=FrontEnd.kapre(**stft.settings, **mel.settings, db=rest[0].kind == "decibel"),
            chain=Chain(steps=tuple(steps), dimensions=self.dimensions),
        )


def _genes(genome: Genome) -> list[Gene]:
    def read(kind: str, source: object) -> Gene:
        return Gene(kind, {name: getattr(source, name) for name in VALUES.get(kind, ())})

    assert genome.chain
    front = _FRONT_END if genome.front_end.mel == "kapre_db" else _FRONT_END[:-1]
    return [
        *(read(kind, genome.front_end) for kind in front),
        *(read(step.kind, step) for step in genome.chain.steps),
    ]


def _gene(kind: str, choose: Callable[[Sequence[Any]], Any]) -> Gene:
    return Gene(kind, {name: choose(values) for name, values in VALUES.get(kind, {}).items()})


def _cheaper(gene: Gene, rng: Random) -> Gene:
    settings = {}
    for name, value in gene.settings.items():
        values = VALUES[gene.kind][name]
        settings[name] = values[rng.randint(values.index(value) // 2, values.index(value))]
    return Gene(gene.kind, settings)


def _split(genes: list[Gene]) -> tuple[list[Gene], list[Gene]]:
    """What comes before the global pool, and the rest."""
    place = next((n for n, gene in enumerate(genes) if gene.kind in GLOBAL_POOLS), len(genes))
    return genes[:place], genes[place:]


def _obeys_table(genes: list[Gene]) -> bool:
    body, head = _split(genes)
    return (
        bool(body and head)
        and len(genes) <= MOST_STEPS
        and body[0].kind == "stft"
        and body[-1].kind not in _FRONT_END
        and all(
            after.kind in MAY_FOLLOW[before.kind]
            for part in (body, head)
            for before, after in pairwise(part)
        )
    )
