"""Real runners and job processes against a real controller."""

import time
from pathlib import Path

import pytest

from services import pretend
from stapes import farm
from stapes_core import runner
from stapes_core.errors import StapesError
from stapes_core.runner import Runner, running, watch
from stapes_core.settings import Settings
from stapes_services.store.tables import JobRow


def hanging(home):
    return lambda job: time.sleep(600)


@pytest.fixture
def served(controller, tmp_path, monkeypatch):
    """A search's id, and settings that reach its controller."""
    monkeypatch.setenv("PYTHONPATH", f"{Path(__file__).parent}:{Path(__file__).parents[1]}")
    search_id = pretend.start(controller)
    controller.stop()
    with farm.host(Settings.load(tmp_path / "home"), adopt_all=True) as hosted:
        yield search_id, Settings.load(tmp_path / "worker", hosted.settings.url)


@pytest.mark.parametrize(
    ("handler", "home_is_a_file", "told"),
    [("test_runner:hanging", True, "Not a directory"), ("not_installed:x", False, "not_installed")],
)
def test_a_broken_machine_stops_and_costs_no_job_an_attempt(
    controller, served, handler, home_is_a_file, told
):
    search_id, settings = served
    if home_is_a_file:
        settings.home.touch()
    runners = [Runner(settings, "worker", handler, number) for number in range(3)]
    with pytest.raises(StapesError, match=told), running(runners):
        for _ in range(600):
            watch(runners, 0.1)
    with controller.read(search_id) as search:
        assert {(job.state, job.lost_attempts) for job in search.jobs()} == {("queued", 0)}


def test_a_job_that_hangs_is_given_up(controller, served, monkeypatch):
    monkeypatch.setattr(runner, "STALLED_AFTER_S", 0.3)
    search_id, settings = served
    with running(runners := [Runner(settings, "worker", "test_runner:hanging", 1)]):
        for _ in range(600):
            watch(runners, 0.1)
            with controller.read(search_id) as search:
                if failed := search.jobs(JobRow.state == "failed"):
                    break
    assert "did nothing" in failed[0].outcome["message"]
