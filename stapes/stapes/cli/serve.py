"""`stapes serve`."""

import logging
from contextlib import suppress
from typing import Annotated

import typer

from stapes.cli.app import Common, command, stderr

log = logging.getLogger(__name__)


@command()
def serve(
    common: Common,
    host: Annotated[str, typer.Option(help="Any but loopback needs tokens.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0: any free one.")] = 8000,
    workers: Annotated[
        int | None,
        typer.Option(
            min=0, help="Training processes here. Default: one a core; none with Redis or Postgres."
        ),
    ] = None,
    boards: Annotated[
        int | None,
        typer.Option(
            min=0, help="Emulated boards here. Default: enough; none with Redis or Postgres."
        ),
    ] = None,
) -> None:
    """Run the controller with its REST API and dashboard, and go on with unfinished searches."""
    from stapes import farm
    from stapes_core import logs
    from stapes_core.runner import watch
    from stapes_core.settings import Settings

    settings = Settings.load(common.home)
    logs.configure(json=settings.log_format == "json")
    if settings.broker_url or settings.uses_postgres:
        workers, boards = workers or 0, boards or 0

    def tell(line: str) -> None:
        log.info(line) if settings.log_format == "json" else stderr.print(line, soft_wrap=True)

    with suppress(KeyboardInterrupt), farm.host(settings, host, port, adopt_all=True) as hosted:
        url = hosted.settings.url
        tell(f"Serving at {url} from {settings.home}")
        tell(f"The dashboard is at {url}/")
        hosted.start_pool(workers, boards)
        if workers == 0:
            tell(f"Nothing trains here. Searches wait for `stapes worker --url {url}`.")
        if boards == 0:
            tell(f"No board runs here. Searches wait for `device-agent --emulate --url {url}`.")
        while True:
            watch(hosted.pool, 0.5)
