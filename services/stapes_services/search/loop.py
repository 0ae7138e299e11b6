"""Takes a search from one barrier to the next: generations, finalists, picks, test, refit.

Each step reads only the database and is written in one transaction, so the process may die at any
moment. Steps are taken only when no job is open, so the order in which jobs ended can't matter.
"""

from stapes_core.blobs import BlobStore
from stapes_services.search import finish, trials
from stapes_services.search.budget import Budget
from stapes_services.search.history import History
from stapes_services.search.proposals import Generation
from stapes_services.search.records import Records
from stapes_services.search.training import admit, usual_recipe
from stapes_services.store.database import Database
from stapes_services.store.tables import UNFINISHED


def advance(database: Database, blobs: BlobStore, search_id: str) -> bool:
    """Takes one step if the search is at a barrier, and says whether it did."""
    generation = finalists = None
    with database.reading() as session:
        search = Records(session, search_id)
        if search.row.state not in UNFINISHED or search.has_open_jobs():
            return False
        step = search.row.phase, search.row.generation
        if search.row.phase == "evolving" and not search.row.trial:
            if places := _places(search):
                generation = _next_generation(search, places)
            else:
                finalists = finish.plan_finalists(search)
    proposed = generation.propose() if generation else []  # slow, so no transaction is open
    with database.writing() as session:
        search = Records(session, search_id)
        if search.row.state not in UNFINISHED or search.has_open_jobs():
            return False
        if step != (search.row.phase, search.row.generation):  # another controller took it
            return False
        if search.row.trial:
            trials.advance(search)
        elif generation:
            number, screened = generation.number, generation.screened
            search.row.generation = number
            search.log("generation", generation=number, proposed=len(proposed) + screened)
            admit(search, proposed, usual_recipe(search, final=False), screened)
        elif finalists:
            finish.start_finalists(search, *finalists)
        elif search.row.phase == "finalists":
            finish.start_tests(search, blobs)
        elif search.row.phase == "testing":
            finish.end_tests(search)
        else:
            finish.end_refit(search)
    return True


def _places(search: Records) -> int:
    """In the next generation; 0 if there is none."""
    if search.row.generation >= search.config.generations:
        return 0
    budget = Budget.read(search)
    return budget.places() if budget else search.places


def _next_generation(search: Records, places: int) -> Generation:
    history, first_id = History.read(search), search.next_candidate_id()
    strategy, number = history.strategy(), search.row.generation + 1
    return Generation(
        search.config, history.space, strategy, number, places, first_id, history.seen
    )
