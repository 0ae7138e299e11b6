"""The report: one page that needs no network."""

from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from stapes_datasets.analysis import figures
from stapes_datasets.analysis.measures import MAX_F0_S
from stapes_datasets.analysis.results import Analysis, Kind
from stapes_datasets.layouts.listing import Entry
from stapes_datasets.spectrogram import Features

MAX_FINDINGS_SHOWN = 500
_ADVICE: dict[Kind, tuple[str, str]] = {
    "unreadable": ("Unreadable", "Replace these files. A search skips them."),
    "silence": ("Silence", "Remove these, or record them again."),
    "clipping": ("Clipping", "Record these again, at a lower gain."),
    "duplicate": ("Duplicates", "Keep one of each. A search removes exact copies only."),
    "wrong label": ("Likely wrong labels", "A model's opinion, the surest first. Listen to them."),
    "imbalance": ("Imbalance", "Record more of what is short."),
}


def render_page(analysis: Analysis, mapped: Sequence[Entry], points: Features | None) -> str:
    maps = {} if points is None else figures.maps(mapped, points)
    charts = {"lengths": figures.lengths(analysis), "pitches": figures.pitches(analysis)}
    environment = Environment(
        loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined
    )
    return environment.get_template("page.html").render(
        analysis=analysis,
        findings=analysis.by_kind(),
        advice=_ADVICE,
        most_shown=MAX_FINDINGS_SHOWN,
        max_f0_s=MAX_F0_S,
        maps=list(maps),
        figures=charts | {f"map-{by}": figure for by, figure in maps.items()},
        plotly=get_plotlyjs(),
    )
