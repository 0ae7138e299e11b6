"""The front end as C: the files that are the same for every model, and one spec's constants."""

from collections.abc import Iterable
from functools import cache
from importlib import resources
from typing import Any

from numpy.typing import NDArray

from stapes_core.front_end import FrontEnd
from stapes_firmware.front_end.kapre_tables import kapre_numbers, kapre_tables
from stapes_firmware.front_end.tables import fft_tables, hop_samples, mel_slopes
from stapes_firmware.render import with_prefix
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


def front_end_sources(prefix: str = "stapes", kapre: bool = False) -> Sources:
    files = (*_FILES, "stapes_kapre.h") if kapre else _FILES
    return with_prefix({name: read_c(name) for name in files}, prefix)


def config_definition(
    spec: FrontEnd, prefix: str = "stapes", input_scale: float | None = None
) -> str:
    """C that defines a static `config`, with its tables, for the spec's `_push` function."""
    fields: Iterable[object]
    if spec.is_kapre:
        name, lines = "kapre", [f'#include "{prefix}_kapre.h"\n']
        tables = vars(kapre_tables(spec.fft_size, spec.mel_bands))
        fields = (*tables, *kapre_numbers(spec, input_scale))
    else:
        name, lines = "front_end", []
        fft = vars(fft_tables(spec.fft_size))
        first_bin, slopes = mel_slopes(spec)
        tables = {**fft, "mel_slopes": slopes}
        fields = (
            f"{prefix}_spectrum_{spec.fft_size}",
            f"{{{', '.join(fft)}}}",
            "mel_slopes",
            first_bin,
            spec.fft_size,
            hop_samples(spec),
            spec.mel_bands,
        )
    return "\n".join(
        [
            *lines,
            *(array_definition(table, values) for table, values in tables.items()),
            f"static const {prefix}_{name}_config_t config = {{",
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
