"""Runs a graph on this machine, with the same plain C kernels that the compiler emits."""

import ctypes
from functools import cache

import numpy as np
from numpy.typing import NDArray

from stapes_firmware import toolchain
from stapes_firmware.compiler.layers import lower
from stapes_firmware.compiler.memory import Needs, plan_memory
from stapes_firmware.compiler.portable import ARRAY_FIELDS, KERNELS, c_source, describe
from stapes_firmware.graph import Graph, ModelError

_KERNEL_ORDER = list(dict.fromkeys(KERNELS.values()))
_LAYER_T = np.dtype([("numbers", np.int32, 22), ("arrays", np.uintp, 4)], align=True)


@cache
def _library() -> ctypes.CDLL:
    sources = {name: c_source(name) for name in ("kernels.h", "host.c")}
    library = toolchain.host_library("network", sources)
    pointer, size = ctypes.c_void_p, ctypes.c_size_t
    library.run_clips.argtypes = (pointer, pointer, size) * 3 + (size, pointer)
    library.run_clips.restype = None
    return library


class HostNetwork:
    """Nothing is compiled for each model. Several threads may call `run` at once."""

    def __init__(self, graph: Graph) -> None:
        self._network = network = lower(graph)
        self._plan = plan_memory(network, [Needs()] * len(network.layers))
        self._descriptions = [describe(layer, self._plan) for layer in network.layers]
        self._kernels = np.array(
            [_KERNEL_ORDER.index(KERNELS[layer.op.kind]) for layer in network.layers], np.int32
        )

    def run(self, inputs: NDArray[np.int8]) -> NDArray[np.int8]:
        """int8[clips, input size], or any shape with as many values for each clip, → outputs."""
        source, target = self._network.input, self._network.output
        if inputs.dtype != np.int8 or inputs.ndim < 2 or inputs.size != len(inputs) * source.size:
            raise ModelError(
                f"the model takes {source.size} int8 values for each clip, "
                f"not {inputs.dtype}{list(inputs.shape)}"
            )
        layers = np.array(
            [
                (
                    (*rows, *columns, *numbers),
                    [arrays[name].ctypes.data if name in arrays else 0 for name in ARRAY_FIELDS],
                )
                for rows, columns, numbers, arrays in self._descriptions
            ],
            _LAYER_T,
        )
        inputs = np.ascontiguousarray(inputs)
        outputs = np.empty((len(inputs), target.size), np.int8)
        arena = np.empty(self._plan.arena_bytes, np.int8)
        base, offsets = arena.ctypes.data, self._plan.offsets
        _library().run_clips(
            *(layers.ctypes.data, self._kernels.ctypes.data, len(layers)),
            *(inputs.ctypes.data, base + offsets[source], source.size),
            *(outputs.ctypes.data, base + offsets[target], target.size),
            len(inputs),
            base,
        )
        return outputs
