"""Serves the page and the charts' library. They hold no data, so they need no token."""

from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

from stapes_services.dashboard.page import chart_address, chart_folder, served_page


class _LastingFiles(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers["Cache-Control"] = "max-age=31536000, immutable"
        return response


def mount(app: FastAPI) -> None:
    @app.get("/", include_in_schema=False)
    def show_page() -> HTMLResponse:
        page, policy = served_page()
        headers = {"Content-Security-Policy": policy, "Cache-Control": "no-store"}
        return HTMLResponse(page, headers=headers)

    app.mount(f"/{chart_address()}", _LastingFiles(directory=chart_folder()))
