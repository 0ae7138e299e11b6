"""Fills in the templates that a package keeps in its `templates` folder."""

import re
from functools import cache
from importlib import metadata

import jinja2

from stapes_core.errors import StapesError


def render(package: str, file: str, prefix: str, **names: object) -> str:
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", prefix):
        raise StapesError(f"the prefix {prefix!r} must be a letter, then letters, digits or _")
    template = _environment(package).get_template(f"{file}.jinja")
    return template.render(prefix=prefix, PREFIX=prefix.upper(), **names)


@cache
def _environment(package: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals["version"] = metadata.version("stapes")
    return environment
