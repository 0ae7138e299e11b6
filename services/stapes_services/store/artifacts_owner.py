"""Keeps SQLite and Postgres from sharing a home's files.

Each knows only its own uses of a file, so deleting a search in one would take files from the other.
"""

from stapes_core.errors import ConflictError
from stapes_core.settings import Settings

OWNER_FILE = "artifacts.owner"
_ADVICE = {
    "SQLite": "Give the controller on Postgres a home of its own, with --home or STAPES_HOME.",
    "Postgres": "Give its controller's --url, or set STAPES_DATABASE_URL, or use another --home.",
}


class ArtifactsOwner:
    def __init__(self, settings: Settings) -> None:
        self._file = settings.home / OWNER_FILE
        self._mine = "Postgres" if settings.uses_postgres else "SQLite"

    def check(self) -> None:
        if (owner := self._owner()) and owner != self._mine:
            home = self._file.parent
            raise ConflictError(f"{home} holds the files of a {owner} database. {_ADVICE[owner]}")

    def claim(self) -> None:
        """The first to store a data set has the home."""
        if not self._owner():
            self._file.write_text(self._mine)
        self.check()

    def _owner(self) -> str | None:
        owner = self._file.read_text().strip() if self._file.exists() else None
        return owner if owner in _ADVICE else None
