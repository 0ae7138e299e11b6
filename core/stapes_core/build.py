"""How a model is made into firmware."""

from typing import Literal

from pydantic import Field

from stapes_core.message import Digest, Message

Engine = Literal["compiled", "tflm"]


class Build(Message):
    """With a front end and a `.tflite`, this fixes every byte of an image."""

    engine: Engine = "compiled"
    least_ram: bool = Field(False, description="`compiled`: trade cycles for RAM")
    arena_bytes: int | None = Field(None, gt=0, description="`tflm`; None until it has been found")
    library_sha256: Digest | None = Field(
        None, description="`tflm`: the library that the arena was found with. Another is refused"
    )


DEFAULT_BUILD = Build()
