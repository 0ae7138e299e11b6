"""`stapes serve`."""

from contextlib import suppress
from typing import Annotated

import typer

from stapes.cli.app import Common, command, stderr


@command()
def serve(
    common: Common,
    host: Annotated[str, typer.Option(help="Any but loopback needs STAPES_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0: any free one.")] = 8000,
    workers: Annotated[
        int | None, typer.Option(min=0, help="Training processes here. Default: one a core.")
    ] = None,
    boards: Annotated[
        int | None, typer.Option(min=0, help="Emulated boards here. Default: enough for them.")
    ] = None,
) -> None:
    """Run the controller and its REST API, and go on with every unfinished search."""
    from stapes import farm
    from stapes_core.runner import watch
    from stapes_core.settings import Settings

    settings = Settings.load(common.home)
    with suppress(KeyboardInterrupt), farm.host(settings, host, port, adopt_all=True) as hosted:
        hosted.start_pool(workers, boards)
        stderr.print(f"Serving at {hosted.settings.url} from {settings.home}", soft_wrap=True)
        while True:
            watch(hosted.pool, 0.5)
