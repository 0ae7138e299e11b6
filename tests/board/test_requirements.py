"""The agent needs nothing but `requirements/agent.txt`, so that it fits a Raspberry Pi."""

import subprocess
import sys
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

REQUIREMENTS = Path(__file__).parents[2] / "requirements" / "agent.txt"
WITHOUT_THE_REST = """
import importlib, pkgutil, sys
sys.modules.update({name: None for name in sys.argv[1:] if name not in sys.modules})
import stapes_agent
for module in pkgutil.walk_packages(stapes_agent.__path__, "stapes_agent."):
    importlib.import_module(module.name)
from stapes_agent import boards, calibrate, runners
from stapes_core import logs
logs.configure(json=False)
runners.benches("any")
for name in calibrate.MODELS:
    calibrate.measure_model(boards.EmulatedBoard(), name)
"""


def installed_with(lines):
    names = set()
    for requirement in map(Requirement, lines):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            names.add(canonicalize_name(requirement.name))
            names |= installed_with(metadata.requires(requirement.name) or [])
    return names


def test_the_agent_imports_nothing_else():
    lines = [line for line in REQUIREMENTS.read_text().splitlines() if not line.startswith("#")]
    allowed = installed_with(lines) | {"stapes"}
    absent = [
        module
        for module, owners in metadata.packages_distributions().items()
        if not allowed & set(map(canonicalize_name, owners))
    ]
    assert {"tensorflow", "av", "fastapi"} <= set(absent)
    command = [sys.executable, "-P", "-c", WITHOUT_THE_REST, *absent]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
