from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import httpx
import pytest

from farm.lab import wait_for
from services import pretend
from stapes_core.settings import Settings
from stapes_services.server import serving


@pytest.fixture
def http(controller, tmp_path):
    with (
        serving(controller, Settings.load(tmp_path / "home")) as url,
        httpx.Client(base_url=url, trust_env=False, timeout=60) as client,
    ):
        yield client


def claim(http, name, **options):
    return http.post("/jobs/claim", json={"name": name, "role": "worker"} | options).json()


def test_waiting_claims_get_the_jobs_without_all_asking_at_each_change(
    controller, http, monkeypatch
):
    asked, ask = [], controller.claim
    monkeypatch.setattr(controller, "claim", lambda claim: asked.append(claim) or ask(claim))
    with ThreadPoolExecutor(20) as pool:
        waiting = [pool.submit(claim, http, str(number), wait_s=30) for number in range(20)]
        wait_for(lambda: len(controller.members.present()) == 20)
        pretend.start(controller, population=3)
        wait_for(lambda: sum(future.done() for future in waiting) >= 3)
        controller.stopping = True
    assert len({lease["job_id"] for future in waiting if (lease := future.result())}) == 3
    assert len(asked) <= 3 + 3, "one for each job, and one in vain for each change"


def test_members_are_listed_and_held_by_any_name(controller, http):
    pretend.start(controller)
    name = "lab 2/dev/ttyACM0?ü"
    assert claim(http, name) and claim(http, "other")
    assert [m["name"] for m in http.get("/workers", params={"offset": 1}).json()] == ["other"]
    assert http.get("/devices").json() == []
    for action, state in (("drain", "draining"), ("set-aside", "set_aside"), ("restore", "idle")):
        assert http.post(f"/members/{quote(name, safe='')}/{action}").json()["state"] == state
        assert bool(claim(http, name, wait_s=0.01)) == (action == "restore")
        assert http.post(f"/members/nobody/{action}").status_code == 404
    assert http.get("/farm").json()["queues"]["worker"] == {"queued": 4, "leased": 2}
    assert 'stapes_members{role="worker",state="busy"} 2.0' in http.get("/metrics").text
