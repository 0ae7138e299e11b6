"""The FastAPI application."""

from importlib import metadata

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from stapes_core.errors import ConflictError, NotFoundError, StapesError, describe_invalid
from stapes_services.api import datasets, farm, searches
from stapes_services.api.access import AccessGuard
from stapes_services.controller import Controller

MOST_UPLOAD_BYTES = 20_000_000_000
MOST_JSON_BYTES = 16_000_000


def create_app(controller: Controller, token: str | None) -> FastAPI:
    app = FastAPI(title="Stapes", version=metadata.version("stapes"))
    app.state.controller = controller
    for module in (datasets, searches, farm):
        app.include_router(module.router)
    app.add_middleware(_BodyLimit)
    app.add_middleware(AccessGuard, token=token)

    @app.exception_handler(StapesError)
    async def explain(_: Request, error: StapesError) -> JSONResponse:
        status = {NotFoundError: 404, ConflictError: 409}.get(type(error), 422)
        return JSONResponse({"detail": str(error)}, status)

    @app.exception_handler(RequestValidationError)
    async def explain_invalid(_: Request, error: RequestValidationError) -> JSONResponse:
        return JSONResponse({"detail": describe_invalid(error.errors())}, 422)

    return app


class _BodyLimit:
    """Files stream to disk and may be large; JSON is held in memory and may not."""

    def __init__(self, app: ASGIApp) -> None:
        self.files = RequestBodyLimitMiddleware(app, MOST_UPLOAD_BYTES)
        self.json = RequestBodyLimitMiddleware(app, MOST_JSON_BYTES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        is_file = path == "/datasets" or path.startswith("/blobs/")
        await (self.files if is_file else self.json)(scope, receive, send)
