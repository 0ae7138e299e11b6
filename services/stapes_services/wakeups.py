"""Tells Celery's workers that jobs are waiting, for as long as they are."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from stapes_core.broker import QUEUE, WAKE_TASK, celery_app

LOOK_EVERY_S = 0.2
RETRY_AFTER_S = 1.0
MOST_MESSAGES = 100

log = logging.getLogger(__name__)


@contextmanager
def waking_workers(broker_url: str, waiting_jobs: Callable[[], int]) -> Iterator[None]:
    """Keeps one message in the queue for each waiting job, which also replaces lost messages.

    It has its own thread, so a broker that is slow or gone holds nothing else up.
    """
    app, stopping, failing = celery_app(broker_url), threading.Event(), False

    def publish() -> None:
        nonlocal failing
        with app.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
            while not stopping.is_set():
                if wanted := min(waiting_jobs(), MOST_MESSAGES):
                    present = connection.default_channel.queue_declare(QUEUE).message_count
                    for _ in range(wanted - present):
                        app.send_task(WAKE_TASK, connection=connection, ignore_result=True)
                if failing:
                    log.info("Waking workers again.")
                failing = False
                stopping.wait(LOOK_EVERY_S)

    def persist() -> None:
        nonlocal failing
        while not stopping.is_set():
            try:
                publish()
            except Exception as error:  # the broker's or the database's, and either may come back
                if not (failing or stopping.is_set()):
                    log.warning("Can't wake workers, so they find jobs more slowly: %s", error)
                failing = True
                stopping.wait(RETRY_AFTER_S)

    thread = threading.Thread(target=persist, name="wake-ups", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(RETRY_AFTER_S)
