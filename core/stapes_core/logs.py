"""Logs of the programs that run for days. Code logs through `logging`, with fields in `extra`."""

import logging
import sys

_OUR_PACKAGES = ("stapes", "stapes_core", "stapes_services", "stapes_workers", "stapes_agent")


def configure(json: bool) -> None:
    """To stderr, with time, level and fields: a JSON object a line, or else text for people."""
    from structlog import dev, processors, stdlib
    from structlog.typing import Processor

    rendering: list[Processor] = (
        [processors.format_exc_info, processors.JSONRenderer()]
        if json
        # The default traceback would show local variables, tokens among them.
        else [dev.ConsoleRenderer(colors=False, exception_formatter=dev.plain_traceback)]
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        stdlib.ProcessorFormatter(
            foreign_pre_chain=[
                processors.TimeStamper("iso"),
                stdlib.add_log_level,
                stdlib.add_logger_name,
                stdlib.ExtraAdder(),
            ],
            processors=[stdlib.ProcessorFormatter.remove_processors_meta, *rendering],
        )
    )
    logging.basicConfig(handlers=[handler], force=True)
    for name in _OUR_PACKAGES:
        logging.getLogger(name).setLevel(logging.INFO)
