"""Reaches the controller that `home` and `url` name, and loads it only when it is needed."""

from __future__ import annotations

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from stapes_core.errors import NotFoundError

if TYPE_CHECKING:
    from stapes.farm import Farm
    from stapes_core.settings import Settings


def connect(home: Path | str | None, url: str | None) -> AbstractContextManager[Farm]:
    from stapes import farm

    return farm.connect(_settings(home, url))


def connect_to_stored(
    wanted: str, home: Path | str | None, url: str | None
) -> AbstractContextManager[Farm]:
    """For what should be there already, so that a mistyped home is not created."""
    if holds_nothing(home, url):
        raise NotFoundError(f"There is no {wanted}: {_settings(home, url).home} has no database.")
    return connect(home, url)


def holds_nothing(home: Path | str | None, url: str | None) -> bool:
    settings = _settings(home, url)
    return not (settings.url or settings.database_url or (settings.home / "stapes.db").exists())


def _settings(home: Path | str | None, url: str | None) -> Settings:
    from stapes_core.settings import Settings

    return Settings.load(home, url)
