"""Commands for any int8 `.tflite`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Group, RenderableType

import stapes
from stapes.cli.app import Common, command, stderr
from stapes.cli.text import table

if TYPE_CHECKING:
    from stapes_agent.profile import Profile

Model = Annotated[Path, typer.Argument(help="A fully int8 .tflite file.")]
LeastRam = Annotated[bool, typer.Option("--least-ram", help="Trade cycles for RAM.")]


@command("compile")
def compile_model(
    common: Common,
    model: Model,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")],
    prefix: Annotated[str, typer.Option(help="Starts every C name.")] = "stapes",
    least_ram: LeastRam = False,
) -> None:
    """Turn a model into C and Cortex-M4 assembly, with a known-answer test."""
    stapes.compile_model(model, output, prefix=prefix, least_ram=least_ram)
    common.print({"output": str(output)}, lambda: f"Wrote the network to {output}.")


@command()
def profile(
    common: Common,
    model: Model,
    engine: Annotated[
        str | None, typer.Option(help="compiled or tflm. Default: both, if tflm is set up.")
    ] = None,
    least_ram: LeastRam = False,
) -> None:
    """Show a model's cycles, flash and RAM on the emulated chip, in all and by layer."""
    from stapes_firmware.tflm.installation import TflmSettings

    first: Any = engine or "compiled"
    profiles = [stapes.profile(model, engine=first, least_ram=least_ram)]
    if engine is None and TflmSettings().library:
        try:
            profiles.append(stapes.profile(model, engine="tflm"))
        except stapes.StapesError as error:
            stderr.print(f"Without the tflm engine: {error}")
    document = dict(profiles[0]) | {"engines": {found.engine: found for found in profiles}}
    common.print(document, lambda: _side_by_side(profiles))


def _side_by_side(profiles: Sequence["Profile"]) -> RenderableType:
    first, *others = profiles
    layers = table(
        "Op", "Operator", "Output", "MACs", "Cycles", "Flash", "RAM",
        *(f"{other.engine} cycles" for other in others),
        title=f"Layers on the {first.engine} engine", left=3,
    )  # fmt: skip
    for layer in first.layers:
        covered = sorted({layer.index, *layer.merged})
        theirs = [sum(x.cycles for x in other.layers if x.index in covered) for other in others]
        figures = layer.macs, layer.cycles, layer.flash_bytes, layer.ram_bytes, *theirs
        shape = "×".join(map(str, layer.output_shape[1:] or layer.output_shape))
        name = ",".join(map(str, covered))
        layers.add_row(name, layer.operator, shape, *(f"{figure:,}" for figure in figures))
    totals = table("Engine", "Kernels", "Cycles", "ms", "Flash", "RAM", title="In all", left=2)
    for found in profiles:
        sizes = f"{found.flash_bytes:,}", f"{found.ram_bytes:,}"
        totals.add_row(
            found.engine, found.kernels, f"{found.cycles:,}", f"{found.latency_ms:.2f}", *sizes
        )
    note = f"The network alone. Cycles are {first.origin}, with flash waits; sizes are in bytes."
    return Group(layers, "", totals, "", note)
