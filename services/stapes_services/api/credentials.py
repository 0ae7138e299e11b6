"""The tokens that a controller accepts, and the browsers that have signed in with one."""

import hashlib
import secrets
import time
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

from stapes_core.errors import ConflictError, NotFoundError, StapesError
from stapes_core.settings import Settings
from stapes_core.tokens import Caller, IssuedToken, NewToken, TokenRole, clean_token
from stapes_services.store.access_tables import TokenRow
from stapes_services.store.database import Database
from stapes_services.store.tables import now

LEAST_TOKEN_CHARACTERS = 16
REREAD_AFTER_S = 1.0  # another process may have revoked one
SESSION_S = 14 * 24 * 3600
MOST_SESSIONS = 10_000

Known = dict[str, Caller]
"""By the token's SHA-256. A token is random, not a password, so a slow hash would add nothing."""


@dataclass(frozen=True)
class _Session:
    token_sha256: str
    ends_at_s: float


class Credentials:
    """`own_token` is for the controller's own pool. It counts as no user's, so it locks no one out.

    `loopback` says that only this machine can connect.
    """

    def __init__(
        self, database: Database, settings: Settings, own_token: str, loopback: bool
    ) -> None:
        self._database = database
        self._seeded = _seeds(settings)
        self._own = {_sha256(own_token): Caller(name="the controller", role="user")}
        self._stored: Known = {}
        self._sessions: dict[str, _Session] = {}
        self._read_at_s = 0.0
        # Never true again once false, so that revoking the last token lets no one in.
        self.open_to_this_machine = loopback
        self.reread()
        for digest, seed in self._seeded.items():
            if (stored := self._stored.get(digest)) and stored.role != seed.role:
                raise StapesError(
                    f"{seed.name} holds the {stored.role} token {stored.name!r}, "
                    f"but a controller takes it as a {seed.role}'s. Unset it, or use another."
                )

    @property
    def has_user(self) -> bool:
        return any(caller.role == "user" for caller in (self._seeded | self._stored).values())

    @property
    def stale(self) -> bool:
        return time.monotonic() > self._read_at_s + REREAD_AFTER_S

    def reread(self) -> None:
        started_at_s = time.monotonic()
        with self._database.reading() as session:
            rows = session.execute(select(TokenRow.sha256, TokenRow.name, TokenRow.role))
            stored = {digest: Caller(name=name, role=role) for digest, name, role in rows}
        if started_at_s >= self._read_at_s:  # or a slow, older read would bring back a revoked one
            self._stored, self._read_at_s = stored, started_at_s
        if self.has_user:
            self.open_to_this_machine = False

    def owner_of(self, token: str) -> Caller | None:
        return self._owner(_sha256(token))

    def create(self, wanted: NewToken) -> IssuedToken:
        token, created_at = f"stapes_{secrets.token_hex(24)}", now()
        try:
            with self._database.writing() as session:
                session.add(TokenRow(**dict(wanted), sha256=_sha256(token), created_at=created_at))
        except IntegrityError:
            raise ConflictError(f"There is already a token named {wanted.name!r}.") from None
        self.reread()
        return IssuedToken(**dict(wanted), token=token, created_at=created_at)

    def revoke(self, name: str) -> None:
        with self._database.writing() as session:
            if not (row := session.get(TokenRow, name)):
                raise NotFoundError(f"There is no token {name!r}; `stapes token list` shows them.")
            session.delete(row)
        self.reread()

    def sign_in(self, token: str) -> str:
        """A cookie's value. It is not the token, since browsers send cookies to every port."""
        if len(self._sessions) >= MOST_SESSIONS:
            del self._sessions[next(iter(self._sessions))]
        cookie = secrets.token_hex()
        self._sessions[_sha256(cookie)] = _Session(_sha256(token), time.time() + SESSION_S)
        return cookie

    def sign_out(self, cookie: str) -> None:
        self._sessions.pop(_sha256(cookie), None)

    def signed_in_as(self, cookie: str) -> Caller | None:
        session = self._sessions.get(_sha256(cookie))
        if session is None or session.ends_at_s < time.time():
            return None
        return self._owner(session.token_sha256)

    def _owner(self, digest: str) -> Caller | None:
        known = self._stored | self._seeded | self._own
        owners = [known[other] for other in known if secrets.compare_digest(other, digest)]
        return owners[0] if owners else None


def _seeds(settings: Settings) -> Known:
    given: list[tuple[str, TokenRole, str | None]] = [
        ("STAPES_TOKEN", "user", settings.token),
        ("STAPES_WORKER_TOKEN", "worker", settings.worker_token),
        ("STAPES_AGENT_TOKEN", "agent", settings.agent_token),
    ]
    seeds: Known = {}
    for variable, role, value in given:
        if not value:
            continue
        token = clean_token(value, variable)
        if len(token) < LEAST_TOKEN_CHARACTERS:
            raise StapesError(
                f"{variable} is too short: a token needs {LEAST_TOKEN_CHARACTERS} characters "
                "or more. `openssl rand -hex 24` makes a good one."
            )
        if twin := seeds.get(_sha256(token)):
            raise StapesError(f"{twin.name} and {variable} are equal. Give each role its own.")
        seeds[_sha256(token)] = Caller(name=variable, role=role)
    return seeds


def _sha256(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="surrogatepass")).hexdigest()
