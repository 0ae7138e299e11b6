"""`device-agent`: lends boards to a controller."""

import argparse
import sys
from pathlib import Path

from stapes_agent.runners import emulated_boards
from stapes_core.program import run_program
from stapes_core.runner import running, watch
from stapes_core.settings import Settings

MOST_BOARDS = 256


def main() -> None:
    # argparse, since Typer has no option whose value may be left out.
    parser = argparse.ArgumentParser(
        "device-agent", description="Builds, runs, checks and measures a controller's candidates."
    )
    parser.add_argument(
        "--emulate", type=int, nargs="?", const=1, required=True, metavar="N",
        help="run N emulated nRF52840 boards (default 1)",
    )  # fmt: skip
    parser.add_argument("--url", help="the controller's address (or STAPES_URL)")
    parser.add_argument("--home", type=Path, help="where to keep its files (or STAPES_HOME)")
    arguments = parser.parse_args()
    if not 1 <= arguments.emulate <= MOST_BOARDS:
        parser.error(f"--emulate takes 1 to {MOST_BOARDS} boards")
    settings = Settings.load(arguments.home, arguments.url or Settings().url)
    run_program(lambda: _serve(settings, arguments.emulate))


def _serve(settings: Settings, count: int) -> None:
    boards = emulated_boards(settings, count)
    print(f"Lending {count} emulated board(s) to {settings.url}. Ctrl-C stops.", file=sys.stderr)
    try:
        with running(boards):
            while True:
                watch(boards, 0.5)
    except KeyboardInterrupt:
        pass
