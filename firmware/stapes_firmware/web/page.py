"""The page, with everything inside it, so that its policy can forbid every request."""

import hashlib
import re
from base64 import b64encode
from importlib import metadata, resources

from jinja2 import Environment, PackageLoader, StrictUndefined

from stapes_core.build import SCORE_ONE
from stapes_core.dataset import STORED_RATE_HZ
from stapes_firmware.bundle.manifest import Manifest
from stapes_firmware.enrollment.layout import NAME_BYTES, Status
from stapes_firmware.toolchain import Sources
from stapes_firmware.web.wasm import build_wasm

# Each comes after those that it imports.
_MODULES = ("resample", "take", "microphone", "model", "words", "view", "main")
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./\w+\.js";\n', re.MULTILINE)


def web_page(manifest: Manifest, library: Sources) -> str:
    """`library` is the model's, for the compiled engine and with the prefix `stapes`."""
    is_encoder, listens = bool(manifest.build.enrollment), "stapes_listener.h" in library
    script = "\n".join(_IMPORT.sub("", _static(f"{name}.js")) for name in _MODULES)
    style = _static("page.css")
    templates = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined
    )
    return templates.get_template("index.html").render(
        version=metadata.version("stapes"),
        manifest=manifest,
        is_encoder=is_encoder,
        listens=listens,
        script=script,
        style=style,
        policy=(
            f"default-src 'none'; script-src '{_hash(script)}' 'wasm-unsafe-eval' blob: data:; "
            f"style-src '{_hash(style)}'; img-src data:; base-uri 'none'; form-action 'none'; "
            "require-trusted-types-for 'script'"
        ),
        described={
            **_described(manifest),
            "wasm": b64encode(build_wasm(library, is_encoder, listens)).decode(),
            "worklet": _static("worklet.js"),
        },
    )


def _described(manifest: Manifest) -> dict[str, object]:
    enrollment, prototypes = manifest.build.enrollment, manifest.prototypes
    described: dict[str, object] = {
        "labels": manifest.labels,
        "windowMs": manifest.window_ms,
        "clipSamples": manifest.front_end.clip_samples,
        "listenerRateHz": STORED_RATE_HZ,
        "logitScale": manifest.output.scale,
        "scoreOne": SCORE_ONE,
    }
    if enrollment and prototypes:
        described["encoder"] = {
            "id": prototypes.encoder_id,
            "mostClasses": enrollment.most_classes,
            "nameBytes": NAME_BYTES,
            "statuses": [status.meaning for status in Status],
        }
    return described


def _static(name: str) -> str:
    return (resources.files(__package__) / "static" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}"
