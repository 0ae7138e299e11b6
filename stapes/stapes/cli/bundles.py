"""Commands that use an exported model."""

from pathlib import Path
from typing import Annotated

import typer

import stapes
from stapes.cli import render_data
from stapes.cli.app import Common, command
from stapes.cli.data import Data, Label, Pattern

Bundle = Annotated[Path, typer.Argument(help="A folder that `stapes export` wrote.")]


@command()
def predict(
    common: Common,
    bundle: Bundle,
    files: Annotated[list[Path], typer.Argument(help="Audio files.")],
) -> None:
    """Label clips with a bundle, as the board would."""
    predictions = stapes.predict(bundle, files)
    common.print(predictions, lambda: render_data.predictions(predictions))


@command()
def evaluate(
    common: Common, bundle: Bundle, data: Data, pattern: Pattern = None, label: Label = None
) -> None:
    """Score a bundle on every clip of a labelled set."""
    result = stapes.evaluate(bundle, data, pattern=pattern, label=label)
    common.print(result, lambda: render_data.evaluation(result))
