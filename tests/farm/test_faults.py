"""Real training on a real farm, whose every part is killed while it has work in hand."""

import secrets
from contextlib import closing, suppress

import psycopg
import pytest
import redis

import stapes as library
from farm.lab import ONLY_CELERY_WAKES, PROGRAMS, stapes, wait_for
from servers import Postgres, free_port
from stapes_core.broker import QUEUE
from stapes_core.client import Client, UnreachableError
from stapes_core.errors import ConflictError, FailureKind
from stapes_core.farm import Claim
from stapes_core.jobs import Failure
from stapes_core.views import NewSearch
from stapes_services.leases import MOST_EXCUSED_ATTEMPTS

SEARCH = {
    "population": 8,
    "generations": 3,
    "epochs": 1,
    "final_epochs": 2,
    "finalists": 2,
    "seed": 3,
}
SHORT_LEASE = {"stapes_services.leases.LEASE": "timedelta(seconds=4)"}
WORKER_TUNING = ONLY_CELERY_WAKES | {"stapes_core.runner.RENEW_EVERY_S": 0.5}


class Farm:
    """No two of its processes share a home, and only the controller knows the database."""

    def __init__(self, lab, database_url, broker):
        self.lab, self.database_url, self.broker = lab, database_url, broker
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.tokens = {role: secrets.token_hex() for role in ("user", "worker", "agent")}
        self.client = Client(self.url, self.tokens["user"])

    def start_controller(self):
        process = self.lab.start(
            "controller",
            stapes("serve", "--port", self.port, **SHORT_LEASE),
            STAPES_DATABASE_URL=self.database_url,
            STAPES_BROKER_URL=self.broker.url,
            STAPES_TOKEN=self.tokens["user"],
            STAPES_WORKER_TOKEN=self.tokens["worker"],
            STAPES_AGENT_TOKEN=self.tokens["agent"],
        )
        self.ask(lambda: self.client.check() or True)
        return process

    def start_worker(self, name):
        options = ["--slots", 1, "--name", name, "--handler", "farm.handlers:real"]
        return self.lab.start(
            name,
            stapes("worker", "--url", self.url, *options, **WORKER_TUNING),
            STAPES_BROKER_URL=self.broker.url,
            STAPES_TOKEN=self.tokens["worker"],
        )

    def start_agent(self, name):
        command = [PROGRAMS / "device-agent", "--emulate", 1, "--url", self.url]
        return self.lab.start(name, command, STAPES_TOKEN=self.tokens["agent"])

    def ask(self, question):
        def answer():
            with suppress(UnreachableError):
                return question()

        return wait_for(answer)

    def jobs(self, condition, *values):
        """Their ids, straight from the database."""
        with psycopg.connect(self.database_url) as connection:
            return {
                id_
                for (id_,) in connection.execute(f"SELECT id FROM jobs WHERE {condition}", values)
            }

    def held_up_job(self, worker):
        wait_for(lambda: self.lab.is_held_up(worker))
        return max(self.jobs("state = 'leased' AND role = 'worker' AND holder LIKE 'w%%'"))

    def wait_until(self, job_id, condition):
        wait_for(lambda: self.jobs(f"id = %s AND {condition}", job_id))


@pytest.fixture
def postgres(tmp_path):
    with Postgres(tmp_path / "postgres") as server:
        yield server


@pytest.fixture
def farm(lab, postgres, broker):
    farm = Farm(lab, postgres.new_database(), broker)
    with closing(farm.client):
        yield farm


def start_search(lab, recordings, name, *options, **variables):
    config = lab.folder / "search.toml"
    config.write_text("".join(f"{key} = {value}\n" for key, value in SEARCH.items()))
    command = stapes("search", recordings, "--config", config, *options)
    return lab.start(name, command, **variables)


def test_a_search_that_survives_every_fault_ends_as_an_undisturbed_one(
    lab, farm, postgres, broker, few_recordings
):
    undisturbed = start_search(lab, few_recordings, "embedded", "--workers", 1)
    controller = farm.start_controller()
    wait_for(lambda: "Searches wait for `stapes worker" in lab.output("controller"))
    user = start_search(
        lab, few_recordings, "user", "--url", farm.url, STAPES_TOKEN=farm.tokens["user"]
    )
    search_id = farm.ask(farm.client.searches)[0].id
    lab.kill(user)

    # A holder that goes silent, and a worker that dies in a job.
    worker, agent = farm.start_worker("w1"), farm.start_agent("a1")
    killed_job = farm.held_up_job(worker)
    stale = Client(farm.url, farm.tokens["worker"])
    stale_lease = farm.ask(lambda: stale.claim(Claim(name="stale", role="worker", wait_s=1)))
    lab.kill(worker)
    worker = farm.start_worker("w2")
    for job_id in (stale_lease.job_id, killed_job):
        farm.wait_until(job_id, "excused_attempts > 0")

    def report_late():
        with pytest.raises(ConflictError):
            stale.complete(stale_lease, Failure(type=FailureKind.DIVERGED, message="stale"))

    report_late()

    # An agent dies in a job: its frozen job process keeps it from ending the first one.
    wait_for(agent.children)[0].suspend()
    lab.permit(3)
    (killed_job,) = wait_for(lambda: farm.jobs("state = 'leased' AND role = 'device'"))
    lab.kill(agent)
    farm.start_agent("a2")
    farm.wait_until(killed_job, "state = 'done' AND excused_attempts > 0")

    # The controller, and then Postgres, are away just when a trained model should be handed in.
    def finish_a_job_during(outage, recover):
        job_id = farm.held_up_job(worker)
        complaints = lab.output("w2").count("Trying again")
        outage()
        lab.permit(1)
        wait_for(lambda: lab.output("w2").count("Trying again") > complaints)
        recover()
        while farm.held_up_job(worker) == job_id:  # a slow machine outlasted the short lease
            lab.permit(1)
        farm.wait_until(job_id, "state = 'done'")

    finish_a_job_during(lambda: lab.kill(controller), farm.start_controller)
    finish_a_job_during(postgres.kill, postgres.start)

    # Redis dies with messages in it. Then one message comes three times.
    while farm.held_up_job(worker) and not farm.jobs("state = 'queued' AND role = 'worker'"):
        lab.permit(1)
    queue = redis.Redis.from_url(broker.url)
    message = wait_for(lambda: queue.lindex(QUEUE, 0))

    def controller_misses_a_server():
        said = lab.output("controller")
        return said.rfind("Can't wake workers") > said.rfind("Waking workers again")

    wait_for(lambda: not controller_misses_a_server())
    broker.kill()
    wait_for(controller_misses_a_server)
    broker.start()
    assert message not in wait_for(lambda: queue.lrange(QUEUE, 0, -1))
    queue.rpush(QUEUE, message, message, message)
    assert farm.client.search(search_id).progress.phase == "evolving"

    lab.permit_all()
    result = farm.ask(lambda: (view := farm.client.search(search_id)).ended and view)
    wait_for(lambda: message not in queue.lrange(QUEUE, 0, -1))
    report_late()
    stale.close()

    assert undisturbed.wait(600) == 0
    home = lab.folder / "embedded"
    expected = library.show(library.list_searches(home=home)[0].id, home=home)
    assert (result.state, result.counts.failed) == ("done", 0)
    assert result.counts.measured > SEARCH["population"]
    for key in ("counts", "fitness", "front", "picks"):
        assert getattr(result, key) == getattr(expected, key)
    candidates = library.candidates(expected.id, home=home)
    assert farm.client.candidates(search_id) == candidates

    # The same first generation again, in which one candidate kills every worker that takes it.
    first = [c for c in candidates if c.generation == candidates[0].generation]
    poison = [c for c in first if c.state == "measured"][-1]
    (lab.control / "poison").write_text(str((SEARCH["seed"], poison.id)))
    again = NewSearch(dataset=result.dataset.id, **SEARCH | {"generations": 1})
    search_id, deaths = farm.client.start_search(again).id, 0
    while not (result := farm.client.search(search_id)).ended:
        wait_for(lambda w=worker: w.poll() is not None or farm.client.search(search_id).ended)
        if worker.poll() is not None:
            deaths += 1
            worker = farm.start_worker("w3")
    assert (result.state, result.counts.failed, deaths) == ("done", 1, MOST_EXCUSED_ATTEMPTS)
    for was, now in zip(first, farm.client.candidates(search_id), strict=False):
        if was == poison:
            assert (now.failure.type, now.val_accuracy) == (FailureKind.WORKER_LOST, None)
        else:
            assert (now.state, now.model, now.cycles) == (was.state, was.model, was.cycles)
