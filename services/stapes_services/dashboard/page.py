"""The one HTML page, served or with everything inside it."""

import secrets
from base64 import b64encode
from collections.abc import Mapping
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

STATIC = Path(__file__).with_name("static")
CHART_SCRIPTS = ("bokeh.min.js", "bokeh-api.min.js")

_TEMPLATES = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)


def chart_folder() -> Path:
    """BokehJS, as its Python package ships it. That package is never imported."""
    spec = find_spec("bokeh")
    assert spec and spec.origin
    return Path(spec.origin).parent / "server" / "static" / "js"


def chart_address() -> str:
    """It holds the version, so that a browser may keep the files for good."""
    return f"static/bokeh-{metadata.version('bokeh')}"


def data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"


def served_page() -> tuple[str, str]:
    """The page, which holds no data, and its Content-Security-Policy."""
    nonce = secrets.token_urlsafe()
    policy = f"{_policy(nonce)}; connect-src 'self'; media-src 'self'; frame-ancestors 'none'"
    page = _TEMPLATES.get_template("page.html").render(
        nonce=nonce,
        modules={f"stapes/{name}": f"./static/{name}" for name in _files("*.js")},
        styles=[f"static/{name}" for name in _files("*.css")],
        charts=[f"{chart_address()}/{name}" for name in CHART_SCRIPTS],
        icon="static/icon.svg",
        report=None,
    )
    return page, policy


def offline_page(answers: Mapping[str, object]) -> str:
    """`answers` are what the page would have fetched, by path. Its policy forbids any request."""
    nonce = secrets.token_urlsafe()

    def inside(path: Path, media_type: str) -> str:
        return data_url(f"{media_type};charset=utf-8", path.read_bytes())

    return _TEMPLATES.get_template("page.html").render(
        nonce=nonce,
        modules={f"stapes/{n}": inside(STATIC / n, "text/javascript") for n in _files("*.js")},
        styles=[inside(STATIC / name, "text/css") for name in _files("*.css")],
        charts=[inside(chart_folder() / name, "text/javascript") for name in CHART_SCRIPTS],
        icon=inside(STATIC / "icon.svg", "image/svg+xml"),
        report={"answers": answers, "policy": f"{_policy(nonce)}; media-src data:"},
    )


def _files(pattern: str) -> list[str]:
    return sorted(path.relative_to(STATIC).as_posix() for path in STATIC.rglob(pattern))


def _policy(nonce: str) -> str:
    return (
        f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; "
        "img-src 'self' data:; base-uri 'none'; form-action 'none'"
    )
