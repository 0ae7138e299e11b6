"""Claims that wait for a job, without every one of them asking the database at each change."""

import asyncio
import time
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count
from typing import get_args

from stapes_core.jobs import Role

LOOK_EVERY_S = 0.01
MOST_LINES = 1024


@dataclass
class Line:
    """Claimants who could all take the same jobs. While those are scarce, they look in turn."""

    role: Role
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    empty_at_version: int | None = None
    is_flowing: bool = False  # its last claim found a job


class Waiting:
    def __init__(self) -> None:
        self.closed = False
        self._changes = count(1)
        self.versions: dict[Role, int] = dict.fromkeys(get_args(Role), 0)
        self.line = lru_cache(MOST_LINES)(self._new_line)

    def announce(self, *roles: Role) -> None:
        """A claim that found nothing is worth repeating. Safe to call from any thread."""
        for role in roles or get_args(Role):
            self.versions[role] = next(self._changes)

    def may_have_jobs(self, line: Line) -> bool:
        return line.empty_at_version != self.versions[line.role]

    async def for_jobs(self, line: Line, deadline_s: float) -> bool:
        while not (self.closed or self.may_have_jobs(line)) and time.monotonic() < deadline_s:
            await asyncio.sleep(LOOK_EVERY_S)
        return not self.closed and self.may_have_jobs(line)

    def _new_line(self, role: Role, kind: Hashable) -> Line:
        return Line(role)
