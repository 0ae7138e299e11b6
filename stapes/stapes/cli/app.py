"""The command tree, and the options that every command takes before or after its name."""

import inspect
import json
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console, RenderableType

app = typer.Typer(
    help="Turns a folder of recordings into the best audio classifier that fits an nRF52840.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

# No markup or emoji codes: labels and file names are users' text.
stdout = Console(markup=False, emoji=False, highlight=False)
stderr = Console(markup=False, emoji=False, highlight=False, stderr=True)

_PANEL = "Common options"
Home = Annotated[
    Path | None,
    typer.Option(help="Holds the database and artifacts (or STAPES_HOME).", rich_help_panel=_PANEL),
]
Url = Annotated[
    str | None,
    typer.Option(
        help="Use the controller at this address (or STAPES_URL).", rich_help_panel=_PANEL
    ),
]
Json = Annotated[
    bool, typer.Option("--json", help="Print one JSON document.", rich_help_panel=_PANEL)
]


@dataclass
class Common:
    home: Path | None = None
    url: str | None = None
    as_json: bool = False

    @property
    def place(self) -> dict[str, Any]:
        return {"home": self.home, "url": self.url}

    def command_line(self, *words: str) -> str:
        """A command to suggest, which reaches the same controller."""
        place = [
            word for name, value in self.place.items() if value for word in (f"--{name}", value)
        ]
        return shlex.join(map(str, ["stapes", *words, *place]))

    def print(self, document: object, render: Callable[[], RenderableType]) -> None:
        if self.as_json:
            print(json.dumps(document, indent=2, default=lambda x: x.model_dump(mode="json")))
        else:
            renderable = render()
            stdout.print(renderable, soft_wrap=isinstance(renderable, str))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(metadata.version("stapes"))
        raise typer.Exit


@app.callback()
def _before_command(
    context: typer.Context,
    home: Home = None,
    url: Url = None,
    as_json: Json = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    context.obj = Common(home, url, as_json)


def command(
    name: str | None = None, group: typer.Typer = app
) -> Callable[[Callable[..., None]], None]:
    """Registers a function whose first parameter is the `Common` options."""

    def register(function: Callable[..., None]) -> None:
        def run(
            *,
            context: typer.Context,
            home: Home = None,
            url: Url = None,
            as_json: Json = False,
            **own: Any,
        ) -> None:
            before = context.obj
            function(
                Common(home or before.home, url or before.url, as_json or before.as_json), **own
            )

        own = list(inspect.signature(function).parameters.values())[1:]
        shared = list(inspect.signature(run).parameters.values())[:-1]
        run.__dict__["__signature__"] = inspect.Signature(own + shared)
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + shared}
        group.command(name or function.__name__, help=function.__doc__)(run)

    return register
