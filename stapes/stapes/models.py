"""Any supported int8 `.tflite`, ours or not."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from stapes_core.errors import StapesError

if TYPE_CHECKING:
    from stapes_agent.profile import Profile
    from stapes_core.build import Engine

MOST_MODEL_BYTES = 64_000_000


def compile_model(
    model: Path | str, output: Path | str, *, prefix: str = "stapes", least_ram: bool = False
) -> Path:
    """Writes the network as C and Cortex-M4 assembly, with a test, and returns the folder."""
    from stapes_firmware.compiler import write_network
    from stapes_firmware.tflite_file import read_tflite

    network = write_network(read_tflite(_read(Path(model))), Path(output), prefix, least_ram)
    for caution in network.cautions:
        logging.getLogger(__name__).warning("Caution: %s", caution)
    return Path(output)


def profile(model: Path | str, *, engine: Engine = "compiled", least_ram: bool = False) -> Profile:
    """The network's cycles, flash and RAM on the emulated chip, in all and by layer."""
    from stapes_agent import profile as profiler
    from stapes_core.build import Build

    if engine not in ("compiled", "tflm"):
        raise StapesError(f"There is no engine {engine!r}: give compiled or tflm.")
    build = Build(engine=engine, least_ram=least_ram and engine == "compiled")
    return profiler.profile(_read(Path(model)), build)


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > MOST_MODEL_BYTES:
            raise StapesError(f"{path} is larger than {MOST_MODEL_BYTES:,} bytes.")
        return path.read_bytes()
    except OSError as error:
        raise StapesError(f"Can't read {path}: {error.strerror}") from None
