"""Puts the runtime (start-up, serial line, timing) around a model's code, which makes an image."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from stapes_core.chip import NRF52840
from stapes_firmware.fit import STACK_BYTES, check_size
from stapes_firmware.image import protocol
from stapes_firmware.image.intel_hex import write_hex
from stapes_firmware.image.linker import (
    Compiled,
    cached_object,
    code_files,
    compile_files,
    link,
    runtime_source,
)
from stapes_firmware.toolchain import Sources


@dataclass(frozen=True)
class Image:
    flash: bytes = field(repr=False)  # for the start of flash, where it boots by itself
    id: bytes  # a hash of the rest of `flash`; the firmware's hello gives it
    ram_bytes: int  # the stack's reserve included
    stack_bytes: int
    compiled: Compiled = field(compare=False, repr=False)

    @property
    def flash_bytes(self) -> int:
        return len(self.flash)

    @property
    def hex(self) -> str:
        return write_hex({0: self.flash})

    def moved_to(self, page: int) -> bytes:
        """The same size, id and instructions, with other addresses in them. `launcher` starts it.

        A page is a multiple of the instruction cache's size, so the cycles are the same too.
        """
        if not page:
            return self.flash
        return self.compiled.link(page * NRF52840.page_bytes).flash + self.id


def link_image(
    sources: Sources,
    objects: Sequence[Path] = (),
    stack_bytes: int = STACK_BYTES,
    other_c: Sequence[str] = (),
) -> Image:
    """`sources` holds `stapes_model.c`, and its headers and assembly.

    Of its other C files, only those in `other_c` are compiled, in one go with it.
    """
    glue = "".join(f'#include "{file}"\n' for file in other_c) + runtime_source("board_model.c")
    assembly = [file for file in code_files(sources) if not file.endswith(".c")]
    compiled = compile_files(
        {**sources, "board_model.c": glue},
        files=["board_model.c", *assembly],
        entry="on_reset",
        stack_bytes=stack_bytes,
        objects=[*map(_runtime_object, ("startup.c", "serial.c", "server.c")), *objects],
    )
    program = compiled.link()
    image_id = hashlib.sha256(program.flash).digest()[: protocol.IMAGE_ID_BYTES]
    flash = program.flash + image_id
    check_size(len(flash), program.ram_bytes)
    return Image(flash, image_id, program.ram_bytes, stack_bytes, compiled)


@cache
def launcher() -> bytes:
    """For the first page of flash, when the image lies elsewhere."""
    return link({}, [], "launch", STACK_BYTES, [_runtime_object("launcher.c")]).flash


def _runtime_object(file: str) -> Path:
    sources = {name: runtime_source(name) for name in ("registers.h", "runtime.h", file)}
    return cached_object(file, {**sources, "protocol.h": protocol.c_header()}, ["-Os"])
