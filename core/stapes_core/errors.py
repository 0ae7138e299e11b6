"""Errors that users see, and the types of failure that a job can end in."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Any


class StapesError(Exception):
    """Something the user can put right. The message names the cause and is shown as it is."""


class NotFoundError(StapesError):
    """No search, dataset, pick or artifact has the name that was asked for."""


class ConflictError(StapesError):
    """The request is well formed, but the present state does not allow it."""


class AccessError(StapesError):
    """The caller's token is missing or unknown, or its role does not allow this."""


class FailureKind(StrEnum):
    TOO_LARGE = "too_large"
    DIVERGED = "diverged"
    BOARD_FAULT = "board_fault"
    MODEL_FAULT = "model_fault"  # its image hangs or crashes on a board that is sound
    OUTPUT_MISMATCH = "output_mismatch"
    WORKER_LOST = "worker_lost"


class JobError(StapesError):
    """A job that ends without figures."""

    def __init__(self, kind: FailureKind, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def describe_invalid(errors: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's errors on one line, such as `population: Input should be greater than 1`."""
    return "; ".join(
        f"{'.'.join(map(str, error['loc']))}: {error['msg']}".removeprefix(": ") for error in errors
    )
