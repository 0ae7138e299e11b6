"""The front end's C, which is the same for every model."""

from functools import cache
from importlib import resources

from stapes_firmware.toolchain import Sources

_FILES = ("stapes_dsp.h", "stapes_front_end.h", "stapes_front_end.c", "stapes_spectrum.c")


@cache
def read_c(name: str) -> str:
    return (resources.files(__package__) / "c" / name).read_text(encoding="utf-8")


def front_end_sources(prefix: str = "stapes") -> Sources:
    def renamed(text: str) -> str:
        return text.replace("stapes_", f"{prefix}_").replace("STAPES_", f"{prefix.upper()}_")

    return {renamed(name): renamed(read_c(name)) for name in _FILES}
