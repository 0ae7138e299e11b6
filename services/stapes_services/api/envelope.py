"""What every request gets: security headers, an answer whatever goes wrong, and a log line."""

import logging
import re
import time

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stapes_services.api.disk import Disk
from stapes_services.api.problems import answer_to

SECURITY_HEADERS = {
    # Swagger UI needs inline styles and data: pictures. The dashboard's page sends its own policy.
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
        "object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "private, no-cache",
}

# Polls and files come by the hundred a second, so they show in the log only if they fail.
_ROUTINE = re.compile(
    r"POST /jobs/(claim|\d+/renew)"
    r"|(GET|HEAD) /(healthz|metrics|farm|searches(/\w+)?|(static|docs|blobs|dashboard)/.*)"
)
_LONGEST_PATH_LOGGED = 200

log = logging.getLogger("stapes_services.requests")


class Envelope:
    def __init__(self, app: ASGIApp, disk: Disk) -> None:
        self.app = app
        self.disk = disk

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started_at_s, status = time.monotonic(), 0

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], MutableHeaders(scope=message)
                for name, value in SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            await self.app(scope, receive, send_with_headers)
        except Exception as error:
            if status:  # too late to answer; the server cuts the connection
                raise
            await answer_to(error)(scope, receive, send_with_headers)
        finally:
            _log_request(scope, status, time.monotonic() - started_at_s)
        if status == 507 and scope["path"].startswith("/jobs/"):
            self.disk.note_lost_result()


def _log_request(scope: Scope, status: int, took_s: float) -> None:
    """Never the query or a header, where tokens travel."""
    went_well = status < 400 or (scope["method"], status) == ("HEAD", 404)
    routine = went_well and _ROUTINE.fullmatch(f"{scope['method']} {scope['path']}")
    caller = scope.get("state", {}).get("caller")
    fields = {
        "method": scope["method"],
        "path": scope["raw_path"][:_LONGEST_PATH_LOGGED].decode("latin-1"),
        "status": status,
        "duration_ms": round(1000 * took_s, 1),
        "caller": caller and caller.name,
        "address": scope["client"] and scope["client"][0],
    }
    log.log(logging.DEBUG if routine else logging.INFO, "request", extra=fields)
