"""Routes with which a browser trades a user's token for a cookie."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import Field
from starlette.types import ASGIApp, Receive, Scope, Send

from stapes_core.errors import AccessError
from stapes_core.message import Message
from stapes_core.tokens import Caller
from stapes_services.api.access import cookie_name, find_owner, unknown_caller
from stapes_services.api.credentials import SESSION_S, Credentials
from stapes_services.api.parameters import TheCaller, TheCredentials

router = APIRouter(prefix="/session", tags=["access"])


class SignIn(Message):
    token: str = Field(max_length=1000, examples=["stapes_…"])


@router.get("")
async def show_caller(caller: TheCaller) -> Caller:
    """Who the controller takes the caller to be."""
    return caller


@router.post("", status_code=204)
async def sign_in(
    credentials: TheCredentials, form: SignIn, request: Request, response: Response
) -> None:
    """Sets a cookie that stands in for a user's token."""
    token = form.token.strip()
    if not (caller := await find_owner(credentials, token)):
        raise unknown_caller(sent_token=True)
    if caller.role != "user":
        raise AccessError(f"This token has the role {caller.role}. Sign in with a user's.")
    _set_cookie(response, request, credentials.sign_in(token), SESSION_S)


@router.delete("", status_code=204)
async def sign_out(credentials: TheCredentials, request: Request, response: Response) -> None:
    credentials.sign_out(request.cookies.get(cookie_name(request), ""))
    _set_cookie(response, request, "", 0)


class SignInByLink:
    """`/?token=…` signs in, and then takes the token out of the address bar, good or bad."""

    def __init__(self, app: ASGIApp, credentials: Credentials) -> None:
        self.app = app
        self.credentials = credentials

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        if (request.method, scope["path"]) != ("GET", "/") or "token" not in request.query_params:
            return await self.app(scope, receive, send)
        token, response = request.query_params["token"], RedirectResponse("/", 303)
        caller = await find_owner(self.credentials, token)
        if caller and caller.role == "user":
            _set_cookie(response, request, self.credentials.sign_in(token), SESSION_S)
        return await response(scope, receive, send)


def _set_cookie(response: Response, request: Request, value: str, lasts_s: int) -> None:
    # Behind a proxy that ends TLS, only the page's origin shows that there is any.
    secure = request.headers.get("origin", request.scope["scheme"]).startswith("https")
    response.set_cookie(
        cookie_name(request), value, lasts_s, secure=secure, httponly=True, samesite="strict"
    )
