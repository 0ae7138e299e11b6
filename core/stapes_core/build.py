"""How a model is made into firmware."""

from typing import Annotated, Literal

from pydantic import Field

from stapes_core.message import Digest, Message

Engine = Literal["compiled", "tflm"]

SCORE_ONE = 16384
"""The score of a cosine of 1."""

EXAMPLE_STEPS = (1, 2, 3, 4, 5, 7, 10)
CLASS_STEPS = (1, 2, 3, 4, 6, 8, 10, 16, 32, 64, 255)

Threshold = Annotated[int, Field(ge=-SCORE_ONE, le=SCORE_ONE + 1)]
"""A best score under it is none of the classes."""

_Row = Annotated[
    tuple[Threshold, ...], Field(min_length=len(CLASS_STEPS), max_length=len(CLASS_STEPS))
]
Calibration = Annotated[
    tuple[_Row, ...], Field(min_length=len(EXAMPLE_STEPS), max_length=len(EXAMPLE_STEPS))
]
"""By a class's examples, then by the enrolled classes. Each rounds up to a step, or is the last."""

REJECT_NOTHING: Calibration = ((-SCORE_ONE,) * len(CLASS_STEPS),) * len(EXAMPLE_STEPS)


class Enrollment(Message):
    """Makes the network an encoder: its output is an embedding, and the chip learns the classes."""

    most_classes: int = Field(16, ge=1, le=255)
    calibration: Calibration = REJECT_NOTHING
    threshold: Threshold | None = Field(None, description="A user's own, for every class")

    @property
    def rejects(self) -> bool:
        if self.threshold is None:
            return self.calibration != REJECT_NOTHING
        return self.threshold > -SCORE_ONE


class Build(Message):
    """With a front end and a `.tflite`, this fixes every byte of an image."""

    engine: Engine = "compiled"
    least_ram: bool = Field(False, description="`compiled`: trade cycles for RAM")
    arena_bytes: int | None = Field(None, gt=0, description="`tflm`; None until it has been found")
    library_sha256: Digest | None = Field(
        None, description="`tflm`: the library that the arena was found with. Another is refused"
    )
    # Left out of a classifier's JSON, which every version of Stapes can then read.
    enrollment: Enrollment | None = Field(None, exclude_if=lambda value: value is None)


DEFAULT_BUILD = Build()
