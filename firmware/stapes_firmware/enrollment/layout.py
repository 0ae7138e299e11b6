"""The sizes of what enrollment keeps in flash and in RAM."""

from functools import cache
from importlib import resources

MOST_EXAMPLES = 65_535


@cache
def read_c(name: str) -> str:
    return (resources.files(__package__) / "c" / name).read_text(encoding="utf-8")
