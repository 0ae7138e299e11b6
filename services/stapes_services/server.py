"""Runs a controller's API in threads of this process."""

import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import metadata

import uvicorn
from fastapi import FastAPI

from stapes_core.client import LOOPBACK_HOSTS, VERSION_HEADER
from stapes_core.errors import StapesError
from stapes_core.settings import Settings
from stapes_services.api.app import create_app
from stapes_services.api.credentials import Credentials
from stapes_services.api.disk import Disk
from stapes_services.controller import Controller

_REACHED_AT = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@contextmanager
def serving(
    controller: Controller, settings: Settings, host: str = "127.0.0.1", port: int = 0
) -> Iterator[str]:
    """Gives the address at which this machine reaches it. Port 0 is any free one.

    If `settings` has no token, it holds a throw-away one meanwhile. With that, this process's own
    pool goes on working when users have stored tokens, or make their first.
    """
    user_token, own_token, loopback = settings.token, secrets.token_hex(), host in LOOPBACK_HOSTS
    credentials = Credentials(controller.database, settings, own_token, loopback)
    if not loopback and not credentials.has_user:
        raise StapesError(
            f"Other machines can reach {host}, so a user needs a token first. Make one with "
            "`stapes token create NAME --role user` in the same home, or set STAPES_TOKEN to a "
            "long secret."
        )
    disk, stopping = Disk(controller, settings.home), threading.Event()
    with closing(_listen(host, port)) as listener:
        server = _server(create_app(controller, credentials, disk))
        threads = [
            threading.Thread(target=server.run, args=([listener],), name="api", daemon=True),
            threading.Thread(target=disk.watch, args=(stopping,), name="disk", daemon=True),
        ]
        for thread in threads:
            thread.start()
        reached_at = _REACHED_AT.get(host, host)
        address = f"[{reached_at}]" if ":" in host else reached_at
        settings.token = user_token or own_token
        try:
            yield f"http://{address}:{listener.getsockname()[1]}"
        finally:
            settings.token = user_token
            controller.stopping = server.should_exit = True
            stopping.set()
            for thread in threads:
                thread.join()


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise StapesError(f"Can't listen on {host}, port {port}: {error.strerror}") from None
    # Connections inherit this. Without it, each small reply waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _server(app: FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        headers=[(VERSION_HEADER, metadata.version("stapes"))],
        log_config=None,
        access_log=False,
        server_header=False,
        lifespan="off",
        ws="none",
        timeout_keep_alive=60,
        timeout_graceful_shutdown=5,
    )
    return uvicorn.Server(config)
