"""The web dashboard: its pages, the data behind them, and the same as one offline file."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fastapi import FastAPI


def mount(app: "FastAPI") -> None:
    """Add the pages and their data routes to the controller's app."""
