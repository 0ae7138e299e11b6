"""What workers and boards tell the controller about themselves, and the leases that they get."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from stapes_core.build import Engine
from stapes_core.jobs import Job, Outcome, Role
from stapes_core.message import Digest, Message

Name = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00]*$")]
HoldState = Literal["draining", "set_aside"]
MemberState = Literal["busy", "idle", HoldState]


class Bench(Message):
    """What a device measures with."""

    board: Name = Field(description="The kind of board and meter, whose figures are comparable")
    real: bool = False
    library_sha256: Digest | None = Field(None, description="For the `tflm` engine")


class FlashWear(Message):
    most_erases: int = Field(ge=0, description="Of the page that was erased most often")
    budget_erases: int = Field(gt=0, description="For each page")
    used_share: float = Field(ge=0, description="Of the budget of all pages together")


class Health(Message):
    trouble: str | None = Field(None, max_length=2000, description="Why it can take no job now")
    wear: FlashWear | None = None


class Claim(Message):
    name: Name
    role: Role
    benches: dict[Engine, Bench] = Field({}, description="For each engine that a device has")
    health: Health = Health()
    local: bool = Field(False, description="Dies with the controller, so its lease dies too")
    wait_s: float = Field(0, ge=0, le=30, description="How long to wait for a job to turn up")


class Lease(Message):
    job_id: int
    token: str = Field(description="New for each lease, so that a stale holder is refused")
    job: Job


class Holder(Message):
    token: str = Field(max_length=64)


class Completion(Holder):
    outcome: Outcome


class Task(Message):
    job_id: int
    kind: str
    search_id: str
    candidate_id: int


class MemberView(Message):
    name: str
    role: Role
    benches: dict[Engine, Bench]
    state: MemberState
    reason: str | None = Field(None, description="Why it is set aside")
    last_seen: datetime
    task: Task | None = None
    jobs_done: int = Field(0, description="Since the controller started")
    jobs_per_hour: float = Field(0, description="Over its last 20 jobs")
    failures: int = Field(0, description="Crashes, board faults and leases that it let expire")
    wear: FlashWear | None = None

    @property
    def takes_jobs(self) -> bool:
        return self.state in ("busy", "idle")


class Queue(Message):
    queued: int
    leased: int


class FarmView(Message):
    members: list[MemberView]
    queues: dict[Role, Queue]
    bottleneck: str = Field(description="What holds the searches back now, as a sentence")
