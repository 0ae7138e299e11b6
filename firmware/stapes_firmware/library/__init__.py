"""The C library that runs one model, from PCM to logits."""

import math

from stapes_core.front_end import FrontEnd
from stapes_firmware.classifier import check_fit
from stapes_firmware.compiler import compile_network
from stapes_firmware.front_end.sources import config_definition, front_end_sources
from stapes_firmware.graph import Graph
from stapes_firmware.library.render import render
from stapes_firmware.toolchain import Sources


def library_sources(spec: FrontEnd, graph: Graph, prefix: str = "stapes") -> Sources:
    """The front end, both sets of network sources, and `{prefix}_model.h` with its glue."""
    check_fit(spec, graph)
    network = compile_network(graph, prefix)
    names = {
        "spec": spec,
        "label_count": math.prod(graph.output.shape),
        "config": config_definition(spec, prefix),
    }
    return {
        **front_end_sources(prefix),
        **network.portable_sources,
        **network.cortex_m4_sources,
        **{
            f"{prefix}_{file}": render(__name__, file, prefix, **names)
            for file in ("model.h", "model.c")
        },
    }
