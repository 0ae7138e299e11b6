"""What the controller and its workers agree on about Celery.

There is one task, and it has no arguments: "a job may be waiting". Whoever gets it asks the
controller, so a message that is lost, repeated or forged can't change who runs what.
"""

from typing import Any

from stapes_core.errors import StapesError
from stapes_core.extras import require_extra

QUEUE = "stapes"
WAKE_TASK = "stapes.wake"
_SCHEMES = ("redis://", "rediss://")
_TIMEOUT_S = 5


def celery_app(broker_url: str) -> Any:
    require_extra("farm", "celery", "redis")
    from celery import Celery
    from kombu.utils.url import parse_url

    try:
        usable = (
            broker_url.startswith(_SCHEMES) and int(parse_url(broker_url)["virtual_host"] or 0) >= 0
        )
    except ValueError:
        usable = False
    if not usable:
        raise StapesError("STAPES_BROKER_URL must look like redis://:PASSWORD@HOST:6379/0.")
    app = Celery("stapes", set_as_current=False, fixups=[])
    app.conf.update(
        # Celery lets its own variables overrule `broker_url`, and those may be another program's.
        broker_read_url=broker_url,
        broker_write_url=broker_url,
        broker_transport_options={
            "socket_timeout": _TIMEOUT_S,
            "socket_connect_timeout": _TIMEOUT_S,
            "socket_keepalive": True,
            "health_check_interval": _TIMEOUT_S,
        },
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,
        accept_content=["json"],
        task_serializer="json",
        task_default_queue=QUEUE,
        task_ignore_result=True,
        task_publish_retry=False,
        worker_prefetch_multiplier=1,
        worker_enable_prefetch_count_reduction=False,
        worker_enable_remote_control=False,  # or any message could stop or redirect a worker
        worker_cancel_long_running_tasks_on_connection_loss=True,
    )
    return app
