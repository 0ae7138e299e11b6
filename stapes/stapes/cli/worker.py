"""`stapes worker`."""

import logging
import re
from contextlib import suppress
from typing import Annotated

import typer

from stapes.cli.app import Common, command

log = logging.getLogger(__name__)


@command()
def worker(
    common: Common,
    slots: Annotated[
        int | None,
        typer.Option(min=1, max=1024, help="Candidates to train at once. Default: one a core."),
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="For the controller's lists. Default: host and process.")
    ] = None,
    handler: Annotated[
        str | None, typer.Option(hidden=True, help="MODULE:NAME to do the jobs, for benchmarks.")
    ] = None,
) -> None:
    """Train a controller's candidates on this machine, woken through Celery."""
    from stapes_core import logs
    from stapes_core.runner import watch
    from stapes_core.settings import DEFAULT_URL, Settings
    from stapes_workers.runners import HANDLER, plan_slots, working

    if name is not None and not re.fullmatch(r"[\w.@-]{1,100}", name):
        raise typer.BadParameter("takes up to 100 letters, digits and ._@-", param_hint="--name")
    settings = Settings.load(common.home, common.url or Settings.load().url or DEFAULT_URL)
    logs.configure(json=settings.log_format == "json")
    plan = plan_slots(settings, slots)
    with suppress(KeyboardInterrupt), working(settings, plan, handler or HANDLER, name) as runners:
        gpus = len(set(filter(None, plan)))
        log.info(
            "Training for %s in %d slot(s) on %s, %s.",
            settings.url,
            len(plan),
            f"{gpus} GPU(s)" if gpus else "the CPU",
            "woken through Celery"
            if settings.broker_url
            else "pulling jobs over HTTP, since STAPES_BROKER_URL is not set",
        )
        while True:
            watch(runners, 0.5)
