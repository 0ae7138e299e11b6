"""Writes generated files into a user's folder without harming what else is there."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from stapes_core.errors import StapesError


def check_files(folder: Path, names: Sequence[str], may_replace: Callable[[Path], bool]) -> None:
    """Raises `StapesError` if one of them exists and may not be replaced."""
    with _writing(folder):
        if folder.is_file():
            raise StapesError(f"{folder} can't be written: it is a file, not a folder.")
        for path in (folder / name for name in names):
            if path.is_symlink() or (path.exists() and not may_replace(path)):
                raise StapesError(
                    f"{path} is there already, and is not a file that this command wrote. "
                    "Choose another place."
                )


def place_files(
    folder: Path,
    files: Mapping[str, bytes],
    may_replace: Callable[[Path], bool],
    stale: Sequence[str] = (),
) -> None:
    """Deletes `stale` and writes `files` in order, each one whole or not at all."""
    check_files(folder, [*files, *stale], may_replace)
    with _writing(folder):
        for name in stale:
            (folder / name).unlink(missing_ok=True)
        for name, content in files.items():
            _replace(folder / name, content)


def _replace(path: Path, content: bytes) -> None:
    """Not through `tempfile`, whose files only their owner may read."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StapesError(f"{folder} can't be written: {error.strerror}") from error
