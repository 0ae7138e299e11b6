"""Pieces that the printed reports share."""

from collections.abc import Iterable

from rich import box
from rich.table import Table


def table(*headings: str, title: str | None = None, left: int = 1) -> Table:
    """The first `left` columns hold text and the rest numbers."""
    result = Table(
        title=title,
        title_justify="left",
        title_style="bold",
        caption_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
    )
    for place, heading in enumerate(headings):
        result.add_column(heading, justify="left" if place < left else "right", overflow="fold")
    return result


def facts(rows: Iterable[tuple[str, str]]) -> Table:
    result = Table.grid(padding=(0, 2))
    result.add_column(style="bold", no_wrap=True)
    result.add_column(overflow="fold")
    for name, text in rows:
        result.add_row(plain(name), plain(text))
    return result


def plain(text: str) -> str:
    """A name can't send commands to the terminal."""
    return "".join(f"\\x{ord(c):02x}" if c < " " or "\x7f" <= c <= "\x9f" else c for c in text)


def percent(fraction: float | None) -> str:
    return "" if fraction is None else f"{fraction:.1%}"


def some(names: Iterable[str], most: int | None) -> str:
    everything = list(names)
    hidden = len(everything) - len(everything[:most])
    return ", ".join(everything[:most]) + (f" and {hidden} more" if hidden else "")
