"""One runner for each board."""

from stapes_core.build import Engine
from stapes_core.runner import Runner
from stapes_core.settings import Settings
from stapes_firmware import tflm
from stapes_firmware.tflm.installation import TflmSettings, find_installation

_EMULATED = "an emulated nRF52840"


def emulated_boards(settings: Settings, count: int, local: bool = False) -> list[Runner]:
    """A lent board refuses a `tflm` setting that is wrong; a local pool goes on without it."""
    benches: dict[Engine, str] = {"compiled": _EMULATED}
    if TflmSettings().library and not local:
        tflm.check()
    if tflm.available():
        library = find_installation().library_sha256[:12]
        benches["tflm"] = f"{_EMULATED} with the TFLite Micro library {library}"
    handler = "stapes_agent.jobs:EmulatedBench"
    return [Runner(settings, "device", handler, n, local, benches) for n in range(1, count + 1)]
