"""Enrollment as C: the files that depend only on an encoder's sizes, and one encoder's own."""

from collections.abc import Sequence
from functools import cache
from importlib import resources

import numpy as np

from stapes_core.build import CLASS_STEPS, EXAMPLE_STEPS, SCORE_ONE
from stapes_firmware.enrollment import layout
from stapes_firmware.enrollment.layout import Encoder, Prototype
from stapes_firmware.front_end.sources import array_definition
from stapes_firmware.render import c_string, render, with_prefix
from stapes_firmware.toolchain import Sources

_FILES = ("stapes_cosine.h", "stapes_banks.h", "stapes_enrollment.c")


@cache
def read_c(name: str) -> str:
    return (resources.files(__package__) / "c" / name).read_text(encoding="utf-8")


def shared_sources(dims: int, most_classes: int, prefix: str = "stapes") -> Sources:
    header = render(
        __package__,
        "enrollment.h",
        prefix,
        dims=dims,
        most_classes=most_classes,
        layout=layout,
        score_one=SCORE_ONE,
        example_steps=EXAMPLE_STEPS,
        class_steps=CLASS_STEPS,
    )
    files = with_prefix({name: read_c(name) for name in _FILES}, prefix)
    return {**files, f"{prefix}_enrollment.h": header}


def enrollment_sources(
    encoder: Encoder, classes: Sequence[Prototype] = (), prefix: str = "stapes"
) -> Sources:
    shipped = [
        {
            "name": c_string(each.name),
            "examples": each.examples,
            "sum": array_definition(f"sum_{number}", np.array(each.sum, np.int32)),
        }
        for number, each in enumerate(classes)
    ]
    own = render(__package__, "encoder.c", prefix, encoder=encoder, shipped=shipped)
    shared = shared_sources(encoder.dims, encoder.enrollment.most_classes, prefix)
    return {**shared, f"{prefix}_encoder.c": own}
