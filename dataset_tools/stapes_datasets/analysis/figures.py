"""The paper's figures 2 and 3, as Plotly's JSON."""

import html
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from plotly.colors import qualitative, sample_colorscale

from stapes_datasets.analysis.results import Analysis, Spread
from stapes_datasets.layouts.listing import Entry
from stapes_datasets.spectrogram import Features
from stapes_datasets.text import tally

Figure = dict[str, Any]
_COLOURS = qualitative.D3
_MOST_SVG_POINTS = 4_000
_MOST_TICKS = 50
_MOST_SCALE_TICKS = 12
_NAME_CHARACTERS = 24


def lengths(analysis: Analysis) -> Figure:
    labels = list(analysis.labels)
    ordered = all(map(str.isdecimal, labels))
    traces = []
    for (language, spreads), colour in zip(analysis.length_s.items(), cycle(_COLOURS)):
        trace = _means(spreads, labels, language, colour, "s", 2)
        if ordered and len(labels) > 10:  # as in the paper: a line, and a band for the deviation
            means, deviations = np.array(trace["y"]), np.array(trace.pop("error_y")["array"])
            trace["mode"] = "lines"
            band = {
                "x": trace["x"] + trace["x"][::-1],
                "y": [*(means + deviations).tolist(), *(means - deviations).tolist()[::-1]],
                "fill": "toself",
                "fillcolor": colour,
                "opacity": 0.15,
                "mode": "none",
                "hoverinfo": "skip",
                "showlegend": False,
                "legendgroup": trace["legendgroup"],
            }
            traces.append(band)
        traces.append(trace)
    return _chart(traces, labels, "Label", "Length, s", len(analysis.length_s) > 1)


def pitches(analysis: Analysis) -> Figure:
    spreads = analysis.f0_hz | analysis.standard_f0_hz
    speakers = sorted(spreads, key=lambda name: spreads[name].mean)
    traces = [
        _means(analysis.f0_hz, speakers, "The paper's settings", _COLOURS[1], "Hz", 0),
        _means(analysis.standard_f0_hz, speakers, "Standard pYIN", _COLOURS[0], "Hz", 0),
    ]
    for trace, shift in zip(traces, (0.1, -0.1), strict=True):
        trace["x"] = [place + shift for place in trace["x"]]
    return _chart(traces, speakers, "Speaker", "Mean F0, Hz", True)


def maps(entries: Sequence[Entry], points: Features) -> dict[str, Figure]:
    """By language, speaker and label, where the clips differ in them."""
    hover = [f"{_text(entry.file.name)}<br>{_text(entry.label)}" for entry in entries]
    groupings = {
        "language": [entry.language or "unknown" for entry in entries],
        "speaker": [entry.speaker or "unknown" for entry in entries],
        "label": [entry.label for entry in entries],
    }
    return {
        by: _map(points, names, hover)
        for by, names in groupings.items()
        if by == "label" or len(set(names)) > 1
    }


def _map(points: Features, names: list[str], hover: list[str]) -> Figure:
    places = {name: place for place, name in enumerate(tally(names))}
    groups = np.array([places[name] for name in names])
    many = len(points) > _MOST_SVG_POINTS

    def dots(rows: Any, **marker: Any) -> Figure:
        x, y = points[rows].astype(float).round(3).T.tolist()
        return {
            "type": "scattergl" if many else "scatter",
            "mode": "markers",
            "x": x,
            "y": y,
            "text": [hover[row] for row in rows],
            "hoverinfo": "text",
            "marker": {"size": 3 if many else 5, "opacity": 0.7, **marker},
        }

    if len(places) <= len(_COLOURS):
        traces = [
            dots(np.flatnonzero(groups == place), color=_COLOURS[place]) | {"name": _short(name)}
            for name, place in places.items()
        ]
    else:
        rows = np.random.default_rng(0).permutation(len(points))  # so that none is always on top
        steps = np.linspace(0, 1, 11).tolist()
        traces = [
            dots(
                rows,
                color=groups[rows].tolist(),
                colorscale=list(zip(steps, sample_colorscale("Turbo", steps), strict=True)),
                colorbar={"thickness": 10, **_ticks(list(places), _MOST_SCALE_TICKS)},
            )
        ]
    bare = {"showticklabels": False, "zeroline": False, "showgrid": False}
    layout = {
        "xaxis": bare,
        "yaxis": bare,
        "showlegend": len(places) <= len(_COLOURS),
        "legend": {"itemsizing": "constant"},
        "margin": {"l": 10, "r": 10, "t": 25, "b": 10},
    }
    return {"data": traces, "layout": layout}


def _means(
    spreads: Mapping[str, Spread], order: list[str], name: str, colour: str, unit: str, digits: int
) -> Figure:
    shown = [(place, key, spreads[key]) for place, key in enumerate(order) if key in spreads]
    return {
        "name": _short(name),
        "legendgroup": name,
        "mode": "markers",
        "x": [place for place, _, _ in shown],
        "y": [spread.mean for _, _, spread in shown],
        "error_y": {"array": [s.deviation for _, _, s in shown], "thickness": 1, "width": 2},
        "text": [
            f"{_text(key)}: {s.mean:.{digits}f} ± {s.deviation:.{digits}f} {unit}, {s.clips} clips"
            for _, key, s in shown
        ],
        "hoverinfo": "text+name",
        "marker": {"color": colour},
        "line": {"color": colour, "width": 1.5},
    }


def _chart(traces: list[Figure], names: list[str], x: str, y: str, legend: bool) -> Figure:
    across = {"title": {"text": x}, "automargin": True, "zeroline": False}
    layout = {
        "xaxis": across | _ticks(names, _MOST_TICKS) | {"range": [-0.6, len(names) - 0.4]},
        "yaxis": {"title": {"text": y}, "rangemode": "tozero"},
        "showlegend": legend,
        "legend": {"orientation": "h", "y": 1.1},
        "margin": {"l": 60, "r": 10, "t": 30, "b": 50},
    }
    return {"data": traces, "layout": layout}


def _ticks(names: list[str], most: int) -> Figure:
    step = next(s for s in (1, 5, 10, 50, 100, 1 + len(names) // most) if len(names) <= s * most)
    places = list(range(0, len(names), step))
    return {"tickvals": places, "ticktext": [_short(names[place]) for place in places]}


def _text(name: str) -> str:
    """Plotly takes tags in any text as markup, and knows only a few entities."""
    return html.escape(name, quote=False)


def _short(name: str) -> str:
    return _text(name if len(name) <= _NAME_CHARACTERS else name[: _NAME_CHARACTERS - 1] + "…")
