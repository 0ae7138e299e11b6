"""A candidate's genes: the front end and the network."""

from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from stapes_core.front_end import FrontEnd
from stapes_core.message import Message

BlockKind = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_.-]{0,63}$")]
"""`conv`, `separable`, or the name of an entry point in the group `stapes.blocks`."""

Pool = Literal["none", "max", "average"]
Summary = Literal["average", "max", "flatten"]
StepKind = Literal[
    "conv",
    "depthwise",
    "max_pool",
    "average_pool",
    "batch_norm",
    "relu",
    "global_average",
    "global_max",
    "dense",
    "dropout",
]
GLOBAL_POOLS: tuple[StepKind, ...] = ("global_average", "global_max")
HEAD_STEPS: tuple[StepKind, ...] = ("dense", "dropout")


class Block(Message):
    """A convolution (or a depthwise and a pointwise one) with batch norm and ReLU."""

    kind: BlockKind
    channels: int = Field(ge=1, le=512)
    kernel: int = Field(ge=1, le=31)
    stride: int = Field(1, ge=1, le=4)
    residual: bool = Field(False, description="The skip is projected where the shape changes")
    pool: Pool = Field("none", description="Halves the block's output")


class Head(Message):
    summary: Summary = Field("average", description="How time is taken away")
    hidden_units: int = Field(0, ge=0, le=1024, description="0: no hidden layer")


class Step(Message):
    """One Keras layer. Padding is "same", weights have a bias, and only `dense` has a ReLU."""

    kind: StepKind
    channels: int = Field(1, ge=1, le=1024, description="Of `conv` and `dense`")
    size: int = Field(1, ge=1, le=31, description="Of a kernel, or of a pool and its stride")
    stride: int = Field(1, ge=1, le=4, description="Of `conv` and `depthwise`")
    rate: float = Field(0, ge=0, lt=1, description="Of `dropout`")

    def describe(self) -> str:
        window = f"k{self.size}{f's{self.stride}' if self.stride > 1 else ''}"
        return {
            "conv": f"conv{self.channels}{window}",
            "depthwise": f"dw{window}",
            "max_pool": f"max{self.size}",
            "average_pool": f"avg{self.size}",
            "batch_norm": "bn",
            "global_average": "average",
            "global_max": "max",
            "dense": f"dense{self.channels}",
            "dropout": f"drop{self.rate:g}",
        }.get(self.kind, self.kind)


class Chain(Message):
    """A free sequence of layers, as the paper searches them. The layer of logits is implied."""

    steps: tuple[Step, ...] = Field(min_length=2, max_length=256)
    dimensions: Literal[1, 2] = Field(2, description="1: along time, with bands as channels")

    @model_validator(mode="after")
    def _is_a_network(self) -> Self:
        kinds = [step.kind for step in self.steps]
        pools = [place for place, kind in enumerate(kinds) if kind in GLOBAL_POOLS]
        if kinds[0] not in ("conv", "depthwise"):
            raise ValueError("a chain starts with a convolution")
        if len(pools) != 1 or any(
            (kind in HEAD_STEPS) != (place > pools[0]) for place, kind in enumerate(kinds)
        ):
            raise ValueError("a chain has one global pool, which parts dense layers from the rest")
        return self


class Genome(Message):
    front_end: FrontEnd
    planar: tuple[Block, ...] = Field((), description="2-D blocks, over time and frequency")
    temporal: tuple[Block, ...] = Field((), description="Blocks along time; bands are channels")
    head: Head = Head()
    chain: Chain | None = Field(None, description="In place of blocks and head")

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if self.chain and (self.planar or self.temporal or self.head != Head()):
            raise ValueError("a genome has a chain, or blocks and a head, but not both")
        if bool(self.chain) != self.front_end.is_kapre:
            raise ValueError("a chain goes with a kapre front end, and blocks with `log`")
        return self

    def describe(self) -> str:
        """One line, such as `16k/512/320/32 peak · conv32k3 · sep48k9s2+ · average`."""
        front = self.front_end
        sizes = (
            f"{front.sample_rate_hz // 1000}k/{front.fft_size}/{front.hop_samples}"
            f"/{front.mel_bands}"
        )
        if self.chain:
            start = f"{sizes} {front.mel.removeprefix('kapre_')} {self.chain.dimensions}d"
            return " · ".join([start, *(step.describe() for step in self.chain.steps)])
        parts = [
            f"{sizes} {front.normalization}",
            *(f"2d-{_describe(block)}" for block in self.planar),
            *(_describe(block) for block in self.temporal),
            self.head.summary,
        ]
        if self.head.hidden_units:
            parts.append(f"dense{self.head.hidden_units}")
        return " · ".join(parts)


def _describe(block: Block) -> str:
    name = {"conv": "conv", "separable": "sep"}.get(block.kind, f"{block.kind}:")
    return (
        f"{name}{block.channels}k{block.kernel}"
        f"{f's{block.stride}' if block.stride > 1 else ''}{'+' if block.residual else ''}"
        f"{'' if block.pool == 'none' else f'/{block.pool}'}"
    )
