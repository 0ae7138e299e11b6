"""The one HTML page, served or with everything inside it."""

import secrets
from base64 import b64encode
from collections.abc import Mapping
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

STATIC = Path(__file__).with_name("static")
CHART_SCRIPTS = ("bokeh.min.js", "bokeh-api.min.js")

_TEMPLATES = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)


_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}  # and in their own order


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
    page = _render(nonce, [f"{chart_address()}/{name}" for name in CHART_SCRIPTS], report=None)
    return page, f"{_policy(nonce)}; connect-src 'self'; media-src 'self'; frame-ancestors 'none'"


def offline_page(answers: Mapping[str, object]) -> str:
    """`answers` are what the page would have fetched, by path. Its policy forbids any request."""
    nonce = secrets.token_urlsafe()
    charts = [_script(chart_folder() / name, name) for name in CHART_SCRIPTS]
    report = {"answers": answers, "policy": f"{_policy(nonce)}; media-src data:"}
    return _render(nonce, charts, report)


def _render(nonce: str, charts: list[str], report: Mapping[str, object] | None) -> str:
    return _TEMPLATES.get_template("page.html").render(
        _own_files(), nonce=nonce, charts=charts, report=report
    )


@cache
def _own_files() -> dict[str, object]:
    """They go inside the page: forty requests would take as long as all of a search's data."""
    names = {path: f"stapes/{path.relative_to(STATIC).as_posix()}" for path in STATIC.rglob("*.js")}
    styles = b"".join(path.read_bytes() for path in sorted(STATIC.rglob("*.css")))
    return {
        "modules": {name: _script(path, name) for path, name in names.items()},
        "styles": data_url("text/css;charset=utf-8", styles),
        "icon": data_url("image/svg+xml", (STATIC / "icon.svg").read_bytes()),
    }


def _script(path: Path, name: str) -> str:
    """The browser's console calls it `name`."""
    text = path.read_bytes() + f"\n//# sourceURL={name}".encode()
    return data_url("text/javascript;charset=utf-8", text)


def _policy(nonce: str) -> str:
    return (
        f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
