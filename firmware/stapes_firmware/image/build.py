"""A model's image, and what it will cost without building it."""

import math

from stapes_core.figures import Footprint
from stapes_core.front_end import FrontEnd
from stapes_firmware.compiler import estimate_network
from stapes_firmware.front_end import estimate_front_end
from stapes_firmware.front_end.sources import front_end_sources
from stapes_firmware.graph import Graph
from stapes_firmware.image.linker import cached_object
from stapes_firmware.image.protocol import BLOCK_SAMPLES
from stapes_firmware.image.runtime import STACK_BYTES, Image, link_image
from stapes_firmware.library import library_sources

# The runtime's share, read from its build; tests compare these with real builds.
_RUNTIME_FLASH_BYTES = 1700
_RUNTIME_VARIABLE_BYTES = 1080
_CYCLES_PER_TIMED_STEP = 60


def build_image(spec: FrontEnd, graph: Graph) -> Image:
    """The same input gives the same bytes. Raises `JobError(TOO_LARGE)` if it does not fit."""
    shared = front_end_sources()
    objects = [cached_object(file, shared) for file in shared if file.endswith(".c")]
    return link_image(library_sources(spec, graph), objects)


def estimate_image(spec: FrontEnd, graph: Graph) -> Footprint:
    front_end, network = estimate_front_end(spec), estimate_network(graph)
    timed_steps = math.ceil(spec.clip_samples / BLOCK_SAMPLES) + 2  # the reset and the network
    return Footprint(
        cycles=front_end.cycles + network.cycles + timed_steps * _CYCLES_PER_TIMED_STEP,
        flash_bytes=front_end.flash_bytes + network.flash_bytes + _RUNTIME_FLASH_BYTES,
        ram_bytes=front_end.ram_bytes + network.arena_bytes + _RUNTIME_VARIABLE_BYTES + STACK_BYTES,
    )
