"""What the searches are waiting for."""

from collections.abc import Collection, Sequence
from typing import get_args

from sqlalchemy import select
from sqlalchemy.orm import Session

from stapes_core.farm import FarmView, MemberView, Queue
from stapes_core.jobs import Role
from stapes_services import leases
from stapes_services.search import boards
from stapes_services.store.tables import UNFINISHED, SearchRow


def missing_member(
    search: SearchRow, queues: leases.Queues, members: Sequence[MemberView]
) -> str | None:
    """Such as `a worker`, if the search has a job that nobody here can take."""
    for role in get_args(Role):
        if not ((queue := queues.get((search.id, role))) and queue.queued):
            continue
        able = [m for m in members if m.role == role and _may_serve(m, search)]
        if not any(member.takes_jobs for member in able):
            wanted = "a worker" if role == "worker" else boards.describe_wanted(search)
            if able:
                held = able[0]
                wanted += f". {held.name} is {held.state.replace('_', ' ')}"
                wanted += f": {held.reason.rstrip('.')}" if held.reason else ""
            return wanted
    return None


def farm_view(session: Session, driven: Collection[str], members: list[MemberView]) -> FarmView:
    query = select(SearchRow).where(SearchRow.id.in_(driven), SearchRow.state.in_(UNFINISHED))
    searches = session.scalars(query.order_by(SearchRow.created_at)).all()
    queues = leases.queues(session, [search.id for search in searches])
    totals: dict[Role, Queue] = {
        role: Queue(
            queued=sum(queue.queued for key, queue in queues.items() if key[1] == role),
            leased=sum(queue.leased for key, queue in queues.items() if key[1] == role),
        )
        for role in get_args(Role)
    }
    stuck = (
        f"Search {search.id} is waiting for {wanted}."
        for search in searches
        if (wanted := missing_member(search, queues, members))
    )
    bottleneck = next(stuck, None) or (_slowest(totals) if searches else "No search is running.")
    return FarmView(members=members, queues=totals, bottleneck=bottleneck)


def _may_serve(member: MemberView, search: SearchRow) -> bool:
    """After a restart, a board that is at work has not yet said what it is."""
    if member.role == "device" and member.task and not member.benches:
        return member.task.search_id == search.id
    return boards.can_serve(member.role, member.benches, search)


def _slowest(queues: dict[Role, Queue]) -> str:
    training, measuring = queues["worker"], queues["device"]
    # A few models always wait for a board for a moment. More than one for each is a backlog.
    if measuring.queued > (max(measuring.leased, 1) if training.queued else 0):
        return f"Boards: {_jobs(measuring.queued)} waiting to be measured. More boards would help."
    if training.queued:
        return f"Workers: {_jobs(training.queued)} waiting for one. More workers would help."
    if running := training.leased + measuring.leased:
        return (
            f"The end of a step: the last {_jobs(running)} running, and the next step needs every "
            "result. A larger population or another search would use idle members."
        )
    return "The controller: it is preparing the next step."


def _jobs(count: int) -> str:
    return f"{count} job is" if count == 1 else f"{count} jobs are"
