"""Compiles and links sources for the chip, into the bytes that its flash will hold."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources
from pathlib import Path

from elftools.elf.elffile import ELFFile

from stapes_core.chip import NRF52840
from stapes_core.errors import FailureKind, JobError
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
_COMPILED_SUFFIXES = (".c", ".S", ".s")


@dataclass(frozen=True)
class Program:
    flash: bytes  # from the start of flash
    ram_bytes: int  # from the start of RAM: the stack, then the variables
    initial_data: bytes  # what start-up copies to just above the stack
    entry_address: int


@cache
def runtime_source(name: str) -> str:
    return (resources.files(__package__) / "c" / name).read_text(encoding="utf-8")


def cached_object(file: str, sources: Sources, flags: Sequence[str] = ()) -> Path:
    """`file` compiled once for good. `sources` is it and its headers, and nothing of a model."""
    return cached_build(
        f"{file}.o",
        {"string.h": runtime_source("string.h"), **sources},
        [*_FLAGS, *flags],
        lambda folder: _compile(file, folder, flags),
    )


def link(
    sources: Sources,
    entry: str,
    stack_bytes: int,
    objects: Sequence[Path] = (),
    symbols: Mapping[str, int] | None = None,
) -> Program:
    """Keeps only what `entry` and the vector table reach. Raises `JobError` if that is too large."""
    chip = NRF52840
    defined = {
        "FLASH_START": chip.flash_start,
        "RAM_START": chip.ram_start,
        "STACK_BYTES": stack_bytes,
        **(symbols or {}),
    }
    script = "".join(f"{name} = {value:#x};\n" for name, value in defined.items())
    script += runtime_source("image.ld")
    strings = cached_object("string.c", {"string.c": runtime_source("string.c")})
    with tempfile.TemporaryDirectory(prefix="stapes-") as scratch:
        folder = Path(scratch)
        write_sources(
            {"string.h": runtime_source("string.h"), **sources, "image.ld": script}, folder
        )
        files = [file for file in sources if file.endswith(_COMPILED_SUFFIXES)]
        for file in files:
            _compile(file, folder)
        inputs = [*map(str, objects), str(strings), *(f"{file}.o" for file in files)]
        options = ["--gc-sections", "--fatal-warnings", "--threads=1", "--nmagic", "--strip-all"]
        zig("ld.lld", *options, "-Timage.ld", f"--entry={entry}", *inputs, "-oimage", cwd=folder)
        program = _read_program(folder / "image", stack_bytes)
    for memory, needed_bytes, chip_bytes in (
        ("flash", len(program.flash), chip.flash_bytes),
        ("RAM", program.ram_bytes, chip.ram_bytes),
    ):
        if needed_bytes > chip_bytes:
            raise JobError(
                FailureKind.TOO_LARGE,
                f"the image needs {needed_bytes:,} bytes of {memory}; "
                f"the {chip.name} has {chip_bytes:,}",
            )
    return program


def _compile(file: str, folder: Path, flags: Sequence[str] = ()) -> None:
    clang(*_FLAGS, *flags, "-c", file, "-o", f"{file}.o", cwd=folder)


def _read_program(path: Path, stack_bytes: int) -> Program:
    with path.open("rb") as stream:
        elf = ELFFile(stream)
        code, *variables = elf.iter_segments("PT_LOAD")
        initial_data = b"".join(segment.data() for segment in variables)
        ends = [part["p_vaddr"] + part["p_memsz"] - NRF52840.ram_start for part in variables]
        return Program(
            code.data() + initial_data, max([stack_bytes, *ends]), initial_data, elf["e_entry"]
        )
