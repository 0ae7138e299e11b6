"""`stapes fewshot`."""

import typer

from stapes.cli.app import app

group = typer.Typer(help="Learn new classes from a few examples.", no_args_is_help=True)
app.add_typer(group, name="fewshot")
