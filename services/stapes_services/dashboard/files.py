"""Serves the page and its scripts. They hold no data, so they need no token."""

from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

from stapes_services.dashboard.page import STATIC, chart_address, chart_folder, served_page


class _Files(StaticFiles):
    def __init__(self, caching: str, **options: Any) -> None:
        super().__init__(**options)
        self._caching = caching

    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers["Cache-Control"] = self._caching
        return response


def mount(app: FastAPI) -> None:
    @app.get("/", include_in_schema=False)
    def show_page() -> HTMLResponse:
        page, policy = served_page()
        headers = {"Content-Security-Policy": policy, "Cache-Control": "no-store"}
        return HTMLResponse(page, headers=headers)

    charts = _Files("max-age=31536000, immutable", directory=chart_folder())
    app.mount(f"/{chart_address()}", charts)
    # Asked for again each time, so that an upgrade can't leave old and new modules mixed.
    app.mount("/static", _Files("no-cache", directory=STATIC))
