"""The sources that put one model on the interpreter."""

from collections.abc import Sequence

from stapes_firmware.render import render
from stapes_firmware.tflm.model_file import KERNELS, ModelFile
from stapes_firmware.toolchain import Sources

_BYTES_PER_LINE = 24
_NUMBERS = [f"{value}," for value in range(256)]


def harness_sources(kinds: Sequence[str], prefix: str = "stapes") -> Sources:
    """The C++, which depends on a model only through the kinds of operator in it."""
    kernels = {kind: KERNELS[kind] for kind in kinds}
    return {
        f"{prefix}_{file}": render(__package__, file, prefix, kernels=kernels)
        for file in ("tflm.h", "tflm.cc", "tflm_operators.h", "tflm_operators.cc")
    }


def network_sources(model: ModelFile, arena_bytes: int, prefix: str = "stapes") -> Sources:
    """The harness, and `{prefix}_network.h` and `.c` with the file's bytes as they are."""
    content = model.content
    lines = [
        "".join([_NUMBERS[byte] for byte in content[start : start + _BYTES_PER_LINE]])
        for start in range(0, len(content), _BYTES_PER_LINE)
    ]
    names = {"model": model, "arena_bytes": arena_bytes, "content": "\n".join(lines)}
    return {
        **harness_sources(model.kinds, prefix),
        **{
            f"{prefix}_{file}": render(__package__, file, prefix, **names)
            for file in ("network.h", "network.c")
        },
    }
