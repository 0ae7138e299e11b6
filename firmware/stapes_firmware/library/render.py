"""Fills in the library's templates."""

from functools import cache
from importlib import metadata

import jinja2


def render(file: str, prefix: str, **names: object) -> str:
    template = _environment().get_template(f"{file}.jinja")
    return template.render(prefix=prefix, PREFIX=prefix.upper(), **names)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("stapes_firmware.library"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals["version"] = metadata.version("stapes")
    return environment
