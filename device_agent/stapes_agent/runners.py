"""One runner for each board."""

from stapes_core.build import Engine
from stapes_core.farm import Bench
from stapes_core.runner import Runner
from stapes_core.settings import Settings
from stapes_firmware import tflm
from stapes_firmware.tflm.installation import TflmSettings, find_installation

_EMULATED = "emulated nRF52840"


def emulated_boards(settings: Settings, count: int, local: bool = False) -> list[Runner]:
    """A lent board refuses a `tflm` setting that is wrong; a local pool goes on without it."""
    benches: dict[Engine, Bench] = {"compiled": Bench(board=_EMULATED)}
    if TflmSettings().library and not local:
        tflm.check()
    if tflm.available():
        benches["tflm"] = Bench(board=_EMULATED, library_sha256=find_installation().library_sha256)
    handler = "stapes_agent.jobs:EmulatedBench"
    return [Runner(settings, "device", handler, n, local, benches) for n in range(1, count + 1)]
