"""The Celery worker of a training machine.

Its pool has a thread for each slot, and the work is done in the slots' job processes, which start
afresh and live long. Celery's forking pool would hang TensorFlow, or import it for every task.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from stapes_core.broker import WAKE_TASK, celery_app

# An idle slot also asks unbidden. That keeps it listed, and at work while Redis is away.
CHECK_IN_EVERY_S = 10.0
_SHUTDOWN_WAIT_S = 3.0


class Bell:
    """Hands each wake-up to one idle slot."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._rung = self._taken = 0
        self._closed = False

    def ring(self) -> None:
        """Waits for that slot, so that a busy machine leaves further messages to idle ones."""
        with self._changed:
            self._rung += 1
            mine = self._rung
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._closed or self._taken >= mine)

    def wait(self) -> None:
        with self._changed:
            self._changed.wait_for(
                lambda: self._closed or self._taken < self._rung, CHECK_IN_EVERY_S
            )
            if self._taken < self._rung:
                self._taken += 1
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()


@contextmanager
def consuming(broker_url: str, bell: Bell, slots: int) -> Iterator[None]:
    """Celery runs in a thread: were it the main one, a dead broker could delay a stop."""
    app = celery_app(broker_url)
    from celery.worker import state

    def wake(*_: object, **__: object) -> None:
        bell.ring()

    app.set_default()  # where the pool's threads look for the task
    app.task(name=WAKE_TASK, shared=False)(wake)
    for name in set(app.tasks) - {WAKE_TASK}:  # Celery's own, which run other tasks
        del app.tasks[name]
    stopping = threading.Event()

    def consume() -> None:
        # A worker that has given up on a message or on its broker is replaced.
        while not stopping.is_set():
            app.WorkController(
                pool="threads",
                concurrency=slots,
                without_mingle=True,
                without_gossip=True,
                without_heartbeat=True,
            ).start()
            stopping.wait(1)

    state.should_stop = None
    thread = threading.Thread(target=consume, name="celery", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        state.should_stop = True
        bell.close()
        thread.join(_SHUTDOWN_WAIT_S)
