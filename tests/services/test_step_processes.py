import psutil
import pytest

from services import pretend
from stapes_services.step_processes import StepProcesses


@pytest.fixture
def new_database(postgres):
    return postgres.new_schema


def test_a_step_in_another_process_is_the_same_and_outlives_its_death(open_controller):
    def breeders():
        return [p for p in psutil.Process().children() if "spawn_main" in " ".join(p.cmdline())]

    def first_generation(controller):
        search_id = pretend.start(controller)
        for role in ("worker", "device"):
            while lease := pretend.claim(controller, role):
                pretend.complete(controller, lease)
        return search_id

    here, apart = open_controller("here"), open_controller("apart")
    expected_id, search_id = first_generation(here), first_generation(apart)
    here.tick()
    processes = StepProcesses(apart.database, apart.blobs)
    try:
        assert processes.advance(search_id)
        assert pretend.candidates(apart, search_id) == pretend.candidates(here, expected_id)
        (breeder,) = breeders()
        breeder.kill()
        assert not processes.advance(search_id), "its new jobs are still open"
    finally:
        processes.close()
    assert not breeders()
