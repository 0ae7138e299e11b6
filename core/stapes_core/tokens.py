"""Who a caller of the controller is."""

import re
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from stapes_core.errors import StapesError
from stapes_core.message import Message

TokenRole = Literal["user", "worker", "agent"]
TokenName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._@-]*$", max_length=100)]


class Caller(Message):
    name: str
    role: TokenRole


class NewToken(Message):
    name: TokenName = Field(examples=["shelf-1"])
    role: TokenRole = Field(examples=["agent"])


class TokenView(Caller):
    created_at: datetime


class IssuedToken(TokenView):
    token: str = Field(description="Shown this once: only its hash is kept")


def clean_token(token: str, variable: str = "STAPES_TOKEN") -> str:
    """Less the line end that a secrets file leaves. No error shows it."""
    if not re.fullmatch("[!-~]+", token.strip()):
        raise StapesError(f"{variable} may hold only ASCII letters, digits and punctuation.")
    return token.strip()
