"""The genomes that a search may try, and the ways to get from some to others."""

from collections.abc import Callable, Mapping, Sequence
from random import Random
from typing import Any

from stapes_core.front_end import FrontEnd, Normalization
from stapes_core.genome import Block, Genome, Head
from stapes_core.layers import unfold

Genes = dict[str, Any]
Choices = Mapping[str, Sequence[Any]]
"""Each gene's values, cheapest first."""

TEMPORAL: Choices = {
    "kind": ("separable", "conv"),
    "channels": (8, 12, 16, 20, 24, 32, 40, 48, 64, 80, 96, 128),
    "kernel": (1, 3, 5, 7, 9, 11, 15),
    "stride": (3, 2, 1),
    "residual": (False, True),
    "pool": ("max", "average", "none"),
}
PLANAR: Choices = {**TEMPORAL, "channels": (4, 8, 12, 16), "kernel": (3, 5), "stride": (2, 1)}
HEAD: Choices = {
    "summary": ("average", "max", "flatten"),
    "hidden_units": (0, 16, 24, 32, 48, 64, 96, 128),
}
NORMALIZATIONS: tuple[Normalization, ...] = ("peak", "band_mean")
MOST_BLOCKS = {"planar": 2, "temporal": 6}

# For one-second clips. Past these, a candidate takes the training time of many good ones.
MOST_MACS = 1_000_000
MOST_ACTIVATIONS = 12_000


class SearchSpace:
    """Every method returns a new genome, and takes its chance from the generator it is given."""

    def __init__(
        self,
        window_ms: int,
        recorded_rate_hz: int,
        label_count: int,
        normalizations: Sequence[Normalization] = NORMALIZATIONS,
    ) -> None:
        self.window_ms = window_ms
        self.label_count = label_count
        # Longer clips get both more frames and longer hops.
        self._length_factor = max(window_ms / 1000, 0.5) ** 0.5
        hops_ms = {max(8, round(window_ms / self._length_factor / n)) for n in (24, 32, 48, 64)}
        self.front_end: Choices = {
            "rate_hz": (8000, 16000) if recorded_rate_hz > 8000 else (8000,),
            "fft_ms": (16, 32, 64),
            "hop_ms": sorted(hops_ms, reverse=True),
            "mel_bands": (16, 24, 32, 40),
            "normalization": normalizations,
        }

    def smallest(self) -> Genome:
        return self._genome(
            {
                "front_end": _cheapest(self.front_end),
                "planar": [],
                "temporal": [_cheapest(TEMPORAL) | {"pool": "none"}],  # no layer would gain by it
                "head": _cheapest(HEAD),
            }
        )

    def sample(self, rng: Random) -> Genome:
        def draw() -> Genes:
            width = rng.randrange(1, len(TEMPORAL["channels"]) - 4)
            temporal = [
                _sample_block(TEMPORAL, rng, min(width + depth // 2, len(TEMPORAL["channels"]) - 1))
                for depth in range(rng.randint(2, 5))
            ]
            planar = [_sample_block(PLANAR, rng, rng.randrange(2))] if rng.random() < 0.2 else []
            head = _sample(HEAD, rng) | ({"hidden_units": 0} if rng.random() < 0.7 else {})
            front_end = _sample(self.front_end, rng)
            return {"front_end": front_end, "planar": planar, "temporal": temporal, "head": head}

        return self._first_inside(draw)

    def mutate(self, genome: Genome, rng: Random) -> Genome:
        """One small change, and now and then a few."""

        def draw() -> Genes:
            genes = _genes(genome)
            for _ in range(rng.choices((1, 2, 3), (5, 3, 2))[0]):
                if rng.random() < 0.2:
                    _add_or_remove_block(genes, rng)
                else:
                    self._step(genes, rng, (-1, 1))
            return genes

        return self._first_inside(draw)

    def cross(self, first: Genome, second: Genome, rng: Random) -> Genome:
        """The start of one network and the end of the other; front-end genes from either."""

        def draw() -> Genes:
            one, other = _genes(first), _genes(second)
            share = rng.random()
            start = one["temporal"][: round(share * len(one["temporal"]))]
            end = other["temporal"][round(share * len(other["temporal"])) :]
            front_end = {
                name: rng.choice((one, other))["front_end"][name] for name in self.front_end
            }
            return one | {"front_end": front_end, "temporal": start + end, "head": other["head"]}

        return self._first_inside(draw, fallback=first)

    def shrink(self, genome: Genome, rng: Random) -> Genome:
        """Many genes a step cheaper, for a genome that is over the limits."""

        def draw() -> Genes:
            genes = _genes(genome)
            for _ in range(12):
                self._step(genes, rng, (-1,))
            blocks = genes["planar"] or genes["temporal"]
            if rng.random() < 0.4:
                blocks.pop(rng.randrange(len(blocks)))
            return genes

        return self._first_inside(draw, fallback=genome)

    def __contains__(self, genome: Genome) -> bool:
        layers = unfold(genome, self.label_count)[:-1]  # any number of labels must fit
        activations = sum(layer.activation_count for layer in layers)
        return (
            len(genome.planar) <= MOST_BLOCKS["planar"]
            and 1 <= len(genome.temporal) <= MOST_BLOCKS["temporal"]
            and sum(layer.macs for layer in layers) <= MOST_MACS * self._length_factor
            and activations <= MOST_ACTIVATIONS * self._length_factor
        )

    def _first_inside(self, draw: Callable[[], Genes], fallback: Genome | None = None) -> Genome:
        for _ in range(200):
            if (genome := self._genome(draw())) in self:
                return genome
        return fallback or self.smallest()

    def _step(self, genes: Genes, rng: Random, directions: Sequence[int]) -> None:
        """Moves one gene to a neighbouring value."""
        groups = [(genes["front_end"], self.front_end), (genes["head"], HEAD)]
        groups += [(block, PLANAR) for block in genes["planar"]]
        groups += [(block, TEMPORAL) for block in genes["temporal"]]
        moves = [
            (group, name, values[place])
            for group, choices in groups
            for name, values in choices.items()
            for direction in directions
            if 0 <= (place := values.index(group[name]) + direction) < len(values)
        ]
        if moves:
            group, name, value = rng.choice(moves)
            group[name] = value

    def _genome(self, genes: Genes) -> Genome:
        front = genes["front_end"]
        samples_per_ms = front["rate_hz"] // 1000
        return Genome(
            front_end=FrontEnd(
                sample_rate_hz=front["rate_hz"],
                clip_samples=self.window_ms * samples_per_ms,
                fft_size=front["fft_ms"] * samples_per_ms,
                hop_samples=front["hop_ms"] * samples_per_ms,
                mel_bands=front["mel_bands"],
                normalization=front["normalization"],
            ),
            planar=tuple(Block(**block) for block in genes["planar"]),
            temporal=tuple(Block(**block) for block in genes["temporal"]),
            head=Head(**genes["head"]),
        )


def _genes(genome: Genome) -> Genes:
    """A copy to edit. Lengths are in milliseconds, so that they outlast a change of rate."""
    front = genome.front_end
    samples_per_ms = front.sample_rate_hz // 1000
    return genome.model_dump(mode="json") | {
        "front_end": {
            "rate_hz": front.sample_rate_hz,
            "fft_ms": front.fft_size // samples_per_ms,
            "hop_ms": front.hop_samples // samples_per_ms,
            "mel_bands": front.mel_bands,
            "normalization": front.normalization,
        }
    }


def _cheapest(choices: Choices) -> Genes:
    return {name: values[0] for name, values in choices.items()}


def _sample(choices: Choices, rng: Random) -> Genes:
    return {name: rng.choice(values) for name, values in choices.items()}


def _sample_block(choices: Choices, rng: Random, width: int) -> Genes:
    """Few blocks pool or stride far: a handful of them would leave nothing of time."""
    return _sample(choices, rng) | {
        "channels": choices["channels"][width],
        "stride": rng.choice((1, 2, 2)),
        "pool": rng.choices(choices["pool"], (1, 1, 10))[0],
    }


def _add_or_remove_block(genes: Genes, rng: Random) -> None:
    part, choices = ("planar", PLANAR) if rng.random() < 0.15 else ("temporal", TEMPORAL)
    blocks = genes[part]
    place = rng.randrange(len(blocks)) if blocks else 0
    if blocks and rng.random() < 0.5:
        del blocks[place]
    else:
        width = choices["channels"].index(blocks[place]["channels"]) if blocks else 0
        blocks.insert(place + rng.randrange(2), _sample_block(choices, rng, width))
