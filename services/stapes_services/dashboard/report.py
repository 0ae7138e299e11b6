"""A search as one HTML file: the dashboard's own page, with the answers that it would fetch."""

from pydantic_core import to_jsonable_python

from stapes_services.controller import Controller
from stapes_services.dashboard.candidate import Details
from stapes_services.dashboard.clips import as_wav
from stapes_services.dashboard.genes import gene_spread
from stapes_services.dashboard.overview import overview
from stapes_services.dashboard.page import data_url, offline_page
from stapes_services.dashboard.table import Columns, as_csv
from stapes_services.store.tables import now

MOST_DETAILED_CANDIDATES = 200
MOST_AUDIO_BYTES = 20_000_000


def report(controller: Controller, search_id: str, with_clips: bool) -> str:
    """Reports get passed on, so one holds nobody's voice unless `with_clips`."""
    whole = overview(controller, search_id).model_copy(update={"time_left": None})
    base = f"dashboard/searches/{search_id}"
    with controller.read(search_id) as search:
        details = list(map(Details(search, controller.blobs), _foremost(whole.table.columns)))
        genes, dataset = gene_spread(search), search.dataset
    answers: dict[str, object] = {
        "report": {"search": search_id, "written_at": now()},
        base: whole,
        f"{base}/genes": genes,
        f"{base}/candidates.csv": as_csv(whole.table),
        **{f"{base}/candidates/{each.candidate.id}": each for each in details},
    }
    if with_clips:
        wrong = (clip.row for each in details if each.validation for clip in each.validation.wrong)
        room_bytes = MOST_AUDIO_BYTES
        for row in dict.fromkeys(wrong):
            wav = as_wav(controller.blobs, dataset, "validation", row)
            if (room_bytes := room_bytes - len(wav)) < 0:
                break
            path = f"dashboard/datasets/{whole.search.dataset.id}/clips/validation/{row}"
            answers[path] = data_url("audio/wav", wav)
    return offline_page(to_jsonable_python(answers))


def _foremost(columns: Columns) -> list[int]:
    """The picks, the other finalists, the front, then the rest by fitness."""

    def standing(place: int) -> tuple[bool, bool, bool, float]:
        tested = columns.test_accuracy[place] is not None
        return tested, columns.finalist[place], columns.on_front[place], columns.fitness[place] or 0

    places = sorted(range(len(columns.id)), key=standing, reverse=True)
    return [columns.id[place] for place in places[:MOST_DETAILED_CANDIDATES]]
