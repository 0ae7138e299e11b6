"""Makes text for C files, mostly from the templates in a package's `templates` folder."""

import re
import string
from functools import cache
from importlib import metadata

import jinja2

from stapes_core.errors import StapesError
from stapes_firmware.toolchain import Sources

PREFIX_PATTERN = "^[A-Za-z][A-Za-z0-9_]{0,31}$"
_PLAIN_IN_C = frozenset(f"{string.ascii_letters}{string.digits} _-.,+()".encode())


def check_prefix(prefix: str) -> None:
    if not re.fullmatch(PREFIX_PATTERN, prefix):
        raise StapesError(
            f"the prefix {prefix!r} must be a letter, then at most 31 letters, digits or _"
        )


def render(package: str, file: str, prefix: str, **names: object) -> str:
    check_prefix(prefix)
    template = _environment(package).get_template(f"{file}.jinja")
    return template.render(prefix=prefix, PREFIX=prefix.upper(), **names)


def with_prefix(sources: Sources, prefix: str) -> Sources:
    """For files that are plain C, written with the prefix `stapes`."""

    def renamed(text: str) -> str:
        return text.replace("STAPES_", f"{prefix.upper()}_").replace("stapes_", f"{prefix}_")

    return {renamed(name): renamed(text) for name, text in sources.items()}


def c_string(text: str) -> str:
    """A literal of the text's UTF-8. An octal escape, unlike a hex one, ends after three digits."""
    escaped = (chr(byte) if byte in _PLAIN_IN_C else f"\\{byte:03o}" for byte in text.encode())
    return f'"{"".join(escaped)}"'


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
