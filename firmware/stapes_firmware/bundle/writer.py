"""Writes a bundle."""

import hashlib
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stapes_core.build import DEFAULT_BUILD, Build
from stapes_core.errors import StapesError
from stapes_core.front_end import FrontEnd
from stapes_firmware import classifier
from stapes_firmware.bundle.manifest import (
    FORMAT_VERSION,
    MANIFEST_FILE,
    MODEL_FILE,
    TensorSummary,
    parse_manifest,
    read_manifest,
)
from stapes_firmware.files import place_files
from stapes_firmware.tflite_file import read_tflite

# Left behind by a bundle for the other engine, these would break the library's build.
_ONE_ENGINE_FILES = {
    f"c/stapes_{name}"
    for name in (
        *("kernels.h", "network_m4.S"),
        *("tflm.h", "tflm.cc", "tflm_operators.h", "tflm_operators.cc"),
    )
}


def write_bundle(
    folder: Path,
    *,
    tflite: bytes,
    spec: FrontEnd,
    labels: Sequence[str],
    window_ms: int,
    known_clip: NDArray[np.int16],
    known_logits: NDArray[np.int8],
    report: Mapping[str, Any],
    build: Build = DEFAULT_BUILD,
) -> None:
    """Replaces an earlier bundle in `folder`, but no other file.

    `known_clip` goes into the C test as it is, so it should be nobody's voice. The keys of
    `report` join `model.json`, where the bundle's own keys win. With a measurement's `build`,
    the firmware is the image that was measured.
    """
    # Here, so that running a bundle doesn't wait for the tools that build one.
    from stapes_firmware.bundle.contents import text_files

    graph = read_tflite(tflite)
    manifest = parse_manifest(
        {
            **report,
            "format_version": FORMAT_VERSION,
            "tool_version": metadata.version("stapes"),
            "labels": list(labels),
            "front_end": spec,
            "window_ms": window_ms,
            "input": TensorSummary.of(graph.input),
            "output": TensorSummary.of(graph.output),
            "model_sha256": hashlib.sha256(tflite).hexdigest(),
            "build": build,
        }
    )
    manifest.check_describes(graph)
    if not np.array_equal(classifier.logits(spec, graph, known_clip[None])[0], known_logits):
        raise StapesError("the model does not give the known logits for the known clip")
    texts = text_files(manifest, graph, tflite, known_clip, known_logits)
    files = {name: text.encode() for name, text in texts.items()}
    described = f"{manifest.model_dump_json(indent=2)}\n".encode()
    place_bundle(folder, {**files, MANIFEST_FILE: described, MODEL_FILE: tflite})


def place_bundle(folder: Path, files: Mapping[str, bytes]) -> None:
    """Writes a bundle's files (path inside it → content) over an earlier bundle, but no other."""
    if any(Path(name).anchor or ".." in Path(name).parts for name in files):
        raise StapesError("the bundle names a file outside its own folder")
    # In this order, a write that is cut short leaves a bundle that loads as damaged.
    names = sorted(files, key=lambda name: (name != MANIFEST_FILE, name == MODEL_FILE))
    stale = sorted(_ONE_ENGINE_FILES - set(names))
    holds_bundle = _holds_bundle(folder)
    place_files(folder, {name: files[name] for name in names}, lambda _: holds_bundle, stale)


def _holds_bundle(folder: Path) -> bool:
    try:
        read_manifest(folder)
    except StapesError:
        return False
    return True
