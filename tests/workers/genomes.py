from random import Random

from stapes_core.space import SearchSpace


def random_genome(seed, odd_channels=True):
    """A genome of the search space, pushed off its grid so that kernels meet awkward sizes."""
    rng = Random(seed)
    space = SearchSpace(rng.choice((300, 1000, 2000)), 16_000, 10)
    genome = space.mutate(space.sample(rng), rng)
    if not odd_channels:
        return genome

    def awkward(blocks):
        return tuple(
            b.model_copy(update={"channels": b.channels + rng.randint(-3, 3)}) for b in blocks
        )

    bands = genome.front_end.mel_bands + rng.randint(-3, 3)
    return genome.model_copy(
        update={
            "front_end": genome.front_end.model_copy(update={"mel_bands": bands}),
            "planar": awkward(genome.planar),
            "temporal": awkward(genome.temporal),
        }
    )
