"""What is particular to Postgres: its driver, its pool, and noticing that one side has died."""

import hashlib
import logging
import time
from typing import Any

from pydantic_core import from_json
from sqlalchemy import URL, BigInteger, ColumnElement, Engine, create_engine, event, literal

from stapes_core.errors import StapesError
from stapes_core.extras import require_extra

MOST_CONNECTIONS = 20
POOL_TIMEOUT_S = 20
RETRY_AFTER_S = 0.5

# Without these, either side waits two hours for a peer whose machine lost power, holding its locks.
_KEEPALIVES = {"keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3}
_CLIENT_DEFAULTS = _KEEPALIVES | {
    "connect_timeout": 5,
    "tcp_user_timeout": 25_000,
    "application_name": "stapes",
    "client_encoding": "utf8",
}

log = logging.getLogger(__name__)


def describe(address: URL) -> str:
    place = ":".join(str(part) for part in (address.host, address.port) if part)
    return f"the Postgres database {address.database or ''} at {place or 'this machine'}"


def connect(address: URL, patience_s: float) -> Engine:
    require_extra("farm", "psycopg")
    defaults = {name: str(value) for name, value in _CLIENT_DEFAULTS.items()}
    engine = create_engine(
        address.set(drivername="postgresql+psycopg", query=defaults | dict(address.query)),
        isolation_level="READ COMMITTED",
        pool_size=MOST_CONNECTIONS,
        max_overflow=0,
        pool_timeout=POOL_TIMEOUT_S,
        pool_pre_ping=True,
        pool_use_lifo=True,
        hide_parameters=True,
        json_deserializer=from_json,
    )
    event.listen(engine, "connect", _watch_the_client)
    _wait_until_up(engine, patience_s)
    return engine


def lock_key(name: str) -> ColumnElement[int]:
    """For the advisory lock of that name."""
    digest = hashlib.sha256(f"stapes {name}".encode()).digest()
    return literal(int.from_bytes(digest[:8], signed=True), BigInteger)


def _watch_the_client(connection: Any, _: object) -> None:
    connection.execute("; ".join(f"SET tcp_{name} = {n}" for name, n in _KEEPALIVES.items()))
    connection.commit()


def _wait_until_up(engine: Engine, patience_s: float) -> None:
    """A ping needs no login, so a wrong password is not waited on."""
    from psycopg import ProgrammingError, conninfo, pq

    _, options = engine.dialect.create_connect_args(engine.url)
    try:
        target = conninfo.make_conninfo(**{k: v for k, v in options.items() if k != "context"})
    except ProgrammingError as error:
        raise StapesError(f"STAPES_DATABASE_URL can't be used: {error}") from None
    deadline, warned = time.monotonic() + patience_s, False
    while pq.PGconn.ping(target.encode()) in (pq.Ping.REJECT, pq.Ping.NO_RESPONSE):
        if time.monotonic() >= deadline:
            raise StapesError(f"There is no answer from {describe(engine.url)}.")
        if not warned:
            log.warning("Waiting up to %g s for %s.", patience_s, describe(engine.url))
        warned = True
        time.sleep(RETRY_AFTER_S)
