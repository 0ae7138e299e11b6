"""Who may call: token holders if there is a token, and otherwise programs on this machine."""

import secrets
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from stapes_core.client import LOOPBACK_HOSTS


class AccessGuard:
    """Middleware, so that it runs before any of the body is read."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app = app
        self.token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        guarded = scope["type"] == "http" and scope["path"] != "/healthz"
        refusal = self._refusal(Headers(scope=scope)) if guarded else None
        await (refusal or self.app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> JSONResponse | None:
        if self.token:
            sent = headers.get("authorization", "").encode()
            if secrets.compare_digest(sent, f"Bearer {self.token}".encode()):
                return None
            detail = "The controller wants its token: set STAPES_TOKEN."
            return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        # Any web page can make a browser call loopback, under its own name or with its origin.
        own_origin = f"http://{headers.get('host')}"
        if _is_loopback(own_origin) and headers.get("origin", own_origin) == own_origin:
            return None
        return JSONResponse({"detail": "Without a token, only this machine may call."}, 403)


def _is_loopback(url: str) -> bool:
    try:
        return urlsplit(url).hostname in LOOPBACK_HOSTS
    except ValueError:
        return False
