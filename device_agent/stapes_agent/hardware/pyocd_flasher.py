"""Flashes through pyOCD, in a process of its own, since a hung USB call can't be cancelled.

The process lasts from image to image, so that only the first waits for pyOCD to load.
"""

import json
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from typing import Any

from stapes_agent.faults import BoardError
from stapes_agent.hardware import flasher
from stapes_agent.hardware.flasher import LockedError, Pages


class PyocdFlasher:
    def __init__(self, probe_serial: str) -> None:
        self._probe_serial = probe_serial
        self._child: subprocess.Popen[str] | None = None

    def connect(self, careful: bool = False) -> int:
        return int(self._call("connect", careful))

    def stale(self, pages: Pages) -> list[int]:
        return list(self._call("stale", _as_json(pages)))

    def program(self, pages: Pages) -> None:
        self._call("program", _as_json(pages))

    def start(self, page: int) -> None:
        self._call("start", page)

    def recover(self) -> None:
        self._call("recover")

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.kill()
            with suppress(BrokenPipeError), child:  # closes its pipes and waits
                self._folder.cleanup()

    def _call(self, method: str, *arguments: object) -> Any:
        child = self._child = self._child or self._spawn()
        assert child.stdin and child.stdout
        deadline = threading.Timer(flasher.DEADLINE_S, child.kill)
        deadline.daemon = True
        deadline.start()
        try:
            with suppress(BrokenPipeError):
                print(json.dumps([method, *arguments]), file=child.stdin, flush=True)
            line = child.stdout.readline()
        finally:
            deadline.cancel()
        reply = json.loads(line) if line.endswith("\n") else {}
        if "result" in reply:
            return reply["result"]
        self.close()
        if reply.get("locked"):
            raise LockedError
        raise BoardError(
            reply.get("error")
            or f"pyOCD crashed, or took over {flasher.DEADLINE_S:g} s, at the step `{method}`"
        )

    def _spawn(self) -> "subprocess.Popen[str]":
        # pyOCD runs any `pyocd_user.py` in its folder, and pylink leaves files in TMPDIR.
        self._folder = tempfile.TemporaryDirectory(prefix="stapes-", ignore_cleanup_errors=True)
        module = f"{__package__}.pyocd_process"
        return subprocess.Popen(
            [sys.executable, "-P", "-m", module, self._probe_serial, self._folder.name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,  # Ctrl-C is for the parent to handle
        )


def _as_json(pages: Pages) -> list[tuple[int, str]]:
    return [(page, content.hex()) for page, content in pages.items()]
