"""Which boards may measure a search, so that no ranking mixes kinds.

A search asks for real or emulated boards, and the first such board to take one of its jobs fixes
the kind, meter included. With `finalists` that happens twice, once for each of two rankings.
"""

from collections.abc import Iterable, Mapping

from stapes_core.build import Engine
from stapes_core.config import SearchConfig
from stapes_core.farm import Bench, MemberView
from stapes_core.jobs import Role
from stapes_core.views import Boards
from stapes_services.store.tables import SearchRow


def settle(config: SearchConfig, library: str | None, members: Iterable[MemberView]) -> Boards:
    if config.boards != "auto":
        return config.boards
    benches = (m.benches.get(config.engine) for m in members if m.takes_jobs and m.role == "device")
    has_real = any(bench and bench.real and bench.library_sha256 == library for bench in benches)
    return "real" if has_real else "emulated"


def at_second_ranking(search: SearchRow) -> bool:
    """Whether what is measured now is ranked apart from the generations."""
    return search.boards == "finalists" and search.phase != "evolving"


def wants_real(search: SearchRow) -> bool:
    return search.boards == "real" or at_second_ranking(search)


def can_serve(role: Role, benches: Mapping[Engine, Bench], search: SearchRow) -> bool:
    if role == "worker":
        return True
    bench = benches.get(search.config["engine"])
    return (
        bench is not None
        and bench.real == wants_real(search)
        and _kind(search) in (None, bench.board)
        and bench.library_sha256 == search.library_sha256
    )


def fix_kind(search: SearchRow, benches: Mapping[Engine, Bench]) -> None:
    kind = benches[search.config["engine"]].board
    if at_second_ranking(search):
        search.finalist_board = kind
    else:
        search.board = kind


def describe_wanted(search: SearchRow) -> str:
    if wants_real(search):
        sort, command = "a real board", "device-agent --port PORT"
    else:
        sort, command = "an emulated board", "device-agent --emulate"
    wanted = f"{sort}{f' ({kind})' if (kind := _kind(search)) else ''}: start `{command}`"
    if search.library_sha256:
        wanted += (
            " with STAPES_TFLM_INCLUDE set, and STAPES_TFLM_LIBRARY naming the controller's "
            f"library (SHA-256 {search.library_sha256[:12]}…)"
        )
    return wanted


def _kind(search: SearchRow) -> str | None:
    return search.finalist_board if at_second_ranking(search) else search.board
