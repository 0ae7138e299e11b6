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
from stapes_firmware.nor_flash import ERASED
from stapes_firmware.toolchain import Sources


@dataclass(frozen=True)
class Image:
    flash: bytes = field(repr=False)  # for the start of flash, where it boots by itself
    id: bytes  # a hash of the rest of `flash`; the firmware's hello gives it
    ram_bytes: int  # the stack's reserve included
    stack_bytes: int
    compiled: Compiled = field(compare=False, repr=False)
    storage: bytes = field(default=b"", repr=False)  # an encoder's classes, on the pages after

    @property
    def flash_bytes(self) -> int:
        return len(self.flash) + len(self.storage)

    @property
    def storage_offset(self) -> int:
        return NRF52840.pages_for(len(self.flash)) * NRF52840.page_bytes

    @property
    def hex(self) -> str:
        """Erased storage is in it too, so that flashing leaves no earlier class behind."""
        return write_hex({0: self.flash, self.storage_offset: self.storage})

    def moved_to(self, page: int) -> bytes:
        """The same size, id and instructions, with other addresses in them. `launcher` starts it.

        A page is a multiple of the instruction cache's size, so the cycles are the same too.
        """
        code = (
            self.compiled.link(page * NRF52840.page_bytes).flash + self.id if page else self.flash
        )
        return code.ljust(self.storage_offset, ERASED) + self.storage if self.storage else code


def link_image(
    sources: Sources,
    objects: Sequence[Path] = (),
    stack_bytes: int = STACK_BYTES,
    other_c: Sequence[str] = (),
    storage: bytes = b"",
) -> Image:
    """`sources` holds `stapes_model.c`, and its headers and assembly.

    Of its other C files, only those in `other_c` are compiled, in one go with it. With
    `storage`, the image is an encoder's.
    """
    glue = "".join(f'#include "{file}"\n' for file in other_c) + runtime_source("board_model.c")
    assembly = [file for file in code_files(sources) if not file.endswith(".c")]
    runtime = [runtime_object("startup.c"), runtime_object("serial.c")]
    if storage:
        header = {"stapes_enrollment.h": sources["stapes_enrollment.h"]}
        runtime.append(runtime_object("server.c", flags=["-DENROLLMENT"]))
        runtime.append(runtime_object("enrollment_server.c", header))
    else:
        runtime.append(runtime_object("server.c"))
    compiled = compile_files(
        {**sources, "board_model.c": glue},
        files=["board_model.c", *assembly],
        entry="on_reset",
        stack_bytes=stack_bytes,
        objects=[*runtime, *objects],
    )
    return finish_image(compiled, storage)


def finish_image(compiled: Compiled, storage: bytes = b"") -> Image:
    """Links it for the start of flash. Raises `JobError(TOO_LARGE)` if it does not fit."""
    program = compiled.link()
    image_id = hashlib.sha256(program.flash).digest()[: protocol.IMAGE_ID_BYTES]
    flash = program.flash + image_id
    check_size(len(flash) + len(storage), program.ram_bytes)
    return Image(flash, image_id, program.ram_bytes, compiled.stack_bytes, compiled, storage)


@cache
def launcher() -> bytes:
    """For the first page of flash, when the image lies elsewhere."""
    return link({}, [], "launch", STACK_BYTES, [runtime_object("launcher.c")]).flash


def runtime_headers() -> Sources:
    headers = {name: runtime_source(name) for name in ("registers.h", "runtime.h")}
    return {**headers, "protocol.h": protocol.c_header()}


def runtime_object(file: str, headers: Sources | None = None, flags: Sequence[str] = ()) -> Path:
    sources = {**runtime_headers(), file: runtime_source(file), **(headers or {})}
    return cached_object(file, sources, ["-Os", *flags])
