"""What several routes take."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Path, Query, Request, Response, params
from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from stapes_core.errors import NotFoundError, StapesError
from stapes_core.tokens import Caller
from stapes_services.api.credentials import Credentials
from stapes_services.api.disk import Disk
from stapes_services.controller import Controller

LARGEST_ID = 2**31 - 1
MOST_PAGE_ROWS = 10_000


def _from_app(name: str) -> Any:
    async def find(request: Request) -> Any:
        return getattr(request.app.state, name)

    return Depends(find)


async def _caller(request: Request) -> Any:
    return request.state.caller


async def _search_id(search_id: Annotated[str, Path(examples=["3fa85f64"])]) -> str:
    if not search_id.isalnum():
        raise NotFoundError(f"There is no search {search_id!r}.")
    return search_id


@dataclass
class Paging:
    request: Request
    response: Response
    offset: int
    limit: int

    def of(self, session: Session, query: Select[Any]) -> Sequence[Any]:
        """This page of a query's first column. Headers give the total and the next page."""
        self._announce(
            session.scalar(select(func.count()).select_from(query.order_by(None).subquery())) or 0
        )
        return session.scalars(query.offset(self.offset).limit(self.limit)).all()

    def cut(self, rows: Sequence[Any]) -> list[Any]:
        """The same for rows that are in memory."""
        self._announce(len(rows))
        return list(rows[self.offset : self.offset + self.limit])

    def _announce(self, total: int) -> None:
        self.response.headers["X-Total-Count"] = str(total)
        if (offset := self.offset + self.limit) < total:
            query = self.request.url.include_query_params(offset=offset, limit=self.limit).query
            self.response.headers["Link"] = f'<{self.request.url.path}?{query}>; rel="next"'


async def _page(
    request: Request,
    response: Response,
    offset: Annotated[int, Query(ge=0, le=LARGEST_ID)] = 0,
    limit: Annotated[int, Query(ge=1, le=MOST_PAGE_ROWS)] = MOST_PAGE_ROWS,
) -> Paging:
    return Paging(request, response, offset, limit)


async def whole_characters(request: Request) -> None:
    """JSON can spell half a character, which could be stored but never sent back."""
    field = request.scope["route"].body_field
    if field and not isinstance(field.field_info, params.Form):
        body = await request.body()
        try:
            if re.search(rb"\\u[dD]|\xed|\0", body):
                json.dumps(json.loads(body), ensure_ascii=False).encode()
        except (ValueError, RecursionError):
            raise StapesError("The body is not JSON in valid Unicode.") from None


TheController = Annotated[Controller, _from_app("controller")]
TheCredentials = Annotated[Credentials, _from_app("credentials")]
TheDisk = Annotated[Disk, _from_app("disk")]
TheCaller = Annotated[Caller, Depends(_caller)]
SearchId = Annotated[str, Depends(_search_id)]
Page = Annotated[Paging, Depends(_page)]
