"""The genomes that a search for an encoder may try."""

from random import Random

from stapes_core.genome import Genome
from stapes_core.layers import unfold
from stapes_core.space import DEFAULT_SPACE, Genes, SearchSpace, along, genes_of, nearest
from stapes_core.space_config import SpaceConfig

MOST_POOLED_VALUES = 1024  # fitting the embedding to them takes the cube of it

_OWN_VALUES: dict[str, Genes] = {
    "front_end": {"fft_ms": (32, 64), "mel_bands": (32, 40)},
    "temporal": {"channels": (*DEFAULT_SPACE.temporal.channels, 160, 192, 256)},
    "head": {"summary": ("average", "max"), "hidden_units": (0,)},
}


class EncoderSpace(SearchSpace):
    """Its outputs are an embedding, which is best made from many pooled channels.

    It must serve words that it never heard, and a few validation words can't show which
    frequencies or moments those will need. So by default its front end leaves none out.
    """

    def __init__(
        self, window_ms: int, recorded_rate_hz: int, embedding_size: int, config: SpaceConfig
    ) -> None:
        values = config.model_dump()
        for part, genes in _OWN_VALUES.items():
            usual = dict(getattr(DEFAULT_SPACE, part))
            values[part] |= {k: own for k, own in genes.items() if values[part][k] == usual[k]}
        super().__init__(window_ms, recorded_rate_hz, embedding_size, SpaceConfig(**values))
        front = self.choices["front_end"] = dict(self.choices["front_end"])
        if not config.front_end.rate_hz:
            front["rate_hz"] = front["rate_hz"][-1:]
        self._is_gapless = not config.front_end.hop_ms
        if self._is_gapless:
            hops_ms = {min(hop, fft) for hop in front["hop_ms"] for fft in front["fft_ms"]}
            front["hop_ms"] = sorted(hops_ms, reverse=True)

    def genome(self, genes: Genes) -> Genome:
        front = genes["front_end"]
        if self._is_gapless:
            front = front | {"hop_ms": min(front["hop_ms"], front["fft_ms"])}
        return super().genome(genes | {"front_end": front})

    def design(self, rng: Random) -> Genome:
        """A classifier's design with short kernels and then a wide layer, averaged over time.

        Channels that see a sound or two carry over to new words; those that see a word don't.
        """
        temporal, design = self.choices["temporal"], super().design

        def draw() -> Genes:
            genes, front = genes_of(design(rng)), self.choices["front_end"]
            genes["front_end"] |= {name: rng.choice(front[name]) for name in ("fft_ms", "hop_ms")}
            blocks = genes["temporal"][: max(self.depths["temporal"][-1] - 1, 0)]
            for block in blocks:
                block["kernel"] = nearest(
                    temporal["kernel"], min(block["kernel"], rng.choice((5, 7)))
                )
            wanted = {"kind": "conv", "kernel": 1, "stride": 1, "residual": False, "pool": "none"}
            wide = {name: nearest(temporal[name], value) for name, value in wanted.items()}
            wide["channels"] = along(temporal["channels"], rng.uniform(0.7, 1))
            head = genes["head"] | {"summary": nearest(self.choices["head"]["summary"], "average")}
            return genes | {"temporal": [*blocks, wide], "head": head}

        return self._first_inside(draw)

    def __contains__(self, genome: Genome) -> bool:
        pooled_values = unfold(genome, self.label_count)[-1].weight_shape[0]
        return pooled_values <= MOST_POOLED_VALUES and super().__contains__(genome)
