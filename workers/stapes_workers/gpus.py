"""Finds this machine's GPUs without loading CUDA, which would take memory on each of them."""

import os
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata

from stapes_core.errors import StapesError

# A package that only the backend's extra brings, and that extra.
_SUPPORT = {"tensorflow": ("nvidia-cuda-nvcc-cu12", "gpu"), "jax": ("jax-cuda13-plugin", "gpu-jax")}
_QUERY = ["--query-gpu=index,uuid,memory.free", "--format=csv,noheader,nounits"]
_QUERY_TIMEOUT_S = 60


@dataclass(frozen=True)
class Gpu:
    selector: str  # for CUDA_VISIBLE_DEVICES
    free_bytes: int | None  # unknown for a slice of a GPU, and where it shares the host's memory


def find_gpus() -> list[Gpu]:
    """Those that `CUDA_VISIBLE_DEVICES` leaves, in its order."""
    installed = _installed()
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None:
        return list(installed.values())
    gpus = []
    for entry in map(str.strip, chosen.split(",")):
        matches = [
            gpu
            for index, gpu in installed.items()
            if entry == index or (entry.startswith("GPU-") and gpu.selector.startswith(entry))
        ]
        if installed and entry.startswith("MIG-"):
            gpus.append(Gpu(entry, None))
        elif len(matches) == 1:
            # CUDA may number them otherwise than the driver's tool, so the user's word goes on.
            gpus.append(Gpu(entry, matches[0].free_bytes))
        else:
            break  # as CUDA does
    return gpus


def missing_extra() -> str | None:
    """The extra that would let the backend use a GPU, unless it is installed."""
    backend = os.environ["KERAS_BACKEND"]
    if backend not in _SUPPORT:
        raise StapesError(f"STAPES_BACKEND is {backend!r}, but must be tensorflow or jax.")
    package, extra = _SUPPORT[backend]
    with suppress(metadata.PackageNotFoundError):
        metadata.distribution(package)
        return None
    return extra


def _installed() -> dict[str, Gpu]:
    if not (program := shutil.which("nvidia-smi")):
        return {}
    try:
        listing = subprocess.check_output([program, *_QUERY], text=True, timeout=_QUERY_TIMEOUT_S)
    except subprocess.SubprocessError:  # the tool is there, but no working driver
        return {}
    rows = [line.split(", ") for line in listing.splitlines() if line.count(", ") == 2]
    return {
        index: Gpu(uuid, int(free_mib) << 20 if free_mib.isdigit() else None)
        for index, uuid, free_mib in rows
    }
