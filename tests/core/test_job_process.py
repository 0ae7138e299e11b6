import os
import time
from pathlib import Path

import pytest

from stapes_core.blobs import BlobStore
from stapes_core.errors import FailureKind, JobError, StapesError
from stapes_core.job_process import JobProcess, MachineError
from stapes_core.jobs import MeasureJob, Probe, Scored, Tally
from stapes_core.space import SearchSpace


def misbehaving(home):
    def do(job):
        print("chatter on stdout")
        match job.model[0]:
            case "a":
                return Scored(tallies=[Tally(group=home.name, label=0, correct=1, clips=2)])
            case "b":
                raise JobError(FailureKind.DIVERGED, "not finite")
            case "c":
                raise ZeroDivisionError("a bug")
            case "d":
                os.abort()
            case "f":
                raise OSError(28, "No space left on device")
        return time.sleep(60)

    return do


def job(letter):
    front_end = SearchSpace(1000, 8000, 2).smallest().front_end
    return MeasureJob(
        front_end=front_end, model=letter * 64, build={}, probe=Probe(clips="0" * 64, logits=[])
    )


@pytest.fixture
def process(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    process = JobProcess("test_job_process:misbehaving", tmp_path / "my home")
    yield process
    process.stop()
    assert not process.alive


def test_results_and_typed_failures_come_back_and_the_process_goes_on(process):
    process.submit(job("b"))
    assert process.outcome(60).type == FailureKind.DIVERGED
    process.submit(job("a"))
    assert process.outcome(60).tallies[0].group == "my home"
    process.submit(job("e"))
    assert process.outcome(0.1) is None


@pytest.mark.parametrize(
    ("letter", "told"), [("c", "ZeroDivisionError: a bug"), ("d", "status -6")]
)
def test_a_crash_is_a_lost_worker_with_its_cause(process, letter, told):
    process.submit(job(letter))
    failure = process.outcome(60)
    assert failure.type == FailureKind.WORKER_LOST
    assert told in failure.message


def test_a_blob_with_the_wrong_hash_leaves_nothing(tmp_path):
    with pytest.raises(StapesError, match="SHA-256"):
        BlobStore(tmp_path).add_chunks([b"abc"], expected="0" * 64)
    assert not list(tmp_path.iterdir())


def test_a_full_disk_is_the_machines_fault(process):
    process.submit(job("f"))
    with pytest.raises(MachineError, match="No space left"):
        process.outcome(60)


def test_old_half_written_files_are_swept_and_fresh_ones_kept(tmp_path):
    for name in ("old.partial", "fresh.partial"):
        (tmp_path / name).touch()
    os.utime(tmp_path / "old.partial", (0, 0))
    BlobStore(tmp_path).add(b"abc")
    assert [path.name for path in tmp_path.glob("*.partial")] == ["fresh.partial"]
