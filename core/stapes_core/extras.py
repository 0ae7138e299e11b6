"""Features whose libraries come with an extra."""

from importlib.util import find_spec

from stapes_core.errors import StapesError


def how_to_install(extra: str) -> str:
    return f"In Stapes's folder: pip install '.[{extra}]'"


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if not find_spec(module)]:
        raise StapesError(f"This needs {missing[0]}. {how_to_install(extra)}")
