"""How a model listens to a stream without end, and what comes of it."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from stapes_core.message import Message

LINES_VERSION = 1
"""Of what the listening image prints. Its first line says it."""

_PINS_OF_PORT = (32, 16)
_TAKEN_PINS = {"P0.06": "the UART's TXD", "P0.08": "the UART's RXD", "P0.18": "the reset"}


def _free_pin(name: str) -> str:
    found = re.fullmatch(r"[Pp]([01])\.([0-9]{1,2})", name)
    if not found or int(found[2]) >= _PINS_OF_PORT[int(found[1])]:
        raise ValueError(f"{name!r} is no pin: they are P0.00 to P0.31 and P1.00 to P1.15")
    pin = f"P{found[1]}.{int(found[2]):02}"
    if pin in _TAKEN_PINS:
        raise ValueError(f"{pin} is {_TAKEN_PINS[pin]} pin")
    return pin


Pin = Annotated[str, AfterValidator(_free_pin)]


class Microphone(Message):
    """The PDM microphone of the listening image."""

    clock_pin: Pin = "P0.26"
    data_pin: Pin = "P0.27"
    edge: Literal["falling", "rising"] = Field("falling", description="On which data is read")
    gain_db: float = Field(0, ge=-20, le=20, multiple_of=0.5)

    @model_validator(mode="after")
    def _has_two_pins(self) -> Self:
        if self.clock_pin == self.data_pin:
            raise ValueError("the microphone's clock and data need a pin each")
        return self


class Gate(Message):
    """The network runs only while a sound that stands out is in the middle of the window."""

    margin_db: float = Field(4.5, ge=0, le=60, description="Above the background's level")
    adapt_ms: int = Field(
        2000, ge=200, le=600_000, description="A sound that is steady for this long is background"
    )


class Listening(Message):
    """With a model, this fixes every event of a stream."""

    background_labels: tuple[str, ...] = Field(
        (), description='A classifier\'s labels that mean "none of these"'
    )
    threshold: float | None = Field(
        None,
        gt=0,
        le=1,
        description="On a classifier's smoothed softmax. An encoder has None, and uses its own",
    )
    stride_ms: int = Field(100, ge=1, le=30_000, description="Rounded to whole frames")
    smoothing_windows: int = Field(3, ge=1, le=16, description="Scores are the mean of so many")
    debounce_ms: int = Field(750, ge=0, le=600_000, description="The least time between events")
    gate: Gate | None = Field(Gate(), description="With None, the network runs on every window")
    buffer_ms: int = Field(
        64, ge=32, le=4000, description="Audio that can wait while the network runs; rounded up"
    )
    microphone: Microphone = Microphone()


class Event(Message):
    time_s: float = Field(description="The middle of the windows that scored best")
    label: str
    score: float = Field(description="Smoothed: a share of the softmax, or an encoder's cosine")


class ListeningCounts(Message):
    """The work that a stream took."""

    duration_s: float
    windows: int = Field(description="One for each stride")
    network_runs: int = Field(description="The windows that the gate let through")

    def __add__(self, other: "ListeningCounts") -> "ListeningCounts":
        names = ListeningCounts.model_fields
        return ListeningCounts(**{n: getattr(self, n) + getattr(other, n) for n in names})


class Overrun(Message):
    time_s: float
    lost_samples: int


class Emulated(Message):
    """The listening image's run, from reset. Its cycles are modelled."""

    awake_cycles: int
    asleep_cycles: int
    overruns: list[Overrun] = Field(description="Where the chip did not keep up")

    @property
    def awake_share(self) -> float:
        return self.awake_cycles / (self.awake_cycles + self.asleep_cycles)


class Listened(ListeningCounts):
    """What a bundle heard in a recording."""

    path: str
    events: list[Event]
    threshold: float | None = Field(description="None if each class has its calibrated one")
    awake_share: float = Field(description="Of the nRF52840's time")
    origin: Literal["modelled"] = Field("modelled", description="Of `awake_share`")
    emulated: Emulated | None = Field(None, description="None if the host alone ran")
