"""What several routes take."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Query, Request

from stapes_core.client import PAGE_ROWS
from stapes_services.controller import Controller

LARGEST_ID = 2**31 - 1


async def _controller(request: Request) -> Controller:
    controller: Controller = request.app.state.controller
    return controller


@dataclass
class _Page:
    offset: Annotated[int, Query(ge=0, le=LARGEST_ID)] = 0
    limit: Annotated[int, Query(ge=1, le=100 * PAGE_ROWS)] = 100 * PAGE_ROWS


TheController = Annotated[Controller, Depends(_controller)]
Page = Annotated[_Page, Depends()]
