"""The C library that runs one model, from PCM to logits."""

import math
from collections.abc import Sequence

import numpy as np

from stapes_core.build import DEFAULT_BUILD, Build
from stapes_core.errors import StapesError
from stapes_core.front_end import FrontEnd
from stapes_firmware.classifier import check_fit
from stapes_firmware.compiler import compile_network
from stapes_firmware.enrollment.layout import Encoder, Prototype
from stapes_firmware.enrollment.sources import enrollment_sources
from stapes_firmware.front_end.sources import config_definition, front_end_sources
from stapes_firmware.graph import Graph
from stapes_firmware.render import render
from stapes_firmware.tflite_file import write_tflite
from stapes_firmware.tflm.model_file import ModelFile
from stapes_firmware.tflm.sources import network_sources
from stapes_firmware.toolchain import Sources


def library_sources(
    spec: FrontEnd,
    graph: Graph,
    prefix: str = "stapes",
    build: Build = DEFAULT_BUILD,
    tflite: bytes | None = None,
    classes: Sequence[Prototype] = (),
) -> Sources:
    """The front end, the network's sources, and `{prefix}_model.h` with its glue.

    The `tflm` engine embeds `tflite`, the file that `graph` was read from, or else writes one.
    An encoder's library has enrollment too, and ships with `classes`.
    """
    check_fit(spec, graph)
    if build.engine == "tflm":
        network = _on_interpreter(ModelFile(tflite or write_tflite(graph)), build, prefix)
    else:
        compiled = compile_network(graph, prefix, build.least_ram)
        network = {**compiled.portable_sources, **compiled.cortex_m4_sources}
    enrollment: Sources = {}
    if build.enrollment:
        encoder = Encoder.of(spec, graph, build.enrollment, tflite or write_tflite(graph))
        enrollment = enrollment_sources(encoder, classes, prefix)
    names = {
        "is_encoder": bool(enrollment),
        "engine": build.engine,
        "spec": spec,
        "label_count": math.prod(graph.output.shape),
        "config": config_definition(spec, prefix, graph.input_scale),
    }
    return {
        **front_end_sources(prefix, spec.is_kapre),
        **network,
        **enrollment,
        **{
            f"{prefix}_{file}": render(__name__, file, prefix, **names)
            for file in ("model.h", "model.c")
        },
    }


def _on_interpreter(model: ModelFile, build: Build, prefix: str) -> Sources:
    if not build.arena_bytes:
        raise StapesError("the tflm engine needs the arena's size, which a measurement finds")
    if not model.input.dtype == model.output.dtype == np.int8:
        raise StapesError("behind the front end, the tflm engine needs an int8 input and output")
    return network_sources(model, build.arena_bytes, prefix)
