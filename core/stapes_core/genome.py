"""A candidate's genes: the front end and the network."""

from typing import Literal

from pydantic import Field

from stapes_core.front_end import FrontEnd
from stapes_core.message import Message

BlockKind = Literal["conv", "separable"]
Pool = Literal["none", "max", "average"]
Summary = Literal["average", "max", "flatten"]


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


class Genome(Message):
    front_end: FrontEnd
    planar: tuple[Block, ...] = Field((), description="2-D blocks, over time and frequency")
    temporal: tuple[Block, ...] = Field((), description="Blocks along time; bands are channels")
    head: Head = Head()

    def describe(self) -> str:
        """One line, such as `16k/512/320/32 peak · conv32k3 · sep48k9s2+ · average`."""
        front = self.front_end
        parts = [
            f"{front.sample_rate_hz // 1000}k/{front.fft_size}/{front.hop_samples}"
            f"/{front.mel_bands} {front.normalization}",
            *(f"2d-{_describe(block)}" for block in self.planar),
            *(_describe(block) for block in self.temporal),
            self.head.summary,
        ]
        if self.head.hidden_units:
            parts.append(f"dense{self.head.hidden_units}")
        return " · ".join(parts)


def _describe(block: Block) -> str:
    return (
        f"{'sep' if block.kind == 'separable' else 'conv'}{block.channels}k{block.kernel}"
        f"{f's{block.stride}' if block.stride > 1 else ''}{'+' if block.residual else ''}"
        f"{'' if block.pool == 'none' else f'/{block.pool}'}"
    )
