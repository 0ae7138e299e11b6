"""A bundle's text files: the firmware, the README, and the C library with its labels and test."""

import json
import string
import zlib

import numpy as np
from numpy.typing import NDArray

from stapes_firmware.bundle.manifest import Manifest
from stapes_firmware.compiler.known_answers import noise_check
from stapes_firmware.front_end import log_mel
from stapes_firmware.front_end.sources import array_definition
from stapes_firmware.graph import Graph
from stapes_firmware.image import build_image
from stapes_firmware.library import library_sources
from stapes_firmware.render import render

_PREFIX = "stapes"
_NOISE_RUNS = 256
_PLAIN_IN_C = frozenset(f"{string.ascii_letters}{string.digits} _-.,+()".encode())


def text_files(
    manifest: Manifest,
    graph: Graph,
    tflite: bytes,
    known_clip: NDArray[np.int16],
    known_logits: NDArray[np.int8],
) -> dict[str, str]:
    """Path in the bundle → text."""
    spec, build = manifest.front_end, manifest.build
    library = library_sources(spec, graph, _PREFIX, build, tflite)
    names = {
        "build": build,
        "spec": spec,
        "window_ms": manifest.window_ms,
        "output": manifest.output,
        "labels_json": json.dumps(manifest.labels, ensure_ascii=False),
        "label_literals": [_c_string(label) for label in manifest.labels],
        "known_clip": array_definition("known_clip", known_clip),
        "known_logits": array_definition("known_logits", np.asarray(known_logits, np.int8)),
        "log_mel_crc": zlib.crc32(log_mel(spec, known_clip[None], graph.input_scale).tobytes()),
        "noise_check": noise_check(graph, _PREFIX, _NOISE_RUNS),
    }
    templates = {
        "README.md": "README.md",
        f"c/{_PREFIX}_labels.h": "labels.h",
        f"c/{_PREFIX}_labels.c": "labels.c",
        "c/known_answer_test.c": "known_answer_test.c",
    }
    return {
        **{path: render(__package__, file, _PREFIX, **names) for path, file in templates.items()},
        **{f"c/{name}": text for name, text in library.items()},
        "firmware.hex": build_image(spec, graph, build, tflite).hex,
    }


def _c_string(text: str) -> str:
    """A literal of the text's UTF-8. An octal escape, unlike a hex one, ends after three digits."""
    escaped = (chr(byte) if byte in _PLAIN_IN_C else f"\\{byte:03o}" for byte in text.encode())
    return f'"{"".join(escaped)}"'
