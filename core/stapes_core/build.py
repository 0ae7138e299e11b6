"""How a model is made into firmware."""

from typing import Literal

from pydantic import Field

from stapes_core.message import Digest, Message

Engine = Literal["compiled", "tflm"]

SCORE_ONE = 16384
"""The score of a cosine of 1."""


class Enrollment(Message):
    """Makes the network an encoder: its output is an embedding, and the chip learns the classes."""

    most_classes: int = Field(16, ge=1, le=255)
    threshold: int = Field(
        -SCORE_ONE,
        ge=-SCORE_ONE,
        le=SCORE_ONE + 1,
        description="A best score under this is none of the classes. The default rejects nothing",
    )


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
