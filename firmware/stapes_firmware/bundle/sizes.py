"""The flash and RAM of the library alone, which is what it adds to a user's firmware."""

from dataclasses import replace

from stapes_core.build import Build
from stapes_core.message import Message
from stapes_firmware.graph import Graph
from stapes_firmware.image.build import model_objects
from stapes_firmware.image.linker import code_files, compile_files
from stapes_firmware.render import render
from stapes_firmware.toolchain import Sources


class Size(Message):
    flash_bytes: int
    ram_bytes: int


def library_sizes(library: Sources, graph: Graph, build: Build, tflite: bytes) -> dict[str, Size]:
    """For `clips` and, if it can, `listening`: linked for the Cortex-M4 with nothing around it.

    `library` has the prefix `stapes`. RAM is the state that the user owns, without the stack.
    """
    prebuilt, objects = model_objects(graph, build, tflite)
    uses = ["clips", "listening"] if "stapes_listener.h" in library else ["clips"]
    roots = render(
        __package__, "size_roots.c", "stapes", uses=uses, is_encoder=bool(build.enrollment)
    )
    sources = {**library, "roots.c": roots}
    files = [file for file in code_files(sources) if file not in prebuilt]
    compiled = compile_files(sources, files, uses[0], 0, objects)
    sizes = {}
    for use in uses:
        program = replace(compiled, entry=use).link()
        roots_bytes = next(each.size_bytes for each in program.symbols if each.name == use)
        sizes[use] = Size(flash_bytes=len(program.flash) - roots_bytes, ram_bytes=program.ram_bytes)
    return sizes
