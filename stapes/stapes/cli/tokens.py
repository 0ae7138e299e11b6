"""`stapes token`."""

from typing import Annotated

import typer
from rich.console import RenderableType

import stapes
from stapes.cli import text
from stapes.cli.app import Common, app, command, stderr

group = typer.Typer(help="Make and revoke a controller's tokens.", no_args_is_help=True)
app.add_typer(group, name="token")

Name = Annotated[str, typer.Argument(metavar="NAME", help="Whose it is, such as alice or shelf-1.")]


@command(group=group)
def create(
    common: Common,
    name: Name,
    role: Annotated[str, typer.Option(help="user, worker or agent.")],
) -> None:
    """Make a token and print it. Once a user has one, every caller needs one."""
    issued = stapes.create_token(name, role, **common.place)
    common.print(issued, lambda: issued.token)
    stderr.print(f"Give it to {name} as STAPES_TOKEN. It can't be shown again.", soft_wrap=True)


@command("list", group=group)
def list_tokens(common: Common) -> None:
    """List the stored tokens' names and roles."""
    tokens = stapes.list_tokens(**common.place)

    def render() -> RenderableType:
        table = text.table("Name", "Role", "Made", left=3)
        for token in tokens:
            made = f"{token.created_at.astimezone():%Y-%m-%d %H:%M}"
            table.add_row(text.plain(token.name), token.role, made)
        return table if tokens else "There are no stored tokens."

    common.print(tokens, render)


@command(group=group)
def revoke(common: Common, name: Name) -> None:
    """End a token, and the browser sessions that it began."""
    stapes.revoke_token(name, **common.place)
    common.print({"name": name, "revoked": True}, lambda: f"The token {name} is revoked.")
