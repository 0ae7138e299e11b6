"""`stapes crossval`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import stapes
from stapes.cli import render_crossval, render_data
from stapes.cli.app import Common, command, stderr
from stapes.cli.data import Data, Label, Pattern, SplitSeed, WindowMs
from stapes.cli.progress import CrossvalProgress

if TYPE_CHECKING:
    from stapes_core.crossval import CrossvalView

_SEARCH = "The nested search"


@command()
def crossval(
    common: Common,
    data: Data,
    models: Annotated[
        str | None,
        typer.Option(
            metavar="LIST",
            help="Of cnn-2d, cnn-1d, rnn, efficientnet-b0, transformer (these five: `large`), "
            "published-accurate, -fastest, -fittest (or `published`), and search. Default: all.",
        ),
    ] = None,
    epochs: Annotated[
        str | None, typer.Option(help="For the baselines, as 20 or 20,rnn=2. Default: 75.")
    ] = None,
    folds: Annotated[int | None, typer.Option(help="Default: the set's own, or 8.")] = None,
    first_folds: Annotated[int | None, typer.Option(help="Run only so many of them.")] = None,
    imagenet: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="EfficientNet-B0's weights, or none. Default: download."),
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Seeds every training. Default: 0.")] = None,
    pattern: Pattern = None,
    label: Label = None,
    split_seed: SplitSeed = None,
    window_ms: WindowMs = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Default: one a core.")] = None,
    like: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Take this search's options.", rich_help_panel=_SEARCH),
    ] = None,
    config: Annotated[
        Path | None, typer.Option(help="As for `stapes search`.", rich_help_panel=_SEARCH)
    ] = None,
    population: Annotated[int | None, typer.Option(rich_help_panel=_SEARCH)] = None,
    generations: Annotated[int | None, typer.Option(rich_help_panel=_SEARCH)] = None,
    max_latency_ms: Annotated[float | None, typer.Option(rich_help_panel=_SEARCH)] = None,
    max_flash_kb: Annotated[float | None, typer.Option(rich_help_panel=_SEARCH)] = None,
    max_ram_kb: Annotated[float | None, typer.Option(rich_help_panel=_SEARCH)] = None,
) -> None:
    """Test the paper's models and a search's picks over speaker folds: the paper's table 1."""
    options = {name: value for name, value in locals().items() if name != "common"}
    with CrossvalProgress(common) as progress:
        view = stapes.crossval(
            on_data=lambda found: stderr.print(
                render_data.inspection(found, False, with_split=False)
            ),
            on_progress=progress.update,
            **common.place,
            **options,
        )
    conclude(common, view)


def resume(common: Common, crossval_id: str, workers: int | None) -> None:
    with CrossvalProgress(common) as progress:
        view = stapes.crossvals.resume(
            crossval_id, workers=workers, on_progress=progress.update, **common.place
        )
    conclude(common, view)


def conclude(common: Common, view: "CrossvalView") -> None:
    common.print(view, lambda: render_crossval.crossval(view))
    if view.state != "done":
        cause = view.error or f"{view.id} was cancelled."
        raise stapes.StapesError(f"{cause} Go on with: {common.command_line('resume', view.id)}")
