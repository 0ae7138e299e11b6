"""One runner for each board."""

from stapes_core.runner import Runner
from stapes_core.settings import Settings


def emulated_boards(settings: Settings, count: int, local: bool = False) -> list[Runner]:
    handler = "stapes_agent.jobs:EmulatedBench"
    return [Runner(settings, "device", handler, number, local) for number in range(1, count + 1)]
