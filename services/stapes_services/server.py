"""Runs the controller and its API in threads of this process."""

import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import metadata

import uvicorn

from stapes_core.client import LOOPBACK_HOSTS, VERSION_HEADER
from stapes_core.errors import StapesError
from stapes_core.settings import Settings
from stapes_services.api.app import create_app
from stapes_services.controller import Controller

_REACHED_AT = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@contextmanager
def running_controller(
    settings: Settings, host: str = "127.0.0.1", port: int = 0, adopt_all: bool = False
) -> Iterator[str]:
    """Gives the address at which this machine reaches it. Port 0 is any free one."""
    if host not in LOOPBACK_HOSTS and not settings.token:
        raise StapesError(f"Other machines can reach {host}: set STAPES_TOKEN to a long secret.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise StapesError(f"Can't listen on {host}, port {port}: {error.strerror}") from None
    with closing(listener):
        # Connections inherit this. Without it, each small reply waits 40 ms for an acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        controller = Controller(settings, adopt_all)
        config = uvicorn.Config(
            create_app(controller, settings.token),
            headers=[(VERSION_HEADER, metadata.version("stapes"))],
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            timeout_keep_alive=60,
            timeout_graceful_shutdown=5,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), name="api", daemon=True)
        controller.start()
        thread.start()
        reached_at = _REACHED_AT.get(host, host)
        address = f"[{reached_at}]" if family == socket.AF_INET6 else reached_at
        try:
            yield f"http://{address}:{listener.getsockname()[1]}"
        finally:
            controller.stopping = server.should_exit = True
            thread.join()
            controller.stop()
