"""Finds this machine's GPUs without loading CUDA, which would take memory on each of them."""

import os
import shutil
import subprocess
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata

from stapes_core.errors import StapesError
from stapes_core.extras import how_to_install
from stapes_core.settings import Settings

# A package that only the backend's extra brings, and that extra.
_SUPPORT = {"tensorflow": ("nvidia-cuda-nvcc-cu12", "gpu"), "jax": ("jax-cuda13-plugin", "gpu-jax")}
_QUERY = ["--query-gpu=index,uuid,memory.free", "--format=csv,noheader,nounits"]
_QUERY_TIMEOUT_S = 60
# Every candidate is a new program, and compiling takes longer than a short training. Trying out
# kernels, or generating them for matrix products, takes several times as long again.
_XLA_FLAGS = "--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false"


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


def job_environment(gpu: Gpu | None) -> dict[str, str]:
    """For a process that is to train on that GPU alone, or on none."""
    if gpu is None:
        return {"CUDA_VISIBLE_DEVICES": "", "STAPES_GPU": "0"}
    return {
        "CUDA_VISIBLE_DEVICES": gpu.selector,
        "STAPES_GPU": "1",
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",  # or the first process would take all of its memory
        "XLA_FLAGS": f"{_XLA_FLAGS} {os.environ.get('XLA_FLAGS', '')}".strip(),
    }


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


def was_given_one(backend_sees_one: Callable[[], bool]) -> bool:
    """For a job process. A backend that can't load CUDA would go on with the CPU, and not say."""
    given = bool(Settings.load().gpu)
    if given and not backend_sees_one():
        backend = os.environ["KERAS_BACKEND"]
        raise StapesError(
            f"{backend} can't use the GPU. STAPES_GPU=0 trains on the CPU. The GPU needs NVIDIA's "
            f"driver and an extra. {how_to_install(_SUPPORT[backend][1])}"
        )
    return given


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
