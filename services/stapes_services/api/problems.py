"""Turns every error into one kind of answer, with the status that is true of it."""

import errno
import logging
from collections.abc import Iterator, Mapping
from typing import Any

from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import Field
from sqlalchemy.exc import DataError, DBAPIError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from stapes_core.errors import (
    AccessError,
    ConflictError,
    NotFoundError,
    StapesError,
    describe_invalid,
)
from stapes_core.message import Message
from stapes_services.store.database import OUTAGES

DISK_FULL = "The controller's disk is full. Free some space there, as with `stapes delete`."
MOST_FIELDS_NAMED = 50

_MEANINGS = {
    400: "The body can't be parsed",
    401: "The token is missing, unknown or revoked",
    403: "The token's role, or the web page's origin, may not do this",
    404: "Nothing has that name",
    409: "The present state does not allow it",
    413: "The body is over its limit",
    422: "The request is not valid",
    503: "The database does not answer; try again",
    507: "The controller's disk is full",
}
_STATUSES = {NotFoundError: 404, ConflictError: 409, AccessError: 403, StapesError: 422}

log = logging.getLogger(__name__)


class FieldProblem(Message):
    field: str = Field(description="Dotted if nested; empty if no one field is at fault")
    message: str


class Problem(Message):
    detail: str = Field(description="The cause", examples=["population: Input should be over 1"])
    errors: list[FieldProblem] = Field([], description="For a form to show beside its fields")


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """For a route's `responses`."""
    return {status: {"model": Problem, "description": _MEANINGS[status]} for status in statuses}


def answer_to(error: Exception) -> JSONResponse:
    if is_disk_full(error):
        return _answer(507, DISK_FULL)
    match error:
        case HTTPException():
            return _answer(error.status_code, error.detail, error.headers)
        case RequestValidationError():
            return _answer_to_invalid(error)
        case StapesError():
            status = next(code for kind, code in _STATUSES.items() if isinstance(error, kind))
            return _answer(status, str(error))
        case ClientDisconnect():
            return _answer(400, "The caller left before the body ended.")
        case DataError():
            return _answer(422, "The database can't hold a NUL character, or so large a number.")
    if isinstance(error, OUTAGES):
        log.error("The database does not answer: %s", getattr(error, "orig", error))
        return _answer(503, "The controller's database does not answer.", {"Retry-After": "1"})
    log.error("A request failed", exc_info=error)
    return _answer(500, "The controller failed. Its log has the cause.")


def is_disk_full(error: BaseException) -> bool:
    """The home's, the temporary folder's or the database's."""
    return any(
        getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        or getattr(cause, "sqlite_errorname", None) in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE")
        or getattr(cause, "sqlstate", None) == "53100"  # Postgres's disk_full
        for cause in _causes(error)
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.orig if isinstance(error, DBAPIError) else error.__cause__


def _answer_to_invalid(error: RequestValidationError) -> JSONResponse:
    # The first step of a place is `body`, `query` and so on. The input is never echoed.
    found = [
        {"loc": () if item["type"] == "json_invalid" else item["loc"][1:], "msg": item["msg"]}
        for item in error.errors()[:MOST_FIELDS_NAMED]
    ]
    fields = [
        {"field": _sendable(".".join(map(str, item["loc"]))), "message": _sendable(item["msg"])}
        for item in found
    ]
    return JSONResponse({"detail": _sendable(describe_invalid(found)), "errors": fields}, 422)


def _answer(status: int, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"detail": _sendable(detail)}, status, headers)


def _sendable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
