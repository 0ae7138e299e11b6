"""Real Postgres and Redis servers on free loopback ports, which can be killed and started again."""

import itertools
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg
import redis

import needs

START_DEADLINE_S = 120


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class _Server:
    """`start` does nothing to one that runs. As a context manager it starts and stops."""

    _stop_signal = signal.SIGINT

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.process = None
        self._options = {}

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        if self.process:
            return self
        log = self.folder / f"{type(self).__name__.lower()}.log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                self._command(), stdout=output, stderr=output, **self._options
            )
        deadline = time.monotonic() + START_DEADLINE_S
        while not self._answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"The server did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.05)
        return self

    def kill(self):
        """With SIGKILL, and its children too, as when its machine loses power."""
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGSTOP)  # so that it forks no more
            children = psutil.Process(self.process.pid).children(recursive=True)
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
            for child in children:  # Postgres won't start while one still has its shared memory
                with suppress(psutil.NoSuchProcess):
                    while child.status() != psutil.STATUS_ZOMBIE:
                        time.sleep(0.01)
            self.process.kill()
            self.process.wait()
        self.process = None

    def stop(self):
        if self.process:
            self.process.send_signal(self._stop_signal)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(30)
        self.kill()


class Postgres(_Server):
    """`stop` removes its data. Without `fsync`, commits survive `kill` but not a power cut."""

    _stop_signal = signal.SIGQUIT  # writes nothing out first

    def __init__(self, folder, fsync=False):
        super().__init__(folder)
        versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self._programs = Path(needs.program("initdb", versions)).resolve().parent
        self._fsync = fsync
        self._numbers = itertools.count(1)
        self._private = None
        self.password = secrets.token_hex(8)
        self.url = self._url("postgres")
        if os.geteuid() == 0:  # which Postgres refuses
            self._options = {"user": "nobody", "group": 65534, "extra_groups": [], "cwd": "/"}

    def new_database(self):
        name = f"stapes_{next(self._numbers)}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def new_schema(self):
        """Serves as an empty database, and is much quicker to make and to remove."""
        name = f"stapes_{next(self._numbers)}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{self.url}?options=-csearch_path%3D{name}"

    def stop(self):
        super().stop()
        if self._private:
            shutil.rmtree(self._private)
            self._private = None

    def _url(self, database):
        return f"postgresql://stapes:{self.password}@127.0.0.1:{self.port}/{database}"

    def _command(self):
        if not self._private:
            self._initialize()
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": self._fsync,
            "dynamic_shared_memory_type": "mmap",  # so that a kill leaves nothing in /dev/shm
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        return [self._programs / "postgres", "-D", self._private / "data", *options]

    def _initialize(self):
        # Not in `folder`, which another user can't reach if it is one of pytest's.
        self._private = Path(tempfile.mkdtemp(prefix="stapes-postgres-"))
        (self._private / "password").write_text(self.password)
        for path in (self._private, self._private / "password") if self._options else ():
            shutil.chown(path, self._options["user"])
        options = ["--username=stapes", f"--pwfile={self._private / 'password'}", "--auth=md5"]
        options += ["--encoding=UTF8", "--locale=C", "--no-sync"]
        command = [self._programs / "initdb", *options, self._private / "data"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self._options)

    def _answers(self):
        return psycopg.pq.PGconn.ping(self.url.encode()) == psycopg.pq.Ping.OK


class Redis(_Server):
    """Saves nothing, so it comes back empty."""

    def __init__(self, folder):
        super().__init__(folder)
        self._program = needs.program("redis-server")
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def _command(self):
        address = ["--bind", "127.0.0.1", "--port", str(self.port)]
        return [self._program, *address, "--save", "", "--dir", self.folder]

    def _answers(self):
        with suppress(redis.RedisError), redis.Redis.from_url(self.url) as client:
            return client.ping()
        return False
