"""Runs the C compiler that the `ziglang` package brings, and keeps what it built."""

import ctypes
import hashlib
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import import_module, metadata, resources
from pathlib import Path

import platformdirs
from filelock import FileLock

from stapes_core.errors import StapesError

Sources = Mapping[str, str]
"""File name → text."""


class BuildError(StapesError):
    """The compiler or linker refused; the message holds what it printed."""


def run_tool(program: str, *arguments: str, cwd: Path | None = None) -> str:
    """What the program printed."""
    done = subprocess.run([program, *arguments], cwd=cwd, capture_output=True, errors="replace")
    if done.returncode:
        raise BuildError(f"{Path(program).name} failed:\n{done.stderr.strip()}")
    return done.stdout


def zig(*arguments: str, cwd: Path) -> None:
    run_tool(str(resources.files("ziglang") / "zig"), *arguments, cwd=cwd)


def clang(*arguments: str, cwd: Path) -> None:
    """Clang alone, with no C library. `zig cc` starts slower and keeps a copy of all it builds."""
    headers = resources.files("ziglang") / "lib" / "include"
    zig("clang", "-nostdinc", "-isystem", str(headers), *arguments, cwd=cwd)


def write_sources(sources: Sources, folder: Path) -> None:
    for name, text in sources.items():
        (folder / name).write_text(text, encoding="utf-8")


def cached_build(
    name: str, sources: Sources, flags: Sequence[str], build: Callable[[Path], None]
) -> Path:
    """The file `name` that `build` leaves in a folder of `sources`; built once for each input."""
    inputs = repr((_zig_version(), sorted(sources.items()), list(flags)))
    folder = platformdirs.user_cache_path("stapes") / "builds"
    target = folder / f"{hashlib.sha256(inputs.encode()).hexdigest()[:32]}-{name}"
    if not target.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{target}.lock"), tempfile.TemporaryDirectory(dir=folder) as scratch:
            if not target.exists():
                write_sources(sources, Path(scratch))
                build(Path(scratch))
                (Path(scratch) / name).replace(target)
    return target


def host_library(name: str, sources: Sources) -> ctypes.CDLL:
    """The `.c` files among `sources`, built for this machine's CPU and loaded.

    Like all firmware, they may include only the compiler's own headers, such as `stdint.h`.
    """
    flags = ["-shared", "-fPIC", "-O3", "-g0", "-mcpu=native"]
    if sys.platform == "linux":
        # Saves seconds of building libc's stubs; the loader finds `memcpy` in this process.
        flags += ["-nostdlib", "-fbuiltin", "-fno-stack-protector"]
    c_files = [file for file in sources if file.endswith(".c")]

    def build(folder: Path) -> None:
        zig("cc", *flags, *c_files, "-o", f"{name}.so", cwd=folder)

    return ctypes.CDLL(str(cached_build(f"{name}.so", sources, [*flags, _host_cpu()], build)))


@cache
def _zig_version() -> str:
    return metadata.version("ziglang")


@cache
def _host_cpu() -> str:
    """Machines may share a home folder, and one's native code may not run on another."""
    features = import_module("numpy._core._multiarray_umath").__cpu_features__
    return " ".join(name for name, present in features.items() if present)
