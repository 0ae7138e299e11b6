"""Real processes, each with a home of its own and its output in a file."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

DEADLINE_S = 300
PROGRAMS = Path(sys.executable).parent


class Lab:
    def __init__(self, folder):
        self.folder = folder
        self.control = folder / "control"
        self.control.mkdir()
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        for process in self._started:
            self.kill(process)
        for log in sorted(self.folder.glob("*.log")) if failure else ():
            print(f"--- {log.name}\n{log.read_text()[-4000:]}")

    def start(self, name, command, **variables):
        environment = os.environ | {
            "PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(Path(__file__).parents[1]),
            "CONTROL": str(self.control),
            "STAPES_HOME": str(self.folder / name),
            "STAPES_GPU": "0",
        }
        with (self.folder / f"{name}.log").open("ab") as log:
            process = psutil.Popen(
                list(map(str, command)),
                env=environment | variables,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._started.append(process)
        return process

    def kill(self, process):
        """With its children, as when its machine loses power."""
        if process.poll() is None:
            for doomed in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    doomed.kill()
            process.wait()

    def output(self, name):
        return (self.folder / f"{name}.log").read_text()

    def permit(self, jobs):
        for _ in range(jobs):
            (self.control / f"permit-{time.monotonic_ns()}").touch()

    def permit_all(self):
        (self.control / "open").touch()

    def is_held_up(self, worker):
        """Whether one of its job processes has a job, and waits for a permit that isn't there."""
        waiting = [self.control / f"waiting-{child.pid}" for child in worker.children()]
        return not any(self.control.glob("permit-*")) and any(map(Path.exists, waiting))


def stapes(*arguments, **constants):
    """The command, after setting constants such as `stapes_core.runner.RETRY_AFTER_S`."""
    lines = ["from datetime import timedelta", "from stapes.cli import main"]
    for name, value in constants.items():
        lines += [f"import {name.rpartition('.')[0]}", name, f"{name} = {value}"]
    return [sys.executable, "-c", "\n".join([*lines, "main()"]), *arguments]


ONLY_CELERY_WAKES = {"stapes_workers.celery_worker.CHECK_IN_EVERY_S": 10**6}


def wait_for(condition, every_s=0.1):
    deadline = time.monotonic() + DEADLINE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(every_s)
    return result
