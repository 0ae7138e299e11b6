"""What other packages add through entry points."""

from collections.abc import Sequence
from functools import cache
from importlib import metadata
from typing import Any

from stapes_core.errors import StapesError


@cache
def load_plugin(group: str, name: str, built_in: Sequence[str] = ()) -> Any:
    """`built_in`, a tuple, is listed with the installed names if there is no such entry point."""
    installed = metadata.entry_points(group=group)
    found = installed.select(name=name)
    if not found:
        known = ", ".join(dict.fromkeys([*built_in, *sorted(installed.names)])) or "none"
        raise StapesError(
            f"No installed package has the entry point {name!r} in the group {group!r}. Install "
            f"the one that does on the controller and on every worker. Known here: {known}."
        )
    if len(targets := sorted({entry.value for entry in found})) > 1:
        raise StapesError(f"{' and '.join(targets)} both claim the name {name!r} in {group!r}.")
    try:
        return found[name].load()
    except Exception as error:  # it may be anyone's code
        raise StapesError(f"{targets[0]}, of {group!r}, can't be loaded: {error!r}") from error
