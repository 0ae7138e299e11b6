"""A controller's tokens. `home` and `url` default to `STAPES_HOME` and `STAPES_URL`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from stapes.connection import connect, connect_to_stored, holds_nothing
from stapes_core.errors import NotFoundError, StapesError, describe_invalid

if TYPE_CHECKING:
    from stapes_core.tokens import IssuedToken, TokenView


def create_token(
    name: str, role: str, *, home: Path | str | None = None, url: str | None = None
) -> IssuedToken:
    """`role` is `user`, `worker` or `agent`. The result's `token` can't be had again."""
    from pydantic import ValidationError

    from stapes_core.tokens import NewToken

    try:
        wanted = NewToken.model_validate({"name": name, "role": role})
    except ValidationError as error:
        raise StapesError(describe_invalid(error.errors())) from None
    with connect(home, url) as farm:
        return farm.client.create_token(wanted)


def list_tokens(*, home: Path | str | None = None, url: str | None = None) -> list[TokenView]:
    if holds_nothing(home, url):
        return []
    with connect(home, url) as farm:
        return farm.client.tokens()


def revoke_token(name: str, *, home: Path | str | None = None, url: str | None = None) -> None:
    """A running controller refuses it within a second."""
    if not name[:1].isalnum():  # such as `..`, which is no part of an address
        raise NotFoundError(f"There is no token {name!r}.")
    with connect_to_stored(f"token {name!r}", home, url) as farm:
        farm.client.revoke_token(name)
