"""The `stapes` command."""

from stapes.cli import bundles, data, searches, serve  # noqa: F401  (each adds its commands)
from stapes.cli.app import app
from stapes_core.program import run_program


def main() -> None:
    run_program(app)
