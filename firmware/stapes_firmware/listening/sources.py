"""The listener as C: the files that are the same for every model, and one model's own."""

from collections.abc import Sequence
from functools import cache
from importlib import resources
from typing import Any

from numpy.typing import NDArray

from stapes_core.build import SCORE_ONE, Build
from stapes_core.front_end import FrontEnd
from stapes_core.listening import Listening
from stapes_firmware.front_end.sources import array_definition
from stapes_firmware.graph import Graph
from stapes_firmware.listening.plan import RATE_HZ, Plan, decimator_taps
from stapes_firmware.render import render, with_prefix
from stapes_firmware.toolchain import Sources


@cache
def read_c(*names: str) -> Sources:
    folder = resources.files(__package__) / "c"
    return {name: (folder / name).read_text(encoding="utf-8") for name in names}


def shared_sources(prefix: str = "stapes") -> Sources:
    return with_prefix(read_c("stapes_listening.h", "stapes_listening.c"), prefix)


def listener_sources(
    spec: FrontEnd,
    graph: Graph,
    build: Build,
    labels: Sequence[str],
    listening: Listening,
    prefix: str = "stapes",
) -> Sources:
    """What a listener adds to `library_sources`."""
    plan = Plan(spec, graph, build, labels, listening)
    tables: dict[str, NDArray[Any]] = {}
    if not build.enrollment:
        tables |= {"is_background": plan.is_background, "exponentials": plan.exponentials}
    if plan.rate_factor > 1:
        tables["decimator_taps"] = decimator_taps()
    names = {
        "spec": spec,
        "is_encoder": bool(build.enrollment),
        "decimates": plan.rate_factor > 1,
        "rate_hz": RATE_HZ,
        "score_one": SCORE_ONE,
        "buffer_samples": plan.buffer_samples,
        "smoothing_windows": listening.smoothing_windows,
        "scores": plan.score_count,
        "threshold": plan.threshold,
        "config": plan.config,
        "tables": [array_definition(name, values) for name, values in tables.items()],
    }
    own = {
        f"{prefix}_{file}": render(__package__, file, prefix, **names)
        for file in ("listener.h", "listener.c")
    }
    return {**shared_sources(prefix), **own}
