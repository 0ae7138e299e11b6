"""Routes for workers and agents, and for watching them."""

import asyncio
import time
from typing import Annotated, Any

from fastapi import APIRouter, Path, Request, Response
from fastapi.concurrency import run_in_threadpool
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest
from sqlalchemy import func, select
from sqlalchemy.orm import InstrumentedAttribute

from stapes_core.farm import Claim, Completion, Holder, Lease, MemberView
from stapes_services.api.parameters import LARGEST_ID, TheController
from stapes_services.store.tables import CandidateRow, JobRow, SearchRow

QUEUE_CHECK_S = 0.01
_COUNTED_BY: dict[str, list[InstrumentedAttribute[Any]]] = {
    "searches": [SearchRow.state],
    "candidates": [CandidateRow.state],
    "jobs": [JobRow.kind, JobRow.state],
}

router = APIRouter(tags=["farm"])
JobId = Annotated[int, Path(ge=0, le=LARGEST_ID)]


@router.post("/jobs/claim")
async def claim_job(controller: TheController, claim: Claim, request: Request) -> Lease | None:
    """A lease, or null if no job turned up within `wait_s`. Waiting holds no thread."""
    deadline = time.monotonic() + claim.wait_s
    while not await request.is_disconnected():
        version = controller.queue_version
        if lease := await run_in_threadpool(controller.claim, claim):
            return lease
        while controller.queue_version == version:
            if controller.stopping or time.monotonic() >= deadline:
                return None
            await asyncio.sleep(QUEUE_CHECK_S)
    return None


@router.post("/jobs/{job_id}/renew", status_code=204)
def renew_lease(controller: TheController, job_id: JobId, holder: Holder) -> None:
    controller.renew(job_id, holder.token)


@router.post("/jobs/{job_id}/release", status_code=204)
def release_lease(controller: TheController, job_id: JobId, holder: Holder) -> None:
    controller.release(job_id, holder.token)


@router.post("/jobs/{job_id}/complete", status_code=204)
def complete_job(controller: TheController, job_id: JobId, completion: Completion) -> None:
    controller.complete(job_id, completion)


@router.get("/workers")
def list_workers(controller: TheController) -> list[MemberView]:
    return [member for member in controller.members.present() if member.role == "worker"]


@router.get("/devices")
def list_devices(controller: TheController) -> list[MemberView]:
    return [member for member in controller.members.present() if member.role == "device"]


@router.get("/healthz")
def check_health(controller: TheController) -> dict[str, str]:
    with controller.database.reading() as session:
        session.execute(select(SearchRow.id).limit(1))
    return {"status": "ok"}


@router.get("/metrics", response_class=Response)
def show_metrics(controller: TheController) -> Response:
    """In Prometheus's text format."""
    registry = CollectorRegistry()
    members = Gauge("stapes_members", "Workers and boards", ["role", "state"], registry=registry)
    for member in controller.members.present():
        members.labels(member.role, member.state).inc()
    with controller.database.reading() as session:
        for name, columns in _COUNTED_BY.items():
            labels = [column.key for column in columns]
            gauge = Gauge(f"stapes_{name}", f"Stored {name}", labels, registry=registry)
            query = select(func.count(), *columns).group_by(*columns)
            for count, *values in session.execute(query):
                gauge.labels(*values).set(count)
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
