"""Writes the `--pattern` for a reading of the names, so that a message can offer it."""

import re
from collections.abc import Sequence

from stapes_datasets.layouts.fields import Column
from stapes_datasets.layouts.placing import Placed

_EXAMPLES = 500


def pattern_option(placed: Sequence[Placed], **roles: Column) -> str:
    """Such as `--pattern '{label}/{speaker}_*'`, for the roles `label` and `speaker`."""
    row = clearest_row(placed, list(roles.values()))
    item = placed[row]
    names = [*item.folders, item.file.stem]
    for role, column in roles.items():
        levels = range(len(names) - 1) if column.in_folders else [len(names) - 1]
        value = r"[\W_]*".join(map(re.escape, (column.values[row] or "").split()))
        attempts = (f"^{value}$", rf"(?<![^\W_]){value}(?![^\W_])", value)
        hits = ((at, re.search(text, names[at])) for text in attempts for at in levels)
        for at, match in hits:
            if match and not re.search(r"\{\w*$", names[at][: match.start()]):
                names[at] = f"{names[at][: match.start()]}{{{role}}}{names[at][match.end() :]}"
                break
    # A star would let a field of several words lose some of them.
    phrases = any(" " in (c.values[row] or "") and not c.in_folders for c in roles.values())
    text = "/".join(_with_wildcards(name, "{take}" if phrases else "*") for name in names)
    return "--pattern '{}'".format(re.sub(r"^(\*/)+", "", text))


def clearest_row(placed: Sequence[Placed], columns: Sequence[Column]) -> int:
    """A file that has every column, with values that can't be mistaken for each other."""

    def clarity(row: int) -> tuple[bool, int]:
        values = [column.values[row] or "" for column in columns]
        return all(values), -sum(placed[row].file.name.count(value) for value in values)

    return max(range(0, len(placed), 1 + len(placed) // _EXAMPLES), key=clarity)


def _with_wildcards(name: str, wildcard: str) -> str:
    if "{" not in name:
        return "*"

    def replacement(match: re.Match[str]) -> str:
        if match[0].startswith("{") or name[match.end() :].startswith("{"):
            return match[0]
        if name[: match.start()].endswith("}"):  # a star may not touch a field
            return "{take}" if match[0].isdecimal() else match[0]
        return wildcard

    return re.sub(r"\{\w+\}|[^\s_.{-]+", replacement, name)
