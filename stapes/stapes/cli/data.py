"""`stapes data …`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import stapes
from stapes.cli import render_data
from stapes.cli.app import Common, app, command

Data = Annotated[Path, typer.Argument(help="A folder, a zip or a CSV manifest of recordings.")]
Pattern = Annotated[
    str | None, typer.Option(help="How files are named, such as '{label}/{speaker}_*'.")
]
SplitSeed = Annotated[int | None, typer.Option(min=0, help="Seeds the split. Default: 0.")]
WindowMs = Annotated[int | None, typer.Option(help="The clip length. Default: from the data.")]
Label = Annotated[
    Literal["language", "number"] | None,
    typer.Option(help="The task, for a set such as SpokeN-100. Default: the word that is said."),
]

group = typer.Typer(help="Work with sets of recordings.", no_args_is_help=True)
app.add_typer(group, name="data")


@command(group=group)
def inspect(
    common: Common,
    data: Data,
    pattern: Pattern = None,
    split_seed: SplitSeed = None,
    window_ms: WindowMs = None,
    label: Label = None,
) -> None:
    """Show the labels, speakers, window, split and skipped files that a search would find."""
    found = stapes.inspect(
        data, pattern=pattern, split_seed=split_seed or 0, window_ms=window_ms, label=label
    )
    common.print(found, lambda: render_data.inspection(found, in_full=True))
