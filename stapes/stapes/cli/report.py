"""`stapes report`."""

from pathlib import Path
from typing import Annotated

import typer

from stapes.cli.app import Common, command
from stapes.cli.searches import SearchId
from stapes.report import report as write_report


@command()
def report(
    common: Common,
    search_id: SearchId,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: stapes-ID.html.")
    ] = None,
    clips: Annotated[
        bool, typer.Option("--clips", help="Include the sound of the clips that were mistaken.")
    ] = False,
) -> None:
    """Write a search's dashboard pages as one HTML file that opens offline."""
    path = write_report(
        search_id, output or f"stapes-{search_id}.html", clips=clips, **common.place
    )
    common.print({"id": search_id, "report": str(path)}, lambda: f"Wrote the report to {path}.")
