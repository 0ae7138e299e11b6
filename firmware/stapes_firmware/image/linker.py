"""Compiles and links sources for the chip, into the bytes that its flash will hold."""

import io
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from stapes_core.chip import NRF52840
from stapes_firmware.toolchain import Sources, cached_build, clang, write_sources, zig

_FLAGS = (
    "--target=thumbv7em-none-eabihf",
    "-mcpu=cortex-m4",
    "-mfpu=fpv4-sp-d16",
    "-O2",
    "-ffunction-sections",
    "-fdata-sections",
    "-fomit-frame-pointer",
    "-fno-unwind-tables",
    "-I.",
)
_LINKER_FLAGS = ("-Timage.ld", "--gc-sections", "--nmagic", "--fatal-warnings", "--threads=1")


class Symbol(NamedTuple):
    name: str
    address: int  # odd for a function
    size_bytes: int


@dataclass(frozen=True)
class Program:
    flash: bytes  # from the address that it was linked for
    ram_bytes: int  # from the start of RAM: the stack, then the variables
    initial_data: bytes  # what start-up copies to just above the stack
    entry_address: int
    elf: bytes

    @cached_property
    def symbols(self) -> list[Symbol]:
        table = ELFFile(io.BytesIO(self.elf)).get_section_by_name(".symtab")
        assert isinstance(table, SymbolTableSection)
        return [
            Symbol(entry.name, entry["st_value"], entry["st_size"])
            for entry in table.iter_symbols()
        ]


@cache
def runtime_source(name: str) -> str:
    return (resources.files(__package__) / "c" / name).read_text(encoding="utf-8")


def code_files(sources: Sources) -> list[str]:
    return [file for file in sources if file.endswith((".c", ".S", ".s"))]


def cached_object(file: str, sources: Sources, flags: Sequence[str] = ()) -> Path:
    """`file` compiled once for good. `sources` is it and its headers, and nothing of a model."""
    return cached_build(
        f"{file}.o",
        {"string.h": runtime_source("string.h"), **sources},
        [*_FLAGS, *flags],
        lambda folder: _compile(file, folder, flags),
    )


@dataclass(frozen=True)
class Compiled:
    """Code that can be linked for any place in flash."""

    own_objects: Mapping[str, bytes]
    shared_objects: tuple[Path, ...]
    entry: str
    stack_bytes: int

    def link(self, address: int = NRF52840.flash_start) -> Program:
        """Keeps only what `entry` and the vector table reach."""
        script = (
            f"FLASH_START = {address:#x};\n"
            f"RAM_START = {NRF52840.ram_start:#x};\n"
            f"STACK_BYTES = {self.stack_bytes};\n{runtime_source('image.ld')}"
        )
        with tempfile.TemporaryDirectory(prefix="stapes-") as scratch:
            folder = Path(scratch)
            write_sources({"image.ld": script}, folder)
            for name, content in self.own_objects.items():
                (folder / name).write_bytes(content)
            inputs = [f"--entry={self.entry}", *map(str, self.shared_objects), *self.own_objects]
            zig("ld.lld", *_LINKER_FLAGS, *inputs, "-o", "image", cwd=folder)
            return _read_program(folder / "image", self.stack_bytes)


def compile_files(
    sources: Sources,
    files: Sequence[str],
    entry: str,
    stack_bytes: int,
    objects: Sequence[Path] = (),
) -> Compiled:
    """`objects` may hold archives. A C library among them takes the place of the runtime's own."""
    if not any(path.name == "libc.a" for path in objects):
        objects = [*objects, cached_object("string.c", {"string.c": runtime_source("string.c")})]
    with tempfile.TemporaryDirectory(prefix="stapes-") as scratch:
        folder = Path(scratch)
        write_sources({"string.h": runtime_source("string.h"), **sources}, folder)
        for file in files:
            _compile(file, folder)
        own = {f"{file}.o": (folder / f"{file}.o").read_bytes() for file in files}
    return Compiled(own, tuple(objects), entry, stack_bytes)


def link(
    sources: Sources,
    compiled: Sequence[str],
    entry: str,
    stack_bytes: int,
    objects: Sequence[Path] = (),
) -> Program:
    """Compiles the named files, and links them for the start of flash."""
    return compile_files(sources, compiled, entry, stack_bytes, objects).link()


def _compile(file: str, folder: Path, flags: Sequence[str] = ()) -> None:
    clang(*_FLAGS, *flags, "-c", file, "-o", f"{file}.o", cwd=folder)


def _read_program(path: Path, stack_bytes: int) -> Program:
    content = path.read_bytes()
    elf = ELFFile(io.BytesIO(content))
    code, *variables = elf.iter_segments("PT_LOAD")
    initial_data = b"".join(segment.data() for segment in variables)
    ends = [part["p_vaddr"] + part["p_memsz"] - NRF52840.ram_start for part in variables]
    ram_bytes = max([stack_bytes, *ends])
    return Program(code.data() + initial_data, ram_bytes, initial_data, elf["e_entry"], content)
