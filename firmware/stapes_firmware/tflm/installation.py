"""Finds the user's TensorFlow Lite Micro library, its headers and the toolchain that built it."""

import hashlib
import os
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pydantic_settings import BaseSettings, SettingsConfigDict

from stapes_core.errors import StapesError
from stapes_firmware.toolchain import run_tool

CPU_FLAGS = ("-mcpu=cortex-m4", "-mthumb", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard")

_HEADERS = {
    "tensorflow/lite/micro/micro_interpreter.h": "the root of the tflite-micro checkout",
    "flatbuffers/flatbuffers.h": "FlatBuffers' `include` folder",
    "fixedpoint/fixedpoint.h": "gemmlowp's folder",
}
_SYSTEM_LIBRARIES = ("libm.a", "libc.a", "libgcc.a")
_INTERPRETER_SYMBOL = b"_ZN6tflite16MicroInterpreter6InvokeEv\0"
_CMSIS_NN_SYMBOL = b"arm_convolve_wrapper_s8\0"
_ARM_OBJECT = b"\x7fELF\x01\x01\x01" + bytes(9) + b"\x01\x00\x28\x00"


class TflmSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="STAPES_TFLM_", env_ignore_empty=True)

    library: Path | None = None
    include: str = ""  # folders, separated as in PATH
    toolchain: str = "arm-none-eabi-"  # what comes before `g++`


@dataclass(frozen=True)
class Installation:
    library: Path
    library_sha256: str
    has_cmsis_nn: bool
    include_folders: tuple[Path, ...]
    compiler: str
    compiler_version: str
    system_libraries: tuple[Path, ...]


def find_installation(library_sha256: str | None = None) -> Installation:
    """Raises `StapesError`, which lists all that is missing, or if the library is another."""
    settings = TflmSettings()
    library = settings.library and settings.library.expanduser().resolve()
    names = filter(None, settings.include.split(os.pathsep))
    folders = tuple(Path(name).expanduser().resolve() for name in names)
    compiler_name = f"{settings.toolchain}g++"
    compiler = shutil.which(Path(compiler_name).expanduser())
    missing = [*_missing_library(library), *_missing_headers(folders)]
    if not compiler:
        missing.append(
            f"{compiler_name} was not found: install the Arm GNU toolchain with newlib, or set "
            "STAPES_TFLM_TOOLCHAIN to its prefix, such as /opt/arm/bin/arm-none-eabi-"
        )
    if missing or not library or not compiler:
        raise _unusable(*missing)
    found = _inspect(library, library.stat().st_mtime_ns, folders, str(Path(compiler).absolute()))
    if library_sha256 not in (None, found.library_sha256):
        raise StapesError(
            f"STAPES_TFLM_LIBRARY names {library}, but the figures are for another build of "
            f"TensorFlow Lite Micro. Set it to the library whose SHA-256 is {library_sha256}."
        )
    return found


def check(library_sha256: str | None = None) -> None:
    """Raises `StapesError` unless the `tflm` engine can build images here, with that library."""
    # Here, so that asking whether it is set up doesn't wait for the tools that build.
    from stapes_firmware.tflm.objects import check_links

    check_links(find_installation(library_sha256))


def available() -> bool:
    try:
        check()
    except StapesError:
        return False
    return True


def _unusable(*problems: str) -> StapesError:
    listed = "".join(f"\n- {problem}" for problem in problems)
    return StapesError(
        "The tflm engine needs your own build of TensorFlow Lite Micro for the Cortex-M4F "
        f"(see docs/engines.md):{listed}"
    )


def _missing_library(library: Path | None) -> list[str]:
    if not library:
        return ["STAPES_TFLM_LIBRARY is not set: it names libtensorflow-microlite.a"]
    if not library.is_file() or not os.access(library, os.R_OK):
        return [f"STAPES_TFLM_LIBRARY names {library}, which is not a file that can be read"]
    return []


def _missing_headers(folders: tuple[Path, ...]) -> list[str]:
    if not folders:
        wanted = ", ".join(_HEADERS.values())
        return [f"STAPES_TFLM_INCLUDE is not set: it lists, separated by '{os.pathsep}', {wanted}"]
    return [
        f"no folder in STAPES_TFLM_INCLUDE holds {header}: add {place}"
        for header, place in _HEADERS.items()
        if not any((folder / header).is_file() for folder in folders)
    ]


@cache
def _inspect(
    library: Path, _changed_ns: int, folders: tuple[Path, ...], compiler: str
) -> Installation:
    archive = library.read_bytes()
    if not archive.startswith(b"!<arch>\n") or _INTERPRETER_SYMBOL not in archive:
        raise _unusable(f"{library} is not a static library with the interpreter in it")
    if _ARM_OBJECT not in archive:
        raise _unusable(f"{library} was built for another processor")
    system_libraries = tuple(
        Path(run_tool(compiler, *CPU_FLAGS, f"-print-file-name={name}").strip())
        for name in _SYSTEM_LIBRARIES
    )
    if absent := [path.name for path in system_libraries if not path.is_absolute()]:
        raise _unusable(f"{compiler} has no {' or '.join(absent)}: install newlib for it")
    return Installation(
        library=library,
        library_sha256=hashlib.sha256(archive).hexdigest(),
        has_cmsis_nn=_CMSIS_NN_SYMBOL in archive,
        include_folders=folders,
        compiler=compiler,
        compiler_version=run_tool(compiler, "--version"),
        system_libraries=system_libraries,
    )
