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
from stapes_core.listening import Listening
from stapes_firmware import classifier
from stapes_firmware.bundle.manifest import (
    FORMAT_VERSION,
    MANIFEST_FILE,
    MODEL_FILE,
    EnrolledClass,
    Prototypes,
    TensorSummary,
    parse_manifest,
    read_manifest,
)
from stapes_firmware.bundle.reader import Bundle
from stapes_firmware.enrollment.layout import encoder_id
from stapes_firmware.files import check_files, place_files
from stapes_firmware.listening.settings import listening_for
from stapes_firmware.tflite_file import read_tflite
from stapes_firmware.web import PAGE_FILE


def write_bundle(
    folder: Path,
    *,
    tflite: bytes,
    spec: FrontEnd,
    labels: Sequence[str] = (),
    window_ms: int,
    known_clip: NDArray[np.int16] | None = None,
    known_logits: NDArray[np.int8] | None = None,
    report: Mapping[str, Any],
    build: Build = DEFAULT_BUILD,
    classes: Sequence[EnrolledClass] = (),
    prefix: str = "stapes",
    web: bool = False,
    listening: Listening | None = None,
) -> None:
    """Replaces an earlier bundle in `folder`, but no other file.

    `known_clip` goes into the C test as it is, so it should be nobody's voice; the default is
    synthetic. The keys of `report` join `model.json`, where the bundle's own keys win. With a
    measurement's `build`, the firmware is the image that was measured. An encoder has no `labels`,
    and may have `classes`. `prefix` starts the C library's names, and `web` adds the page.
    A model that can listen does so with `listening`, or else with the defaults.
    """
    # Here, so that running a bundle doesn't wait for the tools that build one.
    from stapes_firmware.bundle.contents import text_files

    graph = read_tflite(tflite)
    model_sha256 = hashlib.sha256(tflite).hexdigest()
    made_by = encoder_id(spec, model_sha256).hex()
    prototypes = Prototypes(encoder_id=made_by, classes=list(classes)) if build.enrollment else None
    manifest = parse_manifest(
        {
            **report,
            "format_version": FORMAT_VERSION,
            "tool_version": metadata.version("stapes"),
            "labels": list(labels) or [each.name for each in classes],
            "front_end": spec,
            "window_ms": window_ms,
            "input": TensorSummary.of(graph.input),
            "output": TensorSummary.of(graph.output),
            "model_sha256": model_sha256,
            "build": build,
            "prefix": prefix,
            "listening": None,
            "prototypes": prototypes,
        }
    )
    manifest.check_describes(graph)
    listening = listening_for(spec, graph, build, manifest.labels, listening)
    manifest = parse_manifest({**dict(manifest), "listening": listening})
    known_clip = _sweep(spec.clip_samples) if known_clip is None else known_clip
    logits = classifier.logits(spec, graph, known_clip[None])[0]
    if known_logits is not None and not np.array_equal(logits, known_logits):
        raise StapesError("the model does not give the known logits for the known clip")
    texts = text_files(manifest, graph, tflite, known_clip, logits, web)
    files = {name: text.encode() for name, text in texts.items()}
    manifest = manifest.model_copy(update={"files": sorted([*files, MANIFEST_FILE, MODEL_FILE])})
    described = f"{manifest.model_dump_json(indent=2)}\n".encode()
    place_bundle(folder, {**files, MANIFEST_FILE: described, MODEL_FILE: tflite})


def rewrite_bundle(folder: Path, bundle: Bundle, classes: Sequence[EnrolledClass]) -> None:
    """Writes a bundle again, with its manifest's settings and, for an encoder, these classes."""
    manifest = bundle.manifest
    write_bundle(
        folder,
        tflite=bundle.tflite,
        spec=manifest.front_end,
        labels=() if manifest.build.enrollment else manifest.labels,
        window_ms=manifest.window_ms,
        report=manifest.model_extra or {},
        build=manifest.build,
        classes=classes,
        prefix=manifest.prefix,
        web=PAGE_FILE in manifest.files,
        listening=manifest.listening,
    )


def check_place(folder: Path) -> None:
    """Raises `StapesError`, before long work, for the usual reasons that `place_bundle` would."""
    earlier = _files_of_bundle(folder)
    names = (MANIFEST_FILE, MODEL_FILE, "README.md", "firmware.hex", "CMakeLists.txt")
    check_files(folder, names, lambda path: path.relative_to(folder).as_posix() in earlier)


def place_bundle(folder: Path, files: Mapping[str, bytes]) -> None:
    """Writes a bundle's files (path inside it → content) over an earlier bundle, but no other.

    What only the earlier one had is deleted: it would break the build, or run another model.
    """
    if not all(map(_stays_inside, files)):
        raise StapesError("the bundle names a file outside its own folder")
    earlier = _files_of_bundle(folder)

    def may_replace(path: Path) -> bool:
        name = path.relative_to(folder).as_posix()
        return name in earlier or path.read_bytes() == files[name]  # of a write that was cut short

    # In this order, a write that is cut short leaves a bundle that loads as damaged or, if only
    # an encoder's classes were changing, with the classes that it had.
    first, last = (MODEL_FILE, MANIFEST_FILE) if earlier else (MANIFEST_FILE, MODEL_FILE)
    names = sorted(files, key=lambda name: (name != first, name == last))
    stale = sorted(earlier - set(names))
    place_files(folder, {name: files[name] for name in names}, may_replace, stale)


def _files_of_bundle(folder: Path) -> set[str]:
    try:
        listed = read_manifest(folder).files
    except StapesError:
        return set()
    inside = folder.resolve()
    return {
        name
        for name in (MANIFEST_FILE, *filter(_stays_inside, listed))
        if (folder / name).parent.resolve().is_relative_to(inside)
    }


def _stays_inside(name: str) -> bool:
    return not (Path(name).anchor or ".." in Path(name).parts or "\0" in name)


def _sweep(samples: int) -> NDArray[np.int16]:
    """The known-answer test's input: a rising tone in noise, so that no one's voice is shipped."""
    time = np.arange(samples)
    tone = 8000 * np.sin(np.pi * time / samples) * np.sin(np.pi * time**2 / (2 * samples))
    return np.asarray(tone + np.random.default_rng(0).normal(0, 100, samples), np.int16)
