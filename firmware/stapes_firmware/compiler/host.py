"""Runs a graph on this machine, with the same plain C kernels that the compiler emits."""

import ctypes
import struct
from functools import cache

import numpy as np
from numpy.typing import NDArray

from stapes_firmware import toolchain
from stapes_firmware.compiler.layers import lower
from stapes_firmware.compiler.memory import Needs, plan_memory
from stapes_firmware.compiler.portable import Call, c_source, describe
from stapes_firmware.graph import Graph, ModelError


@cache
def _library() -> ctypes.CDLL:
    sources = {name: c_source(name) for name in ("kernels.h", "host.c")}
    library = toolchain.host_library("network", sources)
    pointer, size = ctypes.c_void_p, ctypes.c_size_t
    library.run_clips.argtypes = (pointer, size, *(pointer, pointer, size) * 2, size, pointer)
    library.run_clips.restype = None
    return library


class HostNetwork:
    """Nothing is compiled for each model. Several threads may call `run` at once."""

    def __init__(self, graph: Graph) -> None:
        self._network = network = lower(graph)
        self._plan = plan_memory(network, [Needs()] * len(network.layers))
        self._calls = [call for layer in network.layers for call in describe(layer, self._plan)]

    def run(self, inputs: NDArray[np.int8]) -> NDArray[np.int8]:
        """int8[clips, input size], or any shape with as many values for each clip, → outputs."""
        source, target = self._network.input, self._network.output
        if inputs.dtype != np.int8 or inputs.ndim < 2 or inputs.size != len(inputs) * source.size:
            raise ModelError(
                f"the model takes {source.size} int8 values for each clip, "
                f"not {inputs.dtype}{list(inputs.shape)}"
            )
        structures = list(map(_structure, self._calls))
        kernels = [getattr(_library(), f"host_{call.kernel}") for call in self._calls]
        calls = np.array(
            [
                (ctypes.cast(kernel, ctypes.c_void_p).value, structure.ctypes.data)
                for kernel, structure in zip(kernels, structures, strict=True)
            ],
            np.uintp,
        )
        inputs = np.ascontiguousarray(inputs)
        outputs = np.empty((len(inputs), target.size), np.int8)
        arena = np.empty(self._plan.arena_bytes, np.int8)
        base, offsets = arena.ctypes.data, self._plan.offsets
        _library().run_clips(
            *(calls.ctypes.data, len(calls)),
            *(inputs.ctypes.data, base + offsets[source], source.size),
            *(outputs.ctypes.data, base + offsets[target], target.size),
            len(inputs),
            base,
        )
        return outputs


def _structure(call: Call) -> NDArray[np.uint8]:
    numbers = call.flat_numbers()
    pointers = [0 if array is None else array.ctypes.data for array in call.arrays.values()]
    packed = struct.pack(f"{len(numbers)}i{len(pointers)}P", *numbers, *pointers)
    return np.frombuffer(packed, np.uint8).copy()  # the copy is aligned
