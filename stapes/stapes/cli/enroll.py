"""`stapes fewshot enroll`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from stapes import enrollment
from stapes.cli import render_data
from stapes.cli.app import Common, command
from stapes.cli.data import Label, Pattern
from stapes.cli.fewshot import group


@command(group=group)
def enroll(
    common: Common,
    bundle: Annotated[
        Path, typer.Argument(help="An encoder's bundle, from `stapes search --task fewshot`.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The new bundle. It may be the same folder.")
    ],
    data: Annotated[
        Path | None, typer.Argument(help="A folder for each word, with a few clips in it.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="The one class of all of DATA, which may be a single clip.")
    ] = None,
    remove: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A class to take out first; repeat it for more."),
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(
            help="The cosine under which a sound is none of the classes; -1 rejects nothing. "
            "It replaces the calibrated ones, which follow the numbers of examples and classes."
        ),
    ] = None,
    calibrated: Annotated[
        bool, typer.Option("--calibrated", help="Go back to those, after a --threshold.")
    ] = False,
    most_classes: Annotated[
        int | None,
        typer.Option(help="How many classes the flash has room for. Default: the bundle's."),
    ] = None,
    pattern: Pattern = None,
    label: Label = None,
    emulate: Annotated[
        bool, typer.Option("--emulate", help="Enroll on the emulated board, and time it.")
    ] = False,
    port: Annotated[
        str | None,
        typer.Option(help="Enroll on the DK at this port. Its firmware and classes are replaced."),
    ] = None,
    flasher: Annotated[Literal["pyocd", "nrfutil"], typer.Option(help="For --port.")] = "pyocd",
) -> None:
    """Teach an encoder new words from a few clips of each, or remove some."""
    result = enrollment.enroll(
        bundle,
        data,
        output,
        remove=remove or (),
        threshold=threshold,
        calibrated=calibrated,
        most_classes=most_classes,
        name=name,
        pattern=pattern,
        label=label,
        emulate=emulate,
        port=port,
        flasher=flasher,
    )
    common.print(result, lambda: render_data.enrolled(result))
