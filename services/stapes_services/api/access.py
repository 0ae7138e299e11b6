"""Who is calling, and whether their role may use the route. Routes need no access code."""

import re
from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Receive, Scope, Send

from stapes_core.client import LOOPBACK_HOSTS
from stapes_core.errors import AccessError
from stapes_core.jobs import Role
from stapes_core.tokens import Caller, TokenRole
from stapes_services.api.credentials import Credentials

JOB_ROLES: dict[TokenRole, Role] = {"worker": "worker", "agent": "device"}
THIS_MACHINE = Caller(name="this machine", role="user")

# Each is matched against "METHOD path". What is not listed is for users.
_HOLDS_NO_DATA = re.compile(r"(GET|HEAD) /(healthz|docs|openapi\.json|(docs|static)/.*)?")
_SIGNS_IN_OR_OUT = re.compile(r"(POST|DELETE) /session")
_FOR_MEMBERS = r"POST /jobs/.+|(GET|HEAD) /blobs/[^/]+|GET /session"
_REACH = {
    "user": re.compile(".*", re.DOTALL),
    "worker": re.compile(rf"{_FOR_MEMBERS}|PUT /blobs/[^/]+"),
    "agent": re.compile(_FOR_MEMBERS),
}


class AccessGuard:
    """Middleware, so that it runs before any of the body is read."""

    def __init__(self, app: ASGIApp, credentials: Credentials) -> None:
        self.app = app
        self.credentials = credentials

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, call = Request(scope), f"{scope['method']} {scope['path']}"
        if _SIGNS_IN_OR_OUT.fullmatch(call):
            _refuse_other_origins(request)
        elif not _HOLDS_NO_DATA.fullmatch(call):
            request.state.caller = caller = await self._identify(request)
            if not _REACH[caller.role].fullmatch(call):
                raise AccessError(f"{_describe(caller)} This needs a user's token.")
        await self.app(scope, receive, send)

    async def _identify(self, request: Request) -> Caller:
        credentials = self.credentials
        if credentials.stale:
            await run_in_threadpool(credentials.reread)
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        if token and (caller := await find_owner(credentials, token)):
            return caller
        # What is left, a browser would do for any page.
        _refuse_other_origins(request)
        if credentials.open_to_this_machine:
            # Another name was made to lead here, or a proxy passes on other machines' calls.
            relayed = "x-forwarded-for" in request.headers or "forwarded" in request.headers
            if relayed or _host_and_port(request)[0] not in LOOPBACK_HOSTS:
                raise AccessError("Without a token, only this machine may call.")
            return THIS_MACHINE
        cookie = request.cookies.get(cookie_name(request))
        if cookie and not token and (caller := credentials.signed_in_as(cookie)):
            if request.scope["path"].startswith("/tokens"):
                raise AccessError("A cookie can't manage tokens. Use `stapes token`.")
            return caller
        raise unknown_caller(sent_token=bool(token))


async def find_owner(credentials: Credentials, token: str) -> Caller | None:
    if not credentials.owner_of(token):  # it may have been made a moment ago
        await run_in_threadpool(credentials.reread)
    return credentials.owner_of(token)


def is_public(method: str, path: str) -> bool:
    call = f"{method} {path}"
    return bool(_HOLDS_NO_DATA.fullmatch(call) or _SIGNS_IN_OR_OUT.fullmatch(call))


def unknown_caller(sent_token: bool) -> HTTPException:
    cause = "does not know this token, or it was revoked" if sent_token else "needs a token"
    detail = f"The controller {cause}. Set STAPES_TOKEN to one from `stapes token create`."
    return HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


async def claims_own_role(request: Request) -> None:
    """A dependency of the farm's routes. The rest of `/jobs` needs a lease, which a claim gave."""
    if request.scope["path"] != "/jobs/claim" or request.state.caller.role == "user":
        return
    caller: Caller = request.state.caller
    try:
        claim = await request.json()
        role = claim["role"]
    except (ValueError, TypeError, KeyError, RecursionError):
        return  # nor is it a claim, as validation will say
    if role != JOB_ROLES[caller.role]:
        raise AccessError(f"{_describe(caller)} It can't claim another role's jobs.")
    if claim.get("local"):  # which is never set aside for its failures
        raise AccessError(f"{_describe(caller)} It is not of the controller's own pool.")


def cookie_name(request: Request) -> str:
    """With the port, so that two controllers on one machine don't sign each other out."""
    return f"stapes_session_{_host_and_port(request)[1] or ''}"


def _refuse_other_origins(request: Request) -> None:
    """`SameSite` is not enough: another port of this host is the same site."""
    host, origin = request.headers.get("host"), request.headers.get("origin")
    if site := request.headers.get("sec-fetch-site"):  # sent to loopback and over TLS
        foreign = site not in ("same-origin", "none")
    else:
        foreign = origin not in (None, f"http://{host}", f"https://{host}")
    if foreign:
        raise AccessError("A web page of another origin may not call the controller.")


def _host_and_port(request: Request) -> tuple[str | None, int | None]:
    try:
        address = urlsplit(f"//{request.headers.get('host', '')}")
        return address.hostname, address.port
    except ValueError:
        return None, None


def _describe(caller: Caller) -> str:
    return f"The token {caller.name!r} has the role {caller.role}."
