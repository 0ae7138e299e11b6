"""A trial's steps: its one job, and then a board's if that gave a model for the chip.

A trial has a row among the searches, and no candidates, so that leases, turns, cancelling and
resuming serve both.
"""

from pydantic import TypeAdapter

from stapes_core.build import Build
from stapes_core.errors import FailureKind, NotFoundError
from stapes_core.jobs import OUTCOME, Failure, Measured, MeasureJob, Outcome, Tested
from stapes_core.trials import TrialTask, TrialView
from stapes_services.search.records import Records
from stapes_services.store.tables import JobRow, SearchRow

NO_CANDIDATE = 0
_TASK: TypeAdapter[TrialTask] = TypeAdapter(TrialTask)


def task_of(row: SearchRow) -> TrialTask:
    return _TASK.validate_python(row.trial)


def advance(trial: Records) -> None:
    """At a barrier."""
    jobs = trial.jobs()
    if not jobs:
        trial.add_job(NO_CANDIDATE, task_of(trial.row).job(trial.dataset))
        return
    last = OUTCOME.validate_python(jobs[-1].outcome)
    if isinstance(last, Tested) and (int8 := last.int8):
        build = Build(engine=trial.config.engine)
        job = MeasureJob(front_end=int8.front_end, model=int8.model, build=build, probe=int8.probe)
        trial.add_job(NO_CANDIDATE, job)
    else:
        trial.row.phase = "finished"
        trial.end("done")


def record(trial: Records, job: JobRow, outcome: Outcome) -> None:
    """That a model does not fit is a finding. Any other failure ends the trial."""
    if isinstance(outcome, Failure) and outcome.type != FailureKind.TOO_LARGE:
        trial.end("failed", f"Its {job.kind} job failed ({outcome.type}). {outcome.message}")


def trial_view(trial: Records, waiting_for: str | None = None) -> TrialView:
    if not trial.row.trial:
        raise NotFoundError(f"{trial.row.id} is a search, not a trial.")
    done = [OUTCOME.validate_python(job.outcome) for job in trial.jobs(JobRow.state == "done")]
    return TrialView(
        id=trial.row.id,
        state=trial.row.state,
        error=trial.row.error,
        waiting_for=waiting_for,
        dataset=trial.row.dataset_id,
        task=trial.row.trial,
        result=done[0] if done else None,
        measurement=next((each.measurement for each in done if isinstance(each, Measured)), None),
        board=trial.row.board,
    )
