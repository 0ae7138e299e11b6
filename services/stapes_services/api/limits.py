"""How large a request's body may be, checked as it arrives."""

import re

from fastapi import HTTPException, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stapes_services.api.disk import FREE_AFTER_UPLOAD_BYTES, Disk

MOST_UPLOAD_BYTES = 20_000_000_000
MOST_RESULT_BYTES = 100_000_000
MOST_INSPECTION_BYTES = 200_000_000
MOST_JSON_BYTES = 16_000_000
MOST_ANONYMOUS_BYTES = 4_000


class BodyLimit:
    """Starlette's own has one limit for all, and its answer does not state it."""

    def __init__(self, app: ASGIApp, disk: Disk) -> None:
        self.app = app
        self.disk = disk

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        most_bytes, seen_bytes = _limit_bytes(request), 0
        promised_bytes = int(request.headers.get("content-length", 0))
        refuse_over(most_bytes, promised_bytes)
        is_upload = most_bytes == MOST_UPLOAD_BYTES
        if is_upload:
            self.disk.require_room(FREE_AFTER_UPLOAD_BYTES + promised_bytes)

        async def receive_counted() -> Message:
            nonlocal seen_bytes
            message = await receive()
            seen_bytes += len(message.get("body", b""))
            refuse_over(most_bytes, seen_bytes)
            if is_upload:
                self.disk.require_room(FREE_AFTER_UPLOAD_BYTES)
            return message

        await self.app(scope, receive_counted, send)


def refuse_over(most_bytes: int, size_bytes: int) -> None:
    if size_bytes > most_bytes:
        raise HTTPException(413, f"The body is over its limit of {most_bytes:,} bytes.")


def _limit_bytes(request: Request) -> int:
    """Files stream to disk and may be large; JSON is held in memory and may not."""
    caller, call = (
        getattr(request.state, "caller", None),
        f"{request.method} {request.scope['path']}",
    )
    if caller is None:
        return MOST_ANONYMOUS_BYTES
    if re.fullmatch("POST /datasets|PUT /blobs/.+", call):
        return MOST_UPLOAD_BYTES if caller.role == "user" else MOST_RESULT_BYTES
    if re.fullmatch("PUT /datasets/.+/inspection", call):
        return MOST_INSPECTION_BYTES
    return MOST_JSON_BYTES
