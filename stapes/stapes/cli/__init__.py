"""The `stapes` command."""

# Each module adds its commands, and `--help` lists them in this order.
from stapes.cli import searches, bundles, listen, models, report, serve, worker, tokens  # noqa: F401, I001
from stapes.cli import data, crossval, fewshot, enroll  # noqa: F401
from stapes.cli.app import app
from stapes_core.program import run_program


def main() -> None:
    run_program(app)
