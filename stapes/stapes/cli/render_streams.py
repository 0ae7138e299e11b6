"""A listener's figures on long streams, for the terminal."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType

from stapes.cli.text import facts, percent, table

if TYPE_CHECKING:
    from stapes_core.spotting import StreamReport
    from stapes_core.views import SearchView


def streams(view: SearchView) -> Iterator[RenderableType]:
    """Of each pick."""
    for pick in {pick.id: pick for pick in view.picks.values()}.values():
        if pick.test and (report := pick.test.streams):
            yield Group("", _levels(report, pick.id), facts(_notes(report)))


def _levels(report: StreamReport, pick_id: int) -> RenderableType:
    headings = "SNR dB", "Missed", "Others accepted", "False accepts", "An hour", "At most", "Awake"
    rows = table(*headings, title=f"Id {pick_id} on test streams", left=0)
    for level in report.levels:
        point = level.as_shipped
        rows.add_row(
            str(level.snr_db),
            percent(point.missed_share),
            percent(point.others_accepted_share),
            str(point.false_accepts),
            f"{point.false_accepts_per_hour:.1f}",
            f"{point.most_false_accepts_per_hour:.1f}",
            percent(level.awake_share),
        )
    return rows


def _notes(report: StreamReport) -> Iterator[tuple[str, str]]:
    played, battery = report.played, report.battery
    yield "Threshold", f"{report.listening.threshold:g}, chosen on validation streams"
    yield (
        "Audio",
        f"{report.unique_hours:.2f} unique hours: {played.keywords:,} keywords, "
        f"{played.other_words:,} other words and {played.noise_s:.0f} s of noise. "
        "“At most” is Poisson's 95% upper bound.",
    )
    yield (
        "Battery",
        f"Modelled, with no radio: {battery.average_ma:.2f} mA, of which the microphone takes "
        f"{battery.microphone_share:.0%}; at most {battery.cr2032_days:.1f} days on a CR2032. "
        f"Awake shares are modelled too; in noise alone it is {percent(report.idle_awake_share)}.",
    )
