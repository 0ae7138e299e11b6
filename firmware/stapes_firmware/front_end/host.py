"""Runs the firmware's front end on this machine, so training sees the bytes that the board does."""

import ctypes
from functools import cache

import numpy as np
from numpy.typing import NDArray

from stapes_core.errors import StapesError
from stapes_core.front_end import FrontEnd
from stapes_firmware.front_end.kapre_tables import kapre_numbers, kapre_tables
from stapes_firmware.front_end.sources import front_end_sources, read_c
from stapes_firmware.front_end.tables import fft_tables, hop_samples, mel_slopes
from stapes_firmware.toolchain import host_library


class _Config(ctypes.Structure):
    """`stapes_front_end_config_t`."""

    _fields_ = (
        ("spectrum", ctypes.c_void_p),
        ("tables", ctypes.c_void_p * 3),
        ("mel_slopes", ctypes.c_void_p),
        ("first_bin", ctypes.c_uint32),
        ("fft_size", ctypes.c_uint32),
        ("hop_samples", ctypes.c_uint32),
        ("mel_bands", ctypes.c_uint32),
    )


class _KapreConfig(ctypes.Structure):
    """`stapes_kapre_config_t`."""

    _fields_ = (("tables", ctypes.c_void_p * 3), ("numbers", ctypes.c_uint32 * 5))


def log_mel(
    spec: FrontEnd, pcm: NDArray[np.int16], input_scale: float | None = None
) -> NDArray[np.int8]:
    """[clips, clip_samples] → [clips, frames, mel_bands], whatever `spec.normalization` is.

    Only `kapre_linear`, which takes no logarithm, needs the scale of the network's input.
    """
    _check("PCM", pcm, np.int16, (spec.clip_samples,))
    pcm = np.ascontiguousarray(pcm)
    levels = np.empty((len(pcm), spec.frames, spec.mel_bands), np.int8)
    if spec.is_kapre:
        tables = vars(kapre_tables(spec.fft_size, spec.mel_bands)).values()
        addresses = tuple(table.ctypes.data for table in tables)
        kapre = _KapreConfig(addresses, kapre_numbers(spec, input_scale))
        _library().kapre_mel(ctypes.byref(kapre), pcm.ctypes, *pcm.shape, levels.ctypes)
        return levels
    config = host_config(spec)
    _library().log_mel(ctypes.byref(config), pcm.ctypes, *pcm.shape, levels.ctypes)
    return levels


def host_config(spec: FrontEnd) -> _Config:
    """For C in this process. Its tables last as long as it does."""
    first_bin, slopes = mel_slopes(spec)
    fft = tuple(vars(fft_tables(spec.fft_size)).values())
    config = _Config(
        ctypes.cast(_library()[f"stapes_spectrum_{spec.fft_size}"], ctypes.c_void_p),
        tuple(table.ctypes.data for table in fft),
        slopes.ctypes.data,
        first_bin,
        spec.fft_size,
        hop_samples(spec),
        spec.mel_bands,
    )
    config.arrays = (*fft, slopes)
    return config


def normalize(spec: FrontEnd, log_mel: NDArray[np.int8]) -> NDArray[np.int8]:
    """The network's input for each clip of `log_mel`, as a new array."""
    _check("log-mel frames", log_mel, np.int8, (spec.frames, spec.mel_bands))
    values = np.array(log_mel, order="C")
    if spec.normalization != "none":
        one_clip = _library()[f"stapes_normalize_{spec.normalization}"]
        _library().normalize(one_clip, values.ctypes, *values.shape)
    return values


def features(
    spec: FrontEnd, pcm: NDArray[np.int16], input_scale: float | None = None
) -> NDArray[np.int8]:
    """[clips, clip_samples] → the network's input, [clips, frames, mel_bands]."""
    return normalize(spec, log_mel(spec, pcm, input_scale))


def _check(
    what: str, array: NDArray[np.generic], dtype: type[np.generic], clip_shape: tuple[int, ...]
) -> None:
    if array.dtype != dtype or array.shape[1:] != clip_shape:
        raise StapesError(
            f"this front end takes {what} as {dtype.__name__}[clips, "
            f"{', '.join(map(str, clip_shape))}], not {array.dtype}{list(array.shape)}"
        )


@cache
def _library() -> ctypes.CDLL:
    sources = {**front_end_sources(kapre=True), "host.c": read_c("host.c")}
    library = host_library("front_end", sources)
    pointer, size = ctypes.c_void_p, ctypes.c_size_t
    library.log_mel.argtypes = library.kapre_mel.argtypes = (pointer, pointer, size, size, pointer)
    library.normalize.argtypes = (pointer, pointer, size, size, size)
    library.log_mel.restype = library.kapre_mel.restype = library.normalize.restype = None
    return library
