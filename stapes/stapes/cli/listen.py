"""Commands that listen to long recordings, and that set a bundle's listener up."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from rich.console import Group, RenderableType

import stapes
from stapes.cli.app import Common, command
from stapes.cli.bundles import Bundle
from stapes.cli.text import facts, percent, plain, table

if TYPE_CHECKING:
    from stapes_core.listening import Listened, Listening

Threshold = Annotated[
    float | None, typer.Option(help="The least smoothed score: of the softmax, or a cosine.")
]


@command()
def listen(
    common: Common,
    bundle: Bundle,
    file: Annotated[Path, typer.Argument(help="A recording, of up to 12 hours.")],
    emulate: Annotated[
        bool, typer.Option("--emulate", help="Play it to listener.hex on the emulated chip.")
    ] = False,
    threshold: Threshold = None,
) -> None:
    """Find a bundle's keywords in a long recording, as the board would."""
    result = stapes.listen(bundle, file, emulate=emulate, threshold=threshold)
    common.print(result, lambda: _render_listened(result))


@command()
def listener(
    common: Common,
    bundle: Bundle,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write here, and not in place.")
    ] = None,
    background: Annotated[
        list[str] | None, typer.Option(help='A label that means "none of these"; repeat for more.')
    ] = None,
    threshold: Threshold = None,
    stride_ms: Annotated[int | None, typer.Option(help="From one window to the next.")] = None,
    smoothing_windows: Annotated[int | None, typer.Option(help="How many are averaged.")] = None,
    debounce_ms: Annotated[int | None, typer.Option(help="The least time between events.")] = None,
    gate: Annotated[bool | None, typer.Option(help="Skip the network in steady sound.")] = None,
    gate_db: Annotated[float | None, typer.Option(help="The rise that opens the gate.")] = None,
    clock_pin: Annotated[str | None, typer.Option(help="The microphone's, as P0.26.")] = None,
    data_pin: Annotated[str | None, typer.Option(help="The microphone's, as P0.27.")] = None,
    edge: Annotated[
        Literal["falling", "rising"] | None, typer.Option(help="On which its data is read.")
    ] = None,
    gain_db: Annotated[float | None, typer.Option(help="From -20 to 20, in steps of 0.5.")] = None,
) -> None:
    """Show or change how a bundle listens: its threshold, gate and microphone."""
    result = stapes.configure_listener(
        bundle,
        output,
        background=background,
        threshold=threshold,
        stride_ms=stride_ms,
        smoothing_windows=smoothing_windows,
        debounce_ms=debounce_ms,
        gate=gate,
        gate_db=gate_db,
        clock_pin=clock_pin,
        data_pin=data_pin,
        edge=edge,
        gain_db=gain_db,
    )
    common.print(result, lambda: _render_settings(result))


def _render_listened(result: "Listened") -> RenderableType:
    events = table("Label", "Time, s", "Score")
    for event in result.events:
        events.add_row(plain(event.label), f"{event.time_s:.2f}", f"{event.score:.2f}")
    method = "the image in the emulator" if result.emulated else "from these counts"
    rows = [
        ("Events", f"{len(result.events)} in {result.duration_s:,.1f} s"),
        ("Threshold", "each class's own" if result.threshold is None else f"{result.threshold:g}"),
        ("Network", f"ran on {result.network_runs:,} of {result.windows:,} windows"),
        ("CPU awake", f"{percent(result.awake_share)} of the time (modelled: {method})"),
    ]
    if result.emulated and (overruns := result.emulated.overruns):
        lost = sum(overrun.lost_samples for overrun in overruns)
        advice = "The chip can't keep up; raise `stapes listener --stride-ms`."
        rows.append(("Overruns", f"{len(overruns)}, which lost {lost:,} samples. {advice}"))
    return Group(events, "", facts(rows)) if result.events else facts(rows)


def _render_settings(settings: "Listening") -> RenderableType:
    gate, mic = settings.gate, settings.microphone
    return facts(
        [
            ("None of these", ", ".join(settings.background_labels) or "under the threshold"),
            ("Threshold", f"{settings.threshold:g}" if settings.threshold else "the encoder's"),
            ("Stride", f"{settings.stride_ms} ms"),
            ("Smoothing", f"{settings.smoothing_windows} windows"),
            ("Debounce", f"{settings.debounce_ms} ms"),
            ("Gate", f"{gate.margin_db:g} dB above the background" if gate else "none"),
            ("Microphone", f"clock {mic.clock_pin}, data {mic.data_pin}, {mic.edge} edge"),
            ("Gain", f"{mic.gain_db:+g} dB"),
        ]
    )
