"""What a model costs on the chip, and where each figure came from."""

from typing import Literal

from pydantic import Field

from stapes_core.build import DEFAULT_BUILD, Build
from stapes_core.message import Message

Source = Literal["measured", "modelled"]


class Origin(Message):
    latency: Source
    energy: Source


class Footprint(Message):
    """Cycles from PCM to logits; flash and RAM of the whole image, stack included."""

    cycles: int = Field(gt=0)
    flash_bytes: int = Field(gt=0)
    ram_bytes: int = Field(gt=0)


class Measurement(Footprint):
    latency_ms: float = Field(gt=0)
    energy_mj: float = Field(gt=0)
    origin: Origin
    latency_spread_ms: float | None = Field(
        None, ge=0, description="Slowest less fastest run of one clip. None unless measured"
    )
    peak_stack_bytes: int | None = Field(None, gt=0, description="`ram_bytes` holds its reserve")
    build: Build = Field(
        DEFAULT_BUILD,
        description="Gives the very image that was measured",
    )
