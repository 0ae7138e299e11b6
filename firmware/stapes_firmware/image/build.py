"""A model's image, and what it will cost without building it."""

import math
from collections.abc import Sequence
from pathlib import Path

from stapes_core.build import DEFAULT_BUILD, Build
from stapes_core.figures import Footprint
from stapes_core.front_end import FrontEnd
from stapes_firmware.compiler import estimate_network
from stapes_firmware.enrollment import layout
from stapes_firmware.enrollment.host import storage_with
from stapes_firmware.enrollment.sources import shared_sources
from stapes_firmware.fit import STACK_BYTES
from stapes_firmware.front_end import estimate_front_end
from stapes_firmware.front_end.sources import front_end_sources
from stapes_firmware.graph import Graph
from stapes_firmware.image.linker import cached_object, code_files
from stapes_firmware.image.protocol import BLOCK_SAMPLES
from stapes_firmware.image.runtime import Image, link_image
from stapes_firmware.library import library_sources
from stapes_firmware.tflite_file import write_tflite
from stapes_firmware.tflm import objects as tflm_objects
from stapes_firmware.tflm.cost import estimate_interpreter
from stapes_firmware.tflm.installation import find_installation
from stapes_firmware.tflm.model_file import ModelFile

STACK_BYTES_OF_ENGINE = {"compiled": STACK_BYTES, "tflm": tflm_objects.STACK_BYTES}

# The runtime's share: what an image with an empty model costs.
_RUNTIME_FLASH_BYTES = 2440
_RUNTIME_VARIABLE_BYTES = 1072
_CYCLES_PER_TIMED_STEP = 36
# What enrollment adds, beside its storage and its state.
_ENROLLMENT_FLASH_BYTES = 3950
_ENROLLMENT_VARIABLE_BYTES = 76


def build_image(
    spec: FrontEnd,
    graph: Graph,
    build: Build = DEFAULT_BUILD,
    tflite: bytes | None = None,
    classes: Sequence[layout.Prototype] = (),
) -> Image:
    """The same input gives the same bytes. Raises `JobError(TOO_LARGE)` if it does not fit.

    `tflite` is as for `library_sources`. An encoder's `classes` go into its storage.
    """
    prebuilt, objects = model_objects(graph, build, tflite)
    other_c = ["stapes_network.c"] if build.engine == "tflm" else []
    storage = b""
    if build.enrollment:
        tflite = tflite or write_tflite(graph)
        encoder = layout.Encoder.of(spec, graph, build.enrollment, tflite)
        other_c.append("stapes_encoder.c")
        storage = storage_with(encoder, classes)
    sources = library_sources(spec, graph, build=build, tflite=tflite)
    rest = {file: text for file, text in sources.items() if file not in prebuilt}
    return link_image(rest, objects, STACK_BYTES_OF_ENGINE[build.engine], other_c, storage)


def model_objects(graph: Graph, build: Build, tflite: bytes | None) -> tuple[set[str], list[Path]]:
    """The library's files that are compiled once for many models, and what to link for them."""
    shared = front_end_sources()
    files = code_files(shared)
    objects = [cached_object(file, shared) for file in files]
    if build.engine == "tflm":
        installation = find_installation(build.library_sha256)
        kinds = ModelFile(tflite or write_tflite(graph)).kinds
        objects += tflm_objects.linker_inputs(installation, kinds)
    if build.enrollment:
        enrollment = shared_sources(graph.output.size, build.enrollment.most_classes)
        files.append("stapes_enrollment.c")
        objects.append(cached_object(files[-1], enrollment, ["-Os"]))
    return set(files), objects


def estimate_image(spec: FrontEnd, graph: Graph, build: Build = DEFAULT_BUILD) -> Footprint:
    """For `tflm` this needs no library, and gives about the least that either kernel set takes."""
    front_end = estimate_front_end(spec)
    if build.engine == "tflm":
        network = estimate_interpreter(graph)
    else:
        network = estimate_network(graph, build.least_ram)
    timed_steps = math.ceil(spec.clip_samples / BLOCK_SAMPLES) + 2  # the reset and the network
    runtime_ram_bytes = _RUNTIME_VARIABLE_BYTES + STACK_BYTES_OF_ENGINE[build.engine]
    runtime_flash_bytes = _RUNTIME_FLASH_BYTES
    if build.enrollment:
        sizes = graph.output.size, build.enrollment.most_classes
        runtime_flash_bytes += _ENROLLMENT_FLASH_BYTES + layout.storage_bytes(*sizes)
        runtime_ram_bytes += _ENROLLMENT_VARIABLE_BYTES + layout.state_bytes(*sizes)
    return Footprint(
        cycles=front_end.cycles + network.cycles + timed_steps * _CYCLES_PER_TIMED_STEP,
        flash_bytes=front_end.flash_bytes + network.flash_bytes + runtime_flash_bytes,
        ram_bytes=front_end.ram_bytes + network.arena_bytes + runtime_ram_bytes,
    )
