"""Routes with which users make and revoke tokens."""

from fastapi import APIRouter
from sqlalchemy import select

from stapes_core.tokens import IssuedToken, NewToken, TokenName, TokenView
from stapes_services.api.parameters import Page, TheController, TheCredentials
from stapes_services.api.problems import documented
from stapes_services.store.access_tables import TokenRow

router = APIRouter(prefix="/tokens", tags=["access"])


@router.post("", status_code=201, responses=documented(409))
def create_token(credentials: TheCredentials, wanted: NewToken) -> IssuedToken:
    """Once a user has a token, every caller needs one."""
    return credentials.create(wanted)


@router.get("")
def list_tokens(controller: TheController, page: Page) -> list[TokenView]:
    """The stored ones, and not those from the controller's environment."""
    with controller.database.reading() as session:
        rows = page.of(session, select(TokenRow).order_by(TokenRow.created_at, TokenRow.name))
        return [TokenView.model_validate(row, from_attributes=True) for row in rows]


@router.delete("/{name}", status_code=204)
def revoke_token(credentials: TheCredentials, name: TokenName) -> None:
    """Browsers that signed in with it are signed out."""
    credentials.revoke(name)
