"""Writes generated files into a user's folder without harming what else is there."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from stapes_core.errors import StapesError


def place_files(
    folder: Path,
    files: Mapping[str, bytes],
    may_replace: Callable[[Path], bool],
    stale: Sequence[str] = (),
) -> None:
    """Deletes `stale` and writes `files` in order, unless one that exists may not be replaced."""
    if folder.is_file():
        raise StapesError(f"{folder} can't be written: it is a file, not a folder.")
    try:
        for path in (folder / name for name in (*files, *stale)):
            if path.is_symlink() or (path.exists() and not may_replace(path)):
                raise StapesError(
                    f"{path} is there already, and is not a file that this command wrote. "
                    "Choose another place."
                )
        for name in stale:
            (folder / name).unlink(missing_ok=True)
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
    except OSError as error:
        raise StapesError(
            f"{error.filename or folder} can't be written: {error.strerror}"
        ) from error
