"""The tests that need the user's library run when its settings are present."""

import os

import pytest

from stapes_core.build import Build
from stapes_firmware.tflm.installation import find_installation

TFLM = Build(engine="tflm")
needs_library = pytest.mark.skipif(
    not os.environ.get("STAPES_TFLM_LIBRARY"),
    reason="STAPES_TFLM_LIBRARY is not set (see docs/engines.md)",
)
BUILDS = [
    pytest.param(Build(), id="compiled"),
    pytest.param(Build(least_ram=True), id="least_ram"),
    pytest.param(TFLM, id="tflm", marks=needs_library),
]


def tool(name):
    """Another program of the user's toolchain."""
    return find_installation().compiler.removesuffix("g++") + name
