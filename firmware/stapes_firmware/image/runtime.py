"""Puts the runtime (start-up, serial line, timing) around a model's code, which makes an image."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from stapes_firmware.fit import STACK_BYTES, check_size
from stapes_firmware.image import protocol
from stapes_firmware.image.intel_hex import write_hex
from stapes_firmware.image.linker import cached_object, code_files, link, runtime_source
from stapes_firmware.toolchain import Sources


@dataclass(frozen=True)
class Image:
    hex: str
    id: bytes  # a hash of the rest of flash; the firmware's hello gives it
    flash_bytes: int  # all that is programmed
    ram_bytes: int  # the stack's reserve included
    stack_bytes: int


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
    program = link(
        {**sources, "board_model.c": glue},
        compiled=["board_model.c", *assembly],
        entry="on_reset",
        stack_bytes=stack_bytes,
        objects=[*_runtime_objects(), *objects],
    )
    image_id = hashlib.sha256(program.flash).digest()[: protocol.IMAGE_ID_BYTES]
    flash = program.flash + image_id
    check_size(len(flash), program.ram_bytes)
    return Image(write_hex(flash), image_id, len(flash), program.ram_bytes, stack_bytes)


def _runtime_objects() -> list[Path]:
    headers = {name: runtime_source(name) for name in ("registers.h", "runtime.h")}
    headers["protocol.h"] = protocol.c_header()
    return [
        cached_object(file, {**headers, file: runtime_source(file)}, ["-Os"])
        for file in ("startup.c", "serial.c", "server.c")
    ]
