"""The OpenAPI document, and Swagger UI at `/docs` from installed files, with no internet."""

from importlib import resources
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

from stapes_services.api.access import is_public
from stapes_services.api.problems import documented

DESCRIPTION = (
    "Upload recordings with `POST /datasets`, start a search with `POST /searches`, follow its "
    "`/events`, and take the model from its `/export`. Accuracies are fractions of 1."
)
_PAGE = """<!doctype html><html lang="en"><title>Stapes API</title>
<link rel="icon" href="data:,"><link rel="stylesheet" href="/docs/ui/swagger-ui.css">
<div id="api"></div>
<script src="/docs/ui/swagger-ui-bundle.js"></script><script src="/docs/start.js"></script>"""
_START = 'SwaggerUIBundle({url: "/openapi.json", dom_id: "#api", validatorUrl: null});'
_PAGE_HEADERS = {
    "X-Total-Count": {"description": "Rows on all pages", "schema": {"type": "integer"}},
    "Link": {"description": "The next page, if there is one", "schema": {"type": "string"}},
}


def mount(app: FastAPI) -> None:
    @app.get("/docs", include_in_schema=False)
    async def page() -> HTMLResponse:
        return HTMLResponse(_PAGE)

    @app.get("/docs/start.js", include_in_schema=False)
    async def start() -> Response:
        return Response(_START, media_type="text/javascript")

    app.mount("/docs/ui", StaticFiles(directory=str(resources.files("fastapi_offline") / "static")))


class DocumentedApp(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if not self.openapi_schema:
            document = super().openapi()
            document["components"]["securitySchemes"] = {
                "token": {"type": "http", "scheme": "bearer"}
            }
            for path, operations in document["paths"].items():
                for method, operation in operations.items():
                    _add_what_the_middleware_does(method.upper(), path, operation)
        return super().openapi()


def _add_what_the_middleware_does(method: str, path: str, operation: dict[str, Any]) -> None:
    statuses = [503]
    if not is_public(method, path):
        operation["security"] = [{"token": []}]
    if path != "/healthz":
        statuses += [401, 403]
    if "{" in path:
        statuses += [404]
    if "requestBody" in operation:
        statuses += [400, 413]
    if method != "GET" or path.endswith("/export"):
        statuses += [507]
    problem = {"application/json": {"schema": {"$ref": "#/components/schemas/Problem"}}}
    for status, answer in documented(*statuses).items():
        described = {"description": answer["description"], "content": problem}
        operation["responses"].setdefault(str(status), described)
    if any(parameter["name"] == "offset" for parameter in operation.get("parameters", [])):
        operation["responses"]["200"]["headers"] = _PAGE_HEADERS
