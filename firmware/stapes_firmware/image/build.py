"""A model's image, and what it will cost without building it."""

import math

from stapes_core.figures import Footprint
from stapes_core.front_end import FrontEnd
from stapes_firmware.compiler import estimate_network
from stapes_firmware.front_end import estimate_front_end
from stapes_firmware.front_end.sources import front_end_sources
from stapes_firmware.graph import Graph
from stapes_firmware.image.linker import cached_object, code_files
from stapes_firmware.image.protocol import BLOCK_SAMPLES
from stapes_firmware.image.runtime import STACK_BYTES, Image, link_image
from stapes_firmware.library import library_sources

# The runtime's share: what an image with an empty model costs.
_RUNTIME_FLASH_BYTES = 1876
_RUNTIME_VARIABLE_BYTES = 1064
_CYCLES_PER_TIMED_STEP = 39


def build_image(spec: FrontEnd, graph: Graph) -> Image:
    """The same input gives the same bytes. Raises `JobError(TOO_LARGE)` if it does not fit."""
    shared = front_end_sources()
    prebuilt = {file: cached_object(file, shared) for file in code_files(shared)}
    sources = library_sources(spec, graph)
    rest = {file: text for file, text in sources.items() if file not in prebuilt}
    return link_image(rest, list(prebuilt.values()))


def estimate_image(spec: FrontEnd, graph: Graph) -> Footprint:
    front_end, network = estimate_front_end(spec), estimate_network(graph)
    timed_steps = math.ceil(spec.clip_samples / BLOCK_SAMPLES) + 2  # the reset and the network
    return Footprint(
        cycles=front_end.cycles + network.cycles + timed_steps * _CYCLES_PER_TIMED_STEP,
        flash_bytes=front_end.flash_bytes + network.flash_bytes + _RUNTIME_FLASH_BYTES,
        ram_bytes=front_end.ram_bytes + network.arena_bytes + _RUNTIME_VARIABLE_BYTES + STACK_BYTES,
    )
