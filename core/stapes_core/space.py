"""The genomes that a search may try, and the ways to get from some to others."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from random import Random
from typing import Any, Self

from stapes_core.front_end import FrontEnd, Normalization
from stapes_core.genome import Block, Genome, Head
from stapes_core.layers import unfold
from stapes_core.space_config import SpaceConfig, TemporalValues

Genes = dict[str, Any]
Choices = Mapping[str, Sequence[Any]]
"""Each gene's values, cheapest first."""

DEFAULT_SPACE = SpaceConfig()
_PARTS = ("planar", "temporal")


class SearchSpace:
    """Every method returns a new genome, and takes its chance from the generator it is given."""

    def __init__(
        self,
        window_ms: int,
        recorded_rate_hz: int,
        label_count: int,
        config: SpaceConfig = DEFAULT_SPACE,
    ) -> None:
        self.window_ms = window_ms
        self.label_count = label_count
        self.config = config
        # Longer clips get both more frames and longer hops.
        self._length_factor = max(window_ms / 1000, 0.5) ** 0.5
        hops_ms = {max(8, round(window_ms / self._length_factor / n)) for n in (24, 32, 48, 64)}
        front = config.front_end
        self.choices: dict[str, Choices] = {
            "front_end": dict(front)
            | {
                "rate_hz": front.rate_hz or ((8000, 16000) if recorded_rate_hz > 8000 else (8000,)),
                "hop_ms": sorted(front.hop_ms or hops_ms, reverse=True),
            },
            "planar": _block_choices(config.planar),
            "temporal": _block_choices(config.temporal),
            "head": dict(config.head),
        }
        self.depths = {
            part: range(values.least_blocks, values.most_blocks + 1)
            for part, values in zip(_PARTS, (config.planar, config.temporal), strict=True)
        }

    def with_normalization(self, name: Normalization) -> Self:
        """All that it makes has that one, whatever the parents have."""
        narrowed = copy(self)
        front_end = {**self.choices["front_end"], "normalization": (name,)}
        narrowed.choices = self.choices | {"front_end": front_end}
        return narrowed

    def smallest(self) -> Genome:
        genes: Genes = {part: _cheapest(choices) for part, choices in self.choices.items()}
        for part in _PARTS:
            genes[part] = [genes[part]] * self.depths[part][0]
        if genes["temporal"] and "none" in self.choices["temporal"]["pool"]:
            genes["temporal"][-1] = genes["temporal"][-1] | {"pool": "none"}  # no layer would gain
        return self.genome(genes)

    def sample(self, rng: Random) -> Genome:
        def draw() -> Genes:
            genes: Genes = {
                part: _sample(self.choices[part], rng) for part in ("front_end", "head")
            }
            if rng.random() < 0.7:
                genes["head"]["hidden_units"] = self.choices["head"]["hidden_units"][0]
            depths = {"planar": int(rng.random() < 0.2), "temporal": rng.randint(2, 5)}
            for part, width in (
                ("planar", rng.uniform(0, 0.5)),
                ("temporal", rng.uniform(0.1, 0.65)),
            ):
                genes[part] = [
                    _sample_block(self.choices[part], rng, width + depth / 24)
                    for depth in range(nearest(self.depths[part], depths[part]))
                ]
            return genes

        return self._first_inside(draw)

    def design(self, rng: Random) -> Genome:
        """A network of a random size, shaped like TC-ResNet and MatchboxNet.

        A short stem mixes the bands, residual separable blocks with long kernels see most of the
        clip, and a global pool ends it. Large ones may start with 2-D layers, which carry over
        to other voices better.
        """

        def block(part: str, width: float, **wanted: Any) -> Genes:
            choices = self.choices[part]
            genes = {name: nearest(choices[name], value) for name, value in wanted.items()}
            pool = nearest(choices["pool"], "none")
            return genes | {"channels": along(choices["channels"], width), "pool": pool}

        def temporal(size: float, depth: int, after_stem: bool) -> Genes:
            width = 0.3 + 0.3 * size + depth / 12
            if depth == 0 and (size > 0.3 or after_stem):
                kernel, stride = (1, 1) if after_stem else (3, rng.choice((1, 2)))
                kind, residual = "conv", False
            else:
                kernel, stride = rng.choice((7, 9, 11)), rng.choice((1, 2))
                kind, residual = "separable", True
            return block(
                "temporal", width, kind=kind, kernel=kernel, stride=stride, residual=residual
            )

        def draw() -> Genes:
            size, front = rng.random(), self.choices["front_end"]
            front_end = {
                name: along(values, size + rng.uniform(-0.4, 0.2)) for name, values in front.items()
            }
            front_end["fft_ms"] = nearest(front["fft_ms"], 32 if rng.random() < size else 16)
            front_end["normalization"] = rng.choice(front["normalization"])
            stem = [
                block("planar", size - 0.5, kind="conv", kernel=5, stride=2, residual=False),
                block("planar", size - 0.3, kind="separable", kernel=3, stride=1, residual=False),
            ]
            stems = nearest(self.depths["planar"], rng.randrange(3) * (size > 0.5))
            depths = nearest(self.depths["temporal"], 1 + round(2.8 * size + rng.random() / 2))
            head = self.choices["head"]
            return {
                "front_end": front_end,
                "planar": [stem[min(depth, 1)] for depth in range(stems)],
                "temporal": [temporal(size, depth, stems > 0) for depth in range(depths)],
                "head": _cheapest(head)
                | {"summary": nearest(head["summary"], rng.choice(("max", "max", "average")))},
            }

        return self._first_inside(draw)

    def mutate(self, genome: Genome, rng: Random) -> Genome:
        """One small change, and now and then a few."""

        def draw() -> Genes:
            genes = genes_of(genome)
            for _ in range(rng.choices((1, 2, 3), (5, 3, 2))[0]):
                if rng.random() < 0.2:
                    self._add_or_remove_block(genes, rng)
                else:
                    self._step(genes, rng, (-1, 1))
            return genes

        return self._first_inside(draw)

    def cross(self, first: Genome, second: Genome, rng: Random) -> Genome:
        """The start of one network and the end of the other; front-end genes from either."""

        def draw() -> Genes:
            one, other = genes_of(first), genes_of(second)
            share = rng.random()
            start = one["temporal"][: round(share * len(one["temporal"]))]
            end = other["temporal"][round(share * len(other["temporal"])) :]
            front_end = {
                name: rng.choice((one, other))["front_end"][name] for name in one["front_end"]
            }
            return one | {"front_end": front_end, "temporal": start + end, "head": other["head"]}

        return self._first_inside(draw, fallback=first)

    def shrink(self, genome: Genome, rng: Random) -> Genome:
        """Many genes a step cheaper, for a genome that is over the limits."""

        def draw() -> Genes:
            genes = genes_of(genome)
            for _ in range(12):
                self._step(genes, rng, (-1,))
            spare = [genes[part] for part in _PARTS if len(genes[part]) > self.depths[part][0]]
            if spare and rng.random() < 0.4:
                blocks = spare[0]
                blocks.pop(rng.randrange(len(blocks)))
            return genes

        return self._first_inside(draw, fallback=genome)

    def __contains__(self, genome: Genome) -> bool:
        layers = unfold(genome, self.label_count)[:-1]  # any number of labels must fit
        activations = sum(layer.activation_count for layer in layers)
        return (
            len(genome.planar) in self.depths["planar"]
            and len(genome.temporal) in self.depths["temporal"]
            and sum(layer.macs for layer in layers) <= self.config.most_macs * self._length_factor
            and activations <= self.config.most_activations * self._length_factor
        )

    def _first_inside(self, draw: Callable[[], Genes], fallback: Genome | None = None) -> Genome:
        for _ in range(200):
            if (genome := self.genome(draw())) in self:
                return genome
        return fallback or self.smallest()

    def _step(self, genes: Genes, rng: Random, directions: Sequence[int]) -> None:
        """Moves one gene to a neighbouring value."""
        groups = [(genes[part], self.choices[part]) for part in ("front_end", "head")]
        groups += [(block, self.choices[part]) for part in _PARTS for block in genes[part]]
        moves = [
            (group, name, values[place])
            for group, choices in groups
            for name, values in choices.items()
            for direction in directions
            if group[name] in values  # a parent may have a normalisation that was dropped
            if 0 <= (place := values.index(group[name]) + direction) < len(values)
        ]
        if moves:
            group, name, value = rng.choice(moves)
            group[name] = value

    def _add_or_remove_block(self, genes: Genes, rng: Random) -> None:
        part = "planar" if rng.random() < 0.15 else "temporal"
        blocks, choices = genes[part], self.choices[part]
        place = rng.randrange(len(blocks)) if blocks else 0
        if blocks and rng.random() < 0.5:
            del blocks[place]
        else:
            beside = {"channels": blocks[place]["channels"]} if blocks else {}
            blocks.insert(place + rng.randrange(2), _sample_block(choices, rng, 0) | beside)

    def genome(self, genes: Genes) -> Genome:
        """From one value for each of `choices`, with a list of them for each kind of block."""
        front = genes["front_end"]
        samples_per_ms = front["rate_hz"] // 1000
        return Genome(
            front_end=FrontEnd(
                sample_rate_hz=front["rate_hz"],
                clip_samples=self.window_ms * samples_per_ms,
                fft_size=front["fft_ms"] * samples_per_ms,
                hop_samples=front["hop_ms"] * samples_per_ms,
                mel_bands=front["mel_bands"],
                normalization=nearest(
                    self.choices["front_end"]["normalization"], front["normalization"]
                ),
            ),
            planar=tuple(Block(**block) for block in genes["planar"]),
            temporal=tuple(Block(**block) for block in genes["temporal"]),
            head=Head(**genes["head"]),
        )


def genes_of(genome: Genome) -> Genes:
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


def along(values: Sequence[Any], share: float) -> Any:
    """The cheapest at 0 and the costliest at 1."""
    return values[min(max(int(share * len(values)), 0), len(values) - 1)]


def nearest(values: Sequence[Any], wanted: Any) -> Any:
    if isinstance(wanted, str):
        return wanted if wanted in values else values[0]
    return min(values, key=lambda value: abs(value - wanted))


def _block_choices(values: TemporalValues) -> Choices:
    genes = {name: getattr(values, name) for name in Block.model_fields}
    return genes | {"stride": values.stride[::-1]}


def _sample_block(choices: Choices, rng: Random, width: float) -> Genes:
    """Few blocks pool or stride far: a handful of them would leave nothing of time."""
    pools = choices["pool"]
    return _sample(choices, rng) | {
        "channels": along(choices["channels"], width),
        "stride": nearest(choices["stride"], rng.choice((1, 2, 2))),
        "pool": rng.choices(pools, [10 if pool == "none" else 1 for pool in pools])[0],
    }
