"""A search as one HTML file."""

from pathlib import Path

from stapes.connection import connect_to_stored
from stapes_core.errors import StapesError


def report(
    search_id: str,
    output: Path | str,
    *,
    clips: bool = False,
    home: Path | str | None = None,
    url: str | None = None,
) -> Path:
    """Writes the dashboard's pages of a search and its candidates as a file that opens offline.

    It holds nobody's voice, unless `clips` adds the validation clips that the models got wrong.
    An earlier report at `output` is replaced; any other file is left alone.
    """
    from stapes_firmware.files import place_files

    output = Path(output)
    if output.is_dir():
        raise StapesError(f"{output} is a folder. Give a file's name, such as report.html.")
    with connect_to_stored(f"search {search_id!r}", home, url) as farm:
        page = farm.client.report(search_id, clips)
    place_files(output.parent, {output.name: page}, may_replace=_is_report)
    return output


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return b'<meta name="generator" content="Stapes report">' in file.read(1000)
