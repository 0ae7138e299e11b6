"""Wires a controller, its local pool and a client together."""

import secrets
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from math import ceil
from pathlib import Path
from typing import Protocol, TypeVar

from stapes_core.blobs import BlobStore
from stapes_core.client import Client, UnreachableError
from stapes_core.config import SearchConfig
from stapes_core.errors import StapesError
from stapes_core.extras import require_extra
from stapes_core.runner import Runner, running, watch
from stapes_core.settings import Settings

WORKERS_PER_BOARD = 6
POLL_S = 0.5
PATIENCE_S = 120


class _Work(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def ended(self) -> bool: ...


View = TypeVar("View", bound=_Work)


@dataclass
class Farm:
    client: Client
    settings: Settings
    is_local: bool
    exits: ExitStack
    pool: list[Runner] = field(default_factory=list)

    def check_pool(self, config: SearchConfig, boards: str) -> None:
        """A farm's members may come later, but the local pool has only what is set up here."""
        if self.is_local and boards in ("real", "finalists"):
            raise StapesError(
                "Real boards join a running controller. Start `stapes serve` and `device-agent "
                "--port PORT`, and give this command the controller's address with --url."
            )
        if self.is_local and config.preset == "paper":
            require_extra("paper", "kapre")
        if self.is_local and config.engine == "tflm":
            from stapes_firmware import tflm

            tflm.check()

    def start_pool(self, workers: int | None = None, boards: int | None = None) -> None:
        """Training processes and emulated boards on this machine, unless the controller is not."""
        from stapes_agent.runners import emulated_boards
        from stapes_workers.runners import plan_slots, trainers

        if self.is_local:
            slots = plan_slots(self.settings, workers)
            boards = max(ceil(len(slots) / WORKERS_PER_BOARD), 1) if boards is None else boards
            self.pool = trainers(self.settings, slots, local=True)
            self.pool += emulated_boards(self.settings, boards, local=True)
            self.exits.enter_context(running(self.pool))

    @contextmanager
    def staging(self) -> Iterator[BlobStore]:
        """Where to put files that are for the controller."""
        if self.is_local:
            yield self.settings.blobs
        else:
            with tempfile.TemporaryDirectory() as folder:
                yield BlobStore(Path(folder))

    def follow(
        self,
        view: View,
        fetch: Callable[[str], View],
        workers: int | None,
        on_progress: Callable[[View], None] | None,
        poll_s: float = POLL_S,
    ) -> View:
        """Lends the local pool to a search, a trial or a cross-validation until it has ended."""
        if not view.ended:
            self.start_pool(workers)
        heard_at = time.monotonic()
        while not view.ended:
            if on_progress:
                on_progress(view)
            watch(self.pool, poll_s)
            try:
                view, heard_at = fetch(view.id), time.monotonic()
            except UnreachableError:  # it may only be restarting
                if time.monotonic() - heard_at > PATIENCE_S:
                    raise
        return view


@contextmanager
def connect(settings: Settings) -> Iterator[Farm]:
    """To the controller at `settings.url`, or else to a private one that lasts as long."""
    if settings.url:
        with ExitStack() as exits:
            client = exits.enter_context(closing(Client(settings.url, settings.token)))
            yield Farm(client, settings, is_local=False, exits=exits)
    else:
        private = {"token": secrets.token_hex(), "broker_url": None}  # no worker knows its address
        with host(settings.model_copy(update=private)) as farm:
            yield farm


@contextmanager
def host(
    settings: Settings, address: str = "127.0.0.1", port: int = 0, adopt_all: bool = False
) -> Iterator[Farm]:
    from stapes_services.controller import Controller
    from stapes_services.server import serving
    from stapes_services.wakeups import waking_workers

    with ExitStack() as exits:
        controller = Controller(settings, adopt_all)
        exits.callback(controller.stop)
        url = exits.enter_context(serving(controller, settings, address, port))
        controller.start()
        client = exits.enter_context(closing(Client(url, settings.token)))
        if settings.broker_url:
            waiting_jobs = partial(controller.queued, "worker")
            exits.enter_context(waking_workers(settings.broker_url, waiting_jobs))
        yield Farm(client, settings.model_copy(update={"url": url}), is_local=True, exits=exits)
