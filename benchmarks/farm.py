"""How busy one controller keeps a farm, and how fast it answers with many candidates stored.

python benchmarks/farm.py                                    # 6 minutes
python benchmarks/farm.py --population 100 --generations 15  # the default search
python benchmarks/farm.py --generations 0                    # only the reads, on an idle farm

It starts Postgres, Redis, `stapes serve`, `stapes worker` and agents on this machine. All is real
but the jobs, which sleep. It needs the `test` extra and about 6 GB of memory.
"""

import argparse
import json
import os
import secrets
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path
from random import Random

import httpx
import numpy as np
import psutil
from farm_sleepers import made_up_accuracy, made_up_figures, made_up_training
from sqlalchemy import text

from stapes_core.config import SearchConfig
from stapes_core.dataset import Dataset, Part
from stapes_core.settings import Settings
from stapes_services.controller import Controller
from stapes_services.search.proposals import space_of
from stapes_services.search.records import Records
from stapes_services.search.summary import close_step
from stapes_services.store.tables import SearchRow

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import Postgres, Redis, free_port

MEMBERS_PER_MACHINE = 8
DEFAULT_SEARCH_CANDIDATES = 1500
OPEN_GENERATION = 1000
READ_EVERY_S = 0.25
IDLE_READS = 60
STORED_COLUMNS = (
    "search_id, id, generation, finalist, state, fingerprint, val_accuracy, flash_bytes, "
    "energy_mj, latency_ms, parents, build, genome, training, measurement"
)


def add_dataset(controller: Controller) -> Dataset:
    """With validation clips enough for a search to train its whole population."""
    train, validation, test = (
        Part(audio=(file := controller.blobs.add(name)), index=file, clips=2000, groups=10)
        for name in (b"train", b"validation", b"test")
    )
    dataset = Dataset(
        name="nothing",
        labels=list("0123456789"),
        window_ms=1000,
        recorded_rate_hz=16_000,
        grouped_by="speaker",
        train=train,
        validation=validation,
        test=test,
    )
    controller.add_dataset(dataset)
    return dataset


def store_search(controller: Controller, dataset: Dataset, candidates: int, seed: int) -> str:
    """A search that was cancelled with its last generation measured, but not yet closed."""
    search_id, rng, space = secrets.token_hex(4), Random(seed), space_of(SearchConfig(), dataset)
    genomes = [space.sample(rng).model_dump_json() for _ in range(5)]
    training = made_up_training(rng, "0" * 64, "0" * 64).model_dump_json()

    def row(number: int) -> tuple[object, ...]:
        size, generation = rng.random(), 1 + (number - 1) // OPEN_GENERATION
        accuracy, figures = made_up_accuracy(rng, size), made_up_figures(rng, size)
        ranked = accuracy, figures["flash_bytes"], figures["energy_mj"], figures["latency_ms"]
        documents = "[]", "{}", rng.choice(genomes), training, json.dumps(figures)
        return search_id, number, generation, False, "measured", number, *ranked, *documents

    fitness = {"alpha": 0.6, "beta": 0.2, "gamma": 0.2, "r_min_bytes": 8000, "e_min_mj": 0.03}
    with controller.database.writing() as session:
        config = SearchConfig().model_dump(mode="json")
        fields = {"state": "cancelled", "config": config, "fitness": fitness}
        session.add(SearchRow(id=search_id, dataset_id=dataset.digest(), **fields))
        search = Records(session, search_id)
        for first in range(1, candidates + 1, OPEN_GENERATION):
            close_step(search)
            numbers = range(first, min(first + OPEN_GENERATION, candidates + 1))
            cursor = session.connection().connection.cursor()
            with cursor.copy(f"COPY candidates ({STORED_COLUMNS}) FROM STDIN") as copy:
                for number in numbers:
                    copy.write_row(row(number))
    return search_id


def fill(settings: Settings, candidates: int) -> tuple[str, dict[str, list[str]]]:
    """The data set's id, and the ids of the stored searches by how they are stored."""
    controller, each = Controller(settings), DEFAULT_SEARCH_CANDIDATES
    dataset, count = add_dataset(controller), -(-candidates // each)
    stored = {
        f"one search of {candidates:,}": [store_search(controller, dataset, candidates, 0)],
        f"{count} searches of {each:,}": [
            store_search(controller, dataset, each, seed) for seed in range(count)
        ],
    }
    with controller.database.writing() as session:
        session.execute(text("ANALYZE"))  # as autovacuum would have, over the days that this takes
    controller.stop()
    return dataset.digest(), stored


class Processes(ExitStack):
    def __init__(self, folder: Path, variables: dict[str, str]) -> None:
        super().__init__()
        self.folder, self.variables, self.started = folder, variables, {}

    def start(self, name: str, *arguments: object, **variables: str) -> psutil.Popen:
        environment = os.environ | self.variables | variables
        environment["STAPES_HOME"] = str(self.folder / name)
        log = self.enter_context((self.folder / f"{name}.log").open("w"))
        command = [sys.executable, *map(str, arguments)]
        process = self.started[name] = psutil.Popen(
            command, env=environment, stdout=log, stderr=log
        )
        self.callback(process.wait)
        self.callback(process.kill)  # its job processes follow
        return process

    def wait_for(self, condition: Callable[[], object]) -> None:
        while not condition():
            for name, process in self.started.items():
                if process.poll() is not None:
                    sys.exit(f"{name} ended:\n{(self.folder / f'{name}.log').read_text()[-3000:]}")
            time.sleep(READ_EVERY_S)


class Reader:
    """Times `GET /searches/{id}`, for each group of searches in turn."""

    def __init__(self, http: httpx.Client, groups: dict[str, list[str]]) -> None:
        self.http, self.groups, self.turn = http, list(groups.items()), 0
        self.times_ms, self.views = defaultdict(list), {}

    def read(self) -> None:
        rounds, place = divmod(self.turn, len(self.groups))
        name, ids = self.groups[place]
        search_id, started = ids[rounds % len(ids)], time.perf_counter()
        response = self.http.get(f"/searches/{search_id}").raise_for_status()
        self.times_ms[name].append(1000 * (time.perf_counter() - started))
        self.views[search_id] = response.json()
        self.turn += 1

    def report(self, title: str) -> None:
        print(f"GET /searches/{{id}}, {title}:")
        for name, ids in self.groups:
            median, p95 = np.percentile(self.times_ms[name], (50, 95))
            front = len(self.views[ids[0]]["front"])
            print(
                f"  {name}: median {median:.0f} ms, p95 {p95:.0f} ms "
                f"({len(self.times_ms[name])} reads, {front} on the front)"
            )


def start_members(processes: Processes, workers: int, boards: int) -> None:
    for first in range(0, workers, MEMBERS_PER_MACHINE):
        slots = min(MEMBERS_PER_MACHINE, workers - first)
        options = "--slots", slots, "--handler", "farm_sleepers:Sleeper"
        processes.start(f"workers-{first}", "-m", "stapes", "worker", *options)
    for first in range(0, boards, MEMBERS_PER_MACHINE):
        count = min(MEMBERS_PER_MACHINE, boards - first)
        processes.start(f"boards-{first}", "-m", "farm_sleepers", count)


def evolved_at_s(http: httpx.Client, search_id: str) -> float:
    page = http.get(f"/searches/{search_id}/events")
    while not (found := [event for event in page.json() if event["kind"] == "finalists"]):
        page = http.get(page.links["next"]["url"])
    return datetime.fromisoformat(found[0]["at"]).timestamp()


def cpu_s(root: psutil.Process) -> float:
    total = sum(root.cpu_times()[:4])
    for child in root.children():
        with suppress(psutil.NoSuchProcess):
            total += sum(child.cpu_times()[:2])
    return total


def report_busy(diaries: Path, members: dict[str, int], title: str, start_s: float, end_s: float):
    slept_s = dict.fromkeys(members, 0.0)
    for line in "".join(path.read_text() for path in diaries.iterdir()).splitlines():
        role, began_s, ended_s = line.split()
        slept_s[role] += max(min(float(ended_s), end_s) - max(float(began_s), start_s), 0)
    workers, boards = (slept_s[role] / count / (end_s - start_s) for role, count in members.items())
    print(f"Busy {title} ({end_s - start_s:.0f} s): workers {workers:.1%}, boards {boards:.1%}")


def run_searches(options, processes, http, dataset_id, stored, servers) -> None:
    members, diaries = (
        {"worker": options.workers, "device": options.boards},
        processes.folder / "diaries",
    )
    start_members(processes, options.workers, options.boards)
    processes.wait_for(lambda: len(list(diaries.iterdir())) >= sum(members.values()))
    processes.wait_for(lambda: len(http.get("/farm").json()["members"]) == sum(members.values()))

    start_s, cpu_before_s = time.time(), {name: cpu_s(root) for name, root in servers.items()}
    request = {"dataset": dataset_id, "population": options.population, "finalists": 1}
    request["generations"] = options.generations
    ids = [
        http.post("/searches", json=request | {"seed": seed}).raise_for_status().json()["id"]
        for seed in range(options.searches)
    ]
    reader = Reader(http, stored | {"the running searches": ids})

    def have_evolved() -> bool:
        reader.read()
        views = [reader.views.get(search_id) for search_id in ids]
        if errors := [view["error"] for view in views if view and view["error"]]:
            sys.exit(errors[0])
        return all(view and view["progress"]["phase"] != "evolving" for view in views)

    processes.wait_for(have_evolved)
    spent_s = {name: cpu_s(root) - cpu_before_s[name] for name, root in servers.items()}
    ends_s = [evolved_at_s(http, search_id) for search_id in ids]
    counts = [reader.views[search_id]["counts"] for search_id in ids]
    measured, failed = (sum(count[name] for count in counts) for name in ("measured", "failed"))
    print(f"{measured:,} candidates were measured, and {failed} failed")
    report_busy(diaries, members, "from the first request to the last result", start_s, max(ends_s))
    report_busy(diaries, members, "until one search had evolved", start_s, min(ends_s))
    each = (f"{name} {1000 * seconds / measured:.0f} ms" for name, seconds in spent_s.items())
    print(f"CPU time for each candidate, these reads included: {', '.join(each)}")
    reader.report("while they ran")


def main(options: argparse.Namespace, folder: Path) -> None:
    url, token = f"http://127.0.0.1:{free_port()}", secrets.token_hex()
    (folder / "diaries").mkdir()
    with Postgres(folder, fsync=True) as postgres, Redis(folder) as redis:
        settings = Settings(home=folder / "controller", database_url=postgres.url)
        dataset_id, stored = fill(settings, options.stored)
        variables = {
            "PYTHONPATH": str(Path(__file__).parent),
            "STAPES_URL": url,
            "STAPES_TOKEN": token,
            "STAPES_BROKER_URL": redis.url,
            "STAPES_GPU": "0",
            "SLEEP_DIARIES": str(folder / "diaries"),
            "SLEEP_WORKER_S": str(options.train_s),
            "SLEEP_DEVICE_S": str(options.measure_s),
        }
        headers = {"Authorization": f"Bearer {token}"}
        with (
            Processes(folder, variables) as processes,
            httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as http,
        ):
            serve = "-m", "stapes", "serve", "--port", httpx.URL(url).port
            controller = processes.start("controller", *serve, STAPES_DATABASE_URL=postgres.url)
            processes.wait_for(lambda: url in (folder / "controller.log").read_text())
            reader, before_s = Reader(http, stored), cpu_s(controller)
            for _ in range(IDLE_READS * len(stored)):
                reader.read()
            each_ms = 1000 * (cpu_s(controller) - before_s) / reader.turn
            reader.report(f"on an idle farm ({each_ms:.0f} ms of the controller's CPU for each)")
            servers = {"controller": controller, "Postgres": psutil.Process(postgres.process.pid)}
            if options.generations:
                run_searches(options, processes, http, dataset_id, stored, servers)
    print(f"{os.cpu_count()} cores, with a load of {os.getloadavg()[0]:.1f} in the last minute")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    counts = {"workers": 64, "boards": 32, "searches": 2, "population": 200, "generations": 8}
    for name, default in (counts | {"stored": 100_000, "train-s": 6.0, "measure-s": 3.0}).items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args(), Path(scratch))
