"""`model.json`: all that is needed to use `model.tflite`."""

import json
import math
from pathlib import Path
from typing import Literal, Self

from pydantic import ConfigDict, Field, ValidationError, model_validator

from stapes_core.build import SCORE_ONE, Build
from stapes_core.errors import NotFoundError, StapesError
from stapes_core.front_end import FrontEnd
from stapes_core.listening import Listening
from stapes_core.message import Digest, Message
from stapes_firmware.classifier import check_fit
from stapes_firmware.enrollment.layout import Prototype, encoder_id
from stapes_firmware.graph import Graph, Tensor
from stapes_firmware.listening.settings import refusal

MANIFEST_FILE = "model.json"
MODEL_FILE = "model.tflite"
LISTENER_FILE = "listener.hex"
FORMAT_VERSION: Literal[1] = 1
_LONGEST_WINDOW_MS = 30_000


class TensorSummary(Message):
    """real = scale · (int8 − zero point)."""

    shape: tuple[int, ...]
    scale: float
    zero_point: int

    @classmethod
    def of(cls, tensor: Tensor) -> Self:
        return cls(shape=tensor.shape, scale=float(tensor.scales[0]), zero_point=tensor.zero_point)


class EnrolledClass(Prototype):
    clips: tuple[str, ...] = Field((), description="Their hashes, so that none is enrolled twice")


class Prototypes(Message):
    encoder_id: str
    classes: list[EnrolledClass]


class Manifest(Message):
    """Further keys, such as the candidate's figures, are kept as they are."""

    model_config = ConfigDict(extra="allow")

    format_version: Literal[1]
    tool_version: str
    labels: list[str] = Field(description="In the order of the logits, or of an encoder's classes")
    front_end: FrontEnd
    window_ms: int
    input: TensorSummary
    output: TensorSummary
    model_sha256: Digest
    build: Build = Build()
    prefix: str = Field("stapes", description="Of the C library's symbols and files")
    files: list[str] = Field([], description="The bundle's own, which another export replaces")
    listening: Listening | None = Field(None, description="None if it is not a listener")
    prototypes: Prototypes | None = Field(None, exclude_if=lambda value: value is None)

    @property
    def classes(self) -> list[EnrolledClass]:
        return self.prototypes.classes if self.prototypes else []

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        if len(set(self.labels)) < len(self.labels):
            raise ValueError("two labels have the same name")
        if any("\0" in label for label in self.labels):
            raise ValueError("a label holds a NUL, which would end it in C")
        spec = self.front_end
        if spec.is_kapre:  # it stretches a clip of any length
            if not 0 < self.window_ms <= _LONGEST_WINDOW_MS:
                raise ValueError(f"`window_ms` must be from 1 to {_LONGEST_WINDOW_MS}")
        elif self.window_ms * spec.sample_rate_hz != 1000 * spec.clip_samples:
            raise ValueError("`window_ms` is not the length of the front end's clip")
        return self

    @model_validator(mode="after")
    def _holds_its_own_prototypes(self) -> Self:
        enrollment, prototypes = self.build.enrollment, self.prototypes
        if bool(enrollment) != bool(prototypes):
            raise ValueError("`prototypes` and `build.enrollment` come together")
        if not enrollment or not prototypes:
            return self
        if prototypes.encoder_id != encoder_id(self.front_end, self.model_sha256).hex():
            raise ValueError("another encoder made its prototypes, so enroll the clips again")
        if self.labels != [each.name for each in self.classes]:
            raise ValueError("`labels` are not the names of its prototypes")
        if len(self.classes) > enrollment.most_classes:
            raise ValueError(f"it has room for only {enrollment.most_classes} classes")
        for each in self.classes:
            longest = each.examples * (SCORE_ONE + len(each.sum))  # with room for rounding
            too_long = sum(value * value for value in each.sum) > longest**2
            if too_long or len(each.sum) != math.prod(self.output.shape):
                raise ValueError(f"the prototype of {each.name!r} is no sum of its embeddings")
        return self

    @model_validator(mode="after")
    def _can_listen_so(self) -> Self:
        if not (listening := self.listening):
            return self
        background = listening.background_labels
        if reason := refusal(self.front_end, self.build, self.labels, background):
            raise ValueError(f"it can't listen: {reason}")
        if self.build.enrollment:
            if background or listening.threshold is not None:
                raise ValueError(
                    "an encoder listens at its own threshold, with no background label"
                )
        elif listening.threshold is None:
            raise ValueError("a classifier's `listening` needs a threshold")
        elif missing := set(background) - set(self.labels):
            raise ValueError(f"the background label {min(missing)!r} is not one of its labels")
        return self

    def check_describes(self, graph: Graph) -> None:
        check_fit(self.front_end, graph)
        outputs = math.prod(graph.output.shape)
        if self.build.enrollment:
            if self.output.shape != graph.output.shape:
                raise StapesError(f"the model's output is not of the shape {self.output.shape}")
        elif outputs != len(self.labels):
            raise StapesError(f"the model has {outputs} outputs, but {len(self.labels)} labels")


def parse_manifest(fields: object) -> Manifest:
    try:
        return Manifest.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"{part}: " for part in first["loc"])
        raise StapesError(where + first["msg"].removeprefix("Value error, ")) from error


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST_FILE
    if not path.is_file():
        cause = f"it has no {MANIFEST_FILE}" if folder.is_dir() else "there is no such folder"
        raise NotFoundError(f"{folder} is not a bundle: {cause}. `stapes export` makes one.")
    try:
        fields = json.loads(path.read_bytes())
        version = fields.get("format_version") if isinstance(fields, dict) else None
        if not isinstance(version, int) or version <= FORMAT_VERSION:
            return parse_manifest(fields)
    except OSError as error:
        raise StapesError(f"{path} can't be read: {error.strerror}") from error
    except (ValueError, RecursionError, StapesError) as error:
        raise StapesError(f"{path} is damaged: {error}") from error
    raise StapesError(
        f"{folder} was written by a newer Stapes, in format {version}; this one reads format "
        f"{FORMAT_VERSION}. Upgrade Stapes to use it."
    )
