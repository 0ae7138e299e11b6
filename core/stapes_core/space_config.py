"""The values that each gene may take, as a config file gives them."""

from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, Field, model_validator

from stapes_core.front_end import Normalization
from stapes_core.genome import BlockKind, Pool, Summary
from stapes_core.message import Message

T = TypeVar("T")

_CHEAPEST_FIRST = ("separable", "conv", "peak", "band_mean", "average", "max", "flatten", "none")


def _cheapest_first(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """Mutations step to a neighbour, so the order must not be the user's to get wrong."""

    def cost(value: Any) -> tuple[int, Any]:
        known = value in _CHEAPEST_FIRST
        return (_CHEAPEST_FIRST.index(value) if known else len(_CHEAPEST_FIRST)), value

    return tuple(sorted(set(values), key=cost))


Values = Annotated[
    tuple[T, ...], Field(min_length=1, max_length=100), AfterValidator(_cheapest_first)
]
Channels = Values[Annotated[int, Field(ge=1, le=512)]]
Kernels = Values[Annotated[int, Field(ge=1, le=31)]]
Strides = Values[Annotated[int, Field(ge=1, le=4)]]


class FrontEndValues(Message):
    rate_hz: Values[Literal[8000, 16000]] | None = Field(
        None, description="Default: 8,000, and 16,000 if the recordings have more than 8,000"
    )
    fft_ms: Values[Literal[16, 32, 64]] = (16, 32, 64)
    hop_ms: Values[Annotated[int, Field(ge=4, le=1000)]] | None = Field(
        None, description="Default: four lengths that suit the window"
    )
    mel_bands: Values[Annotated[int, Field(ge=4, le=64)]] = (16, 24, 32, 40)
    normalization: Values[Normalization] = ("peak", "band_mean")


class TemporalValues(Message):
    kind: Values[BlockKind] = ("separable", "conv")
    channels: Channels = (8, 12, 16, 20, 24, 32, 40, 48, 64, 80, 96, 128)
    kernel: Kernels = (1, 3, 5, 7, 9, 11, 15)
    stride: Strides = (1, 2, 3)
    residual: Values[bool] = (False, True)
    pool: Values[Pool] = ("average", "max", "none")
    least_blocks: int = Field(1, ge=0, le=32)
    most_blocks: int = Field(6, ge=0, le=32)

    @model_validator(mode="after")
    def _blocks_are_a_range(self) -> Self:
        if self.least_blocks > self.most_blocks:
            raise ValueError("least_blocks is more than most_blocks")
        return self


class PlanarValues(TemporalValues):
    channels: Channels = (4, 8, 12, 16)
    kernel: Kernels = (3, 5)
    stride: Strides = (1, 2)
    least_blocks: int = Field(0, ge=0, le=32)
    most_blocks: int = Field(2, ge=0, le=32)


class HeadValues(Message):
    summary: Values[Summary] = ("average", "max", "flatten")
    hidden_units: Values[Annotated[int, Field(ge=0, le=1024)]] = (0, 16, 24, 32, 48, 64, 96, 128)


class SpaceConfig(Message):
    front_end: FrontEndValues = FrontEndValues()
    planar: PlanarValues = PlanarValues()
    temporal: TemporalValues = TemporalValues()
    head: HeadValues = HeadValues()
    # Past these, a candidate takes the training time of many good ones.
    most_macs: int = Field(1_000_000, ge=1, le=10**9, description="For one-second clips")
    most_activations: int = Field(24_000, ge=1, le=10**7, description="For one-second clips")

    @model_validator(mode="after")
    def _has_a_block(self) -> Self:
        if not (self.planar.least_blocks or self.temporal.least_blocks):
            raise ValueError("least_blocks is 0 for both planar and temporal")
        return self
