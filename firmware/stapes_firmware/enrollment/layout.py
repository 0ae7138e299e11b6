"""What the C library is told of an encoder, what it answers, and the room that it takes."""

import hashlib
from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated, Self

from pydantic import AfterValidator, Field

from stapes_core.build import Enrollment
from stapes_core.chip import NRF52840
from stapes_core.errors import StapesError
from stapes_core.front_end import FrontEnd
from stapes_core.message import Digest, Message
from stapes_firmware.graph import Graph

MOST_DIMS = 4096
MOST_CLASSES = 255
MOST_EXAMPLES = 65_535
NAME_BYTES = 64  # with its NUL
CALIBRATED = 32_767  # as a threshold; no score comes near it
_HEADER_BYTES = 64
_WRITE_UNIT_BYTES = 16


class Status(IntEnum):
    OK = 0
    BAD_NAME = 1
    NO_SUCH_CLASS = 2
    TOO_MANY_CLASSES = 3
    TOO_MANY_EXAMPLES = 4
    OTHER_ENCODER = 5
    OTHER_FORMAT = 6
    BAD_STORAGE = 7
    STORAGE_FAILED = 8

    @property
    def meaning(self) -> str:
        return _MEANINGS[self]

    def check(self) -> None:
        if self:
            raise EnrollmentError(self)


_MEANINGS = {
    Status.OK: "done",
    Status.BAD_NAME: f"a name is 1 to {NAME_BYTES - 1} bytes long",
    Status.NO_SUCH_CLASS: "there is no such class",
    Status.TOO_MANY_CLASSES: "there is no room for another class",
    Status.TOO_MANY_EXAMPLES: f"a class takes at most {MOST_EXAMPLES:,} examples",
    Status.OTHER_ENCODER: "another encoder made the stored classes",
    Status.OTHER_FORMAT: "the classes are stored in another format or size",
    Status.BAD_STORAGE: "the storage is absent, too small or of odd pages",
    Status.STORAGE_FAILED: "the flash failed, or is worn out",
}


class EnrollmentError(StapesError):
    def __init__(self, status: Status) -> None:
        super().__init__(f"Enrollment failed: {status.meaning}.")
        self.status = status


def name_problem(name: str) -> str | None:
    if not name.strip():
        return "a class needs a name"
    if "\0" in name:
        return f"the name {name!r} holds a NUL, which would end it in C"
    if (size_bytes := len(name.encode())) >= NAME_BYTES:
        return f"the name {name!r} has {size_bytes} bytes of UTF-8; the chip keeps {NAME_BYTES - 1}"
    return None


def _checked_name(name: str) -> str:
    if problem := name_problem(name):
        raise ValueError(problem)
    return name


class Prototype(Message):
    name: Annotated[str, AfterValidator(_checked_name)]
    examples: int = Field(ge=1, le=MOST_EXAMPLES)
    sum: tuple[int, ...] = Field(description="Of the examples, each scaled to a length of 16384")


def encoder_id(spec: FrontEnd, model_sha256: Digest) -> bytes:
    """Prototypes mean something only to the front end and network that made them."""
    described = spec.model_dump_json(exclude_defaults=True) + model_sha256
    return hashlib.sha256(described.encode()).digest()[:8]


@dataclass(frozen=True)
class Encoder:
    id: bytes
    dims: int
    zero_point: int
    enrollment: Enrollment

    @classmethod
    def of(cls, spec: FrontEnd, graph: Graph, enrollment: Enrollment, tflite: bytes) -> Self:
        output = graph.output
        if output.size > MOST_DIMS:
            raise StapesError(f"an embedding has at most {MOST_DIMS} values, not {output.size}")
        made_by = encoder_id(spec, hashlib.sha256(tflite).hexdigest())
        return cls(made_by, output.size, int(output.zero_point), enrollment)

    @property
    def id_words(self) -> tuple[int, int]:
        return int.from_bytes(self.id[:4], "little"), int.from_bytes(self.id[4:], "little")


def record_bytes(dims: int) -> int:
    return -(-(8 + NAME_BYTES + 4 * dims) // _WRITE_UNIT_BYTES) * _WRITE_UNIT_BYTES


def bank_bytes(dims: int, most_classes: int) -> int:
    """The least: a record for each class, and one for a change."""
    return _HEADER_BYTES + (most_classes + 1) * record_bytes(dims)


def storage_bytes(dims: int, most_classes: int, page_bytes: int = NRF52840.page_bytes) -> int:
    return 2 * -(-bank_bytes(dims, most_classes) // page_bytes) * page_bytes


def state_bytes(dims: int, most_classes: int) -> int:
    """The size of a `stapes_enrollment_t` on the chip."""
    return 124 + 8 * dims + 4 * most_classes
