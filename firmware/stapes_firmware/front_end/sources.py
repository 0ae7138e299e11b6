"""The front end as C: the files that are the same for every model, and one spec's constants."""

from collections.abc import Iterable
from functools import cache
from importlib import resources
from typing import Any

from numpy.typing import NDArray

from stapes_core.front_end import FrontEnd
from stapes_firmware.front_end.tables import fft_tables, hop_samples, mel_slopes
from stapes_firmware.toolchain import Sources

_FILES = (
    "stapes_front_end.h",
    "stapes_front_end.c",
    "stapes_front_end_kernels.h",
    "stapes_front_end_portable.c",
    "stapes_front_end_m4.S",
)
_NUMBERS_PER_LINE = 8


@cache
def read_c(name: str) -> str:
    return (resources.files(__package__) / "c" / name).read_text(encoding="utf-8")


def front_end_sources(prefix: str = "stapes") -> Sources:
    def renamed(text: str) -> str:
        return text.replace("STAPES_", f"{prefix.upper()}_").replace("stapes_", f"{prefix}_")

    return {renamed(name): renamed(read_c(name)) for name in _FILES}


def config_definition(spec: FrontEnd, prefix: str = "stapes") -> str:
    """C that defines a static `config` for `{prefix}_front_end_push`, with its tables."""
    tables = vars(fft_tables(spec.fft_size))
    first_bin, slopes = mel_slopes(spec)
    arrays = [array_definition(name, values) for name, values in tables.items()]
    fields: Iterable[object] = (
        f"{prefix}_spectrum_{spec.fft_size}",
        f"{{{', '.join(tables)}}}",
        "mel_slopes",
        first_bin,
        spec.fft_size,
        hop_samples(spec),
        spec.mel_bands,
    )
    return "\n".join(
        [
            *arrays,
            array_definition("mel_slopes", slopes),
            f"static const {prefix}_front_end_config_t config = {{",
            f"    {', '.join(map(str, fields))},",
            "};\n",
        ]
    )


def array_definition(name: str, values: NDArray[Any]) -> str:
    """A static C array of the same integer type."""
    suffix = "u" if values.dtype == "uint32" else ""
    numbers = [f"{number}{suffix}," for number in values.tolist()]
    lines = "".join(
        f"    {' '.join(numbers[start : start + _NUMBERS_PER_LINE])}\n"
        for start in range(0, len(numbers), _NUMBERS_PER_LINE)
    )
    return f"static const {values.dtype}_t {name}[{len(numbers)}] = {{\n{lines}}};\n"
