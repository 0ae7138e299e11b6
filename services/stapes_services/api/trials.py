"""Routes for trials: single jobs that share the searches' queue."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Response

from stapes_core.trials import NewTrial, TrialView
from stapes_services.api.parameters import TheController, TheDisk
from stapes_services.api.problems import documented

router = APIRouter(prefix="/trials", tags=["trials"])


def _trial(
    controller: TheController, trial_id: Annotated[str, Path(examples=["3fa85f64"])]
) -> TrialView:
    return controller.trial(trial_id)


TheTrial = Annotated[TrialView, Depends(_trial)]


@router.post("", status_code=201, responses=documented(404, 409))
def start_trial(
    controller: TheController, disk: TheDisk, trial: NewTrial, response: Response
) -> TrialView:
    """The same body again gives the same trial, and goes on with it if it was stopped."""
    disk.require_room()
    trial_id = controller.launch(controller.plan(trial, trial.digest()))
    controller.take_up(trial_id)
    response.headers["Location"] = f"/trials/{trial_id}"
    return controller.trial(trial_id)


@router.get("/{trial_id}")
def show_trial(trial: TheTrial) -> TrialView:
    return trial


@router.post("/{trial_id}/cancel", responses=documented(409))
def cancel_trial(controller: TheController, trial: TheTrial) -> TrialView:
    controller.halt(trial.id)
    return controller.trial(trial.id)


@router.delete("/{trial_id}", status_code=204, responses=documented(409))
def delete_trial(controller: TheController, trial: TheTrial) -> None:
    controller.delete(trial.id)
