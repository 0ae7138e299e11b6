"""The real API on a free port, in front of a controller whose loop the test turns by hand."""

import socket
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from stapes_core.settings import Settings
from stapes_services.controller import Controller
from stapes_services.server import serving

TOKENS = {role: f"a-long-secret-of-the-{role}" for role in ("user", "worker", "agent")}


@dataclass
class Served:
    url: str
    home: Path
    controller: Controller
    http: httpx.Client

    def call(self, role, method, path, **options):
        """`role` may also be a token."""
        headers = {"Authorization": f"Bearer {TOKENS.get(role, role)}"}
        return self.http.request(method, path, headers=headers, **options)

    def answer_before_body(self, method, path, headers):
        """The status of a request whose body never comes."""
        address = self.http.base_url
        lines = [f"{method} {path} HTTP/1.1", f"Host: {address.netloc.decode()}"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        with socket.create_connection((address.host, address.port), timeout=60) as connection:
            connection.sendall("\r\n".join([*lines, "", ""]).encode())
            return int(connection.recv(100).split()[1])

    def files(self):
        return {path for path in (self.home / "artifacts").rglob("*") if path.is_file()}


@contextmanager
def serve(home, guarded=False, host="127.0.0.1", **settings):
    if guarded:
        settings |= {
            "token": TOKENS["user"],
            "worker_token": TOKENS["worker"],
            "agent_token": TOKENS["agent"],
        }
    settings = Settings.load(home).model_copy(update=settings)
    controller = Controller(settings)
    try:
        with (
            serving(controller, settings, host) as url,
            closing(httpx.Client(base_url=url, trust_env=False, timeout=120)) as http,
        ):
            yield Served(url, settings.home, controller, http)
    finally:
        controller.stop()
