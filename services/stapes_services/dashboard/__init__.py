"""The web dashboard: its pages, the data behind them, and the same as one offline file."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fastapi import FastAPI


def mount(app: "FastAPI") -> None:
    """Adds the page, its files and its data routes to the controller's app."""
    from stapes_services.dashboard import files, routes

    app.include_router(routes.router)
    files.mount(app)
