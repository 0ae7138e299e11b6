"""Routes for workers and agents, and for watching them."""

import asyncio
import time
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Path, Request, Response
from fastapi.concurrency import run_in_threadpool
from prometheus_client import CONTENT_TYPE_LATEST
from sqlalchemy import select

from stapes_core.farm import Claim, Completion, FarmView, Holder, Lease, MemberView
from stapes_services.api.parameters import Page, TheController
from stapes_services.api.problems import documented
from stapes_services.store.tables import SearchRow

HELD_WAIT_S = 1.0

router = APIRouter(tags=["farm"])
JobId = Annotated[int, Path(ge=0, lt=2**63, examples=[17])]
MemberName = Annotated[str, Path(max_length=200, examples=["gpu-box-4711-worker-1"])]


@router.post("/jobs/claim")
async def claim_job(controller: TheController, claim: Claim, request: Request) -> Lease | None:
    """A lease, or null if no job turned up within `wait_s`. Waiting holds no thread."""
    dispatcher, deadline_s = controller.dispatcher, time.monotonic() + claim.wait_s
    waiting, line = dispatcher.waiting, dispatcher.line_of(claim)
    dispatcher.members.saw(claim)
    if not dispatcher.members.may_work(claim):
        await asyncio.sleep(min(claim.wait_s, HELD_WAIT_S))
        return None
    # With jobs to spare, waiting for a turn would only keep members idle.
    if waiting.may_have_jobs(line) and (line.is_flowing or not claim.wait_s):
        lease = await run_in_threadpool(controller.claim, claim)
        if lease or not claim.wait_s:
            return lease
    with suppress(TimeoutError):
        async with asyncio.timeout(claim.wait_s) as limit, line.turn:
            limit.reschedule(None)  # a lease that is being granted must reach its claimant
            while await waiting.for_jobs(line, deadline_s) and not await request.is_disconnected():
                if lease := await run_in_threadpool(controller.claim, claim):
                    return lease
                if line is not dispatcher.line_of(claim) or not dispatcher.members.may_work(claim):
                    break
                if time.monotonic() >= deadline_s:
                    break
    return None


@router.post("/jobs/{job_id}/renew", status_code=204, responses=documented(404, 409))
def renew_lease(controller: TheController, job_id: JobId, holder: Holder) -> None:
    controller.renew(job_id, holder.token)


@router.post("/jobs/{job_id}/release", status_code=204, responses=documented(404, 409))
def release_lease(controller: TheController, job_id: JobId, holder: Holder) -> None:
    controller.release(job_id, holder.token)


@router.post("/jobs/{job_id}/complete", status_code=204, responses=documented(404, 409))
def complete_job(controller: TheController, job_id: JobId, completion: Completion) -> None:
    controller.complete(job_id, completion)


@router.get("/farm")
def show_farm(controller: TheController) -> FarmView:
    """Its members, its queues, and what holds the searches back."""
    return controller.farm()


@router.get("/workers")
def list_workers(controller: TheController, page: Page) -> list[MemberView]:
    return page.cut([member for member in controller.members.present() if member.role == "worker"])


@router.get("/devices")
def list_devices(controller: TheController, page: Page) -> list[MemberView]:
    return page.cut([member for member in controller.members.present() if member.role == "device"])


@router.post("/members/{name:path}/drain", responses=documented(404))
def drain_member(controller: TheController, name: MemberName) -> MemberView:
    """It ends the job that it has, and gets no other until it is restored."""
    return controller.dispatcher.drain(name)


@router.post("/members/{name:path}/set-aside", responses=documented(404))
def set_member_aside(controller: TheController, name: MemberName) -> MemberView:
    """Its job goes to another at once, and it gets none until it is restored."""
    return controller.dispatcher.set_aside(name)


@router.post("/members/{name:path}/restore", responses=documented(404))
def restore_member(controller: TheController, name: MemberName) -> MemberView:
    """It gets jobs again, unless it reports trouble of its own."""
    return controller.dispatcher.restore(name)


@router.get("/healthz")
def check_health(controller: TheController) -> dict[str, str]:
    with controller.database.reading() as session:
        session.execute(select(SearchRow.id).limit(1))
    return {"status": "ok"}


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def show_metrics(controller: TheController) -> Response:
    """In Prometheus's text format."""
    farm = controller.farm()
    with controller.database.reading() as session:
        text = controller.dispatcher.metrics.render(session, farm)
    return Response(text, media_type=CONTENT_TYPE_LATEST)
