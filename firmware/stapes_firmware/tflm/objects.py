"""Compiles the harness's C++ with the user's toolchain, once for each library and operator."""

from collections.abc import Sequence
from functools import cache
from importlib import resources
from pathlib import Path

from stapes_firmware.image.linker import link
from stapes_firmware.tflm.installation import CPU_FLAGS, Installation
from stapes_firmware.tflm.sources import harness_sources
from stapes_firmware.toolchain import BuildError, Sources, cached_build, run_tool

STACK_BYTES = 2048
PROBE_ENTRY = "stapes_tflm_probe"

_FLAGS = (
    *CPU_FLAGS,
    "-std=c++17",
    "-Os",
    "-w",
    "-ffunction-sections",
    "-fdata-sections",
    "-fno-exceptions",
    "-fno-rtti",
    "-fno-threadsafe-statics",
    "-fno-unwind-tables",
    "-DNDEBUG",
    "-DTF_LITE_STATIC_MEMORY",
    "-DTF_LITE_STRIP_ERROR_STRINGS",
)
_SHOWN_ERROR_LINES = 6


def linker_inputs(installation: Installation, kinds: Sequence[str]) -> list[Path]:
    """All that a model with these operators links to, besides its own C."""
    return [
        _harness_object(installation, "stapes_tflm.cc"),
        *(_harness_object(installation, "stapes_tflm_operators.cc", kind) for kind in kinds),
        _own_object(installation, "bare_metal.cc"),
        installation.library,
        *installation.system_libraries,
    ]


def probe_object(installation: Installation) -> Path:
    return _own_object(installation, "probe.cc")


@cache
def check_links(installation: Installation) -> None:
    """Finds a library of another ABI, or headers of another version, before any work is spent."""
    try:
        for entry in ("stapes_tflm_prepare", "stapes_tflm_fully_connected"):
            link({}, [], entry, 0, linker_inputs(installation, ["FULLY_CONNECTED"]))
    except BuildError as error:
        printed = "\n".join(str(error).splitlines()[:_SHOWN_ERROR_LINES])
        raise BuildError(
            f"{installation.library} can't be built into an image. It must be for the Cortex-M4 "
            "with the hard-float ABI (upstream's `cortex-m4+fp`), hold all its kernels, and come "
            f"from the same checkout as the headers in STAPES_TFLM_INCLUDE.\n{printed}"
        ) from error


def _harness_object(installation: Installation, file: str, *kinds: str) -> Path:
    return _compile(installation, file, harness_sources(kinds))


def _own_object(installation: Installation, file: str) -> Path:
    text = (resources.files(__package__) / "c" / file).read_text(encoding="utf-8")
    return _compile(installation, file, {**harness_sources([]), file: text})


def _compile(installation: Installation, file: str, sources: Sources) -> Path:
    flags = [
        *_FLAGS,
        *(["-DCMSIS_NN"] if installation.has_cmsis_nn else []),
        *(f"-I{folder}" for folder in installation.include_folders),
    ]

    def build(folder: Path) -> None:
        run_tool(installation.compiler, *flags, "-c", file, "-o", f"{file}.o", cwd=folder)

    # The headers go with the library, so its hash stands for them.
    identity = [installation.library_sha256, installation.compiler_version, *flags]
    return cached_build(f"{file}.o", sources, identity, build)
