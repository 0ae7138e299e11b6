"""`stapes fewshot …`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import stapes
from stapes.cli import render_data, render_fewshot
from stapes.cli.app import Common, app, command, stderr
from stapes.cli.data import Data, Label, Pattern, SplitSeed, WindowMs
from stapes.cli.progress import TrialProgress

if TYPE_CHECKING:
    from stapes_datasets.inspection import Inspection

group = typer.Typer(help="Learn new classes from a few examples.", no_args_is_help=True)
app.add_typer(group, name="fewshot")

_LENGTH, _RATES, _FEATURES = "Length", "Learning", "Features"
TrialId = Annotated[str, typer.Argument(metavar="ID", help="As `train` or `eval` printed it.")]


def _option(text: str, panel: str | None = None) -> Any:
    return typer.Option(help=text, rich_help_panel=panel)


@command(group=group)
def train(
    common: Common,
    data: Data,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the model.")],
    method: Annotated[
        Literal["protonet", "metaoptnet", "maml", "anil"], typer.Option()
    ] = "protonet",
    architecture: Annotated[Literal["cnn-4", "resnet-12"], typer.Option()] = "cnn-4",
    ways: Annotated[int | None, _option("Classes in a task. Default: 6, if there are.")] = None,
    shots: Annotated[int | None, _option("Examples of each. Default: 5.")] = None,
    queries: Annotated[int | None, _option("For each class, in training. Default: 5.")] = None,
    protocol: Annotated[
        Literal["strict", "paper"], _option("The paper's lets speakers and recordings recur.")
    ] = "strict",
    seed: Annotated[int | None, _option("Seeds the training. Default: 0.")] = None,
    pattern: Pattern = None,
    label: Label = None,
    split_seed: SplitSeed = None,
    window_ms: WindowMs = None,
    time_budget: Annotated[str | None, _option("Such as 10m. Default: none.", _LENGTH)] = None,
    epochs: Annotated[int | None, _option("At most. Default: 40.", _LENGTH)] = None,
    steps: Annotated[int | None, _option("In an epoch. Default: 100.", _LENGTH)] = None,
    meta_batch: Annotated[int | None, _option("Tasks in a step. Default: 8.", _LENGTH)] = None,
    validation_episodes: Annotated[
        int | None, _option("After each epoch. Default: 100.", _LENGTH)
    ] = None,
    patience: Annotated[
        int | None, _option("Epochs with no lower validation loss. Default: 10.", _LENGTH)
    ] = None,
    learning_rate: Annotated[float | None, _option("Adam's. Default: 0.001.", _RATES)] = None,
    adaptation_steps: Annotated[
        int | None, _option("MAML's and ANIL's. Default: 3.", _RATES)
    ] = None,
    adaptation_rate: Annotated[float | None, _option("Theirs too. Default: 0.1.", _RATES)] = None,
    mel_bands: Annotated[int | None, _option("Default: 128.", _FEATURES)] = None,
    fft_samples: Annotated[
        int | None, _option("At 16 kHz. Default: 512, or 372 for clips over 2 s.", _FEATURES)
    ] = None,
    hop_samples: Annotated[int | None, _option("Default: 128, or 372 likewise.", _FEATURES)] = None,
) -> None:
    """Train one of the few-shot paper's methods. The same command again goes on with it."""
    options = {name: value for name, value in locals().items() if name != "common"}
    with TrialProgress(common) as progress:
        result = stapes.fewshot.train(
            on_data=_show_data, on_progress=progress.update, **common.place, **options
        )
    test_it = common.command_line("fewshot", "eval", str(output), str(data))
    common.print(result, lambda: render_fewshot.training(result, test_it))


@command("eval", group=group)
def evaluate(
    common: Common,
    model: Annotated[Path, typer.Argument(help="A folder that `stapes fewshot train` wrote.")],
    data: Data,
    ways: Annotated[str | None, _option("Such as 6, or 2,4,6. Default: as in training.")] = None,
    shots: Annotated[str | None, _option("Such as 5, or 1,5. Default: as in training.")] = None,
    queries: Annotated[int | None, _option("For each class. Default: 15.")] = None,
    episodes: Annotated[int | None, _option("Default: 600.")] = None,
    seed: Annotated[int | None, _option("Seeds the episodes. Default: 0.")] = None,
    precisions: Annotated[str | None, _option("Default: float32,float16,int8.")] = None,
    part: Annotated[
        Literal["test", "validation"], _option("Choose between models on validation.")
    ] = "test",
    allow_seen: Annotated[
        bool, typer.Option("--allow-seen", help="Test even on what the model was trained on.")
    ] = False,
    protocol: Annotated[Literal["strict", "paper"] | None, _option("Default: the model's.")] = None,
    split_seed: Annotated[int | None, _option("Default: the model's.")] = None,
    pattern: Annotated[str | None, _option("Default: the model's. '' is none.")] = None,
    label: Label = None,
) -> None:
    """Test a model on unseen classes: accuracy, storage, time and memory in three precisions."""
    options = {name: value for name, value in locals().items() if name != "common"}
    with TrialProgress(common) as progress:
        result = stapes.fewshot.eval(
            on_data=_show_data, on_progress=progress.update, **common.place, **options
        )
    common.print(result, lambda: render_fewshot.evaluation(result))


@command(group=group)
def cancel(common: Common, trial_id: TrialId) -> None:
    """Stop a training or a test, from any terminal."""
    view = stapes.fewshot.cancel(trial_id, **common.place)
    common.print(view, lambda: f"Trial {view.id} is cancelled.")


@command(group=group)
def delete(common: Common, trial_id: TrialId) -> None:
    """Delete an ended training or test with its checkpoints. The model's folder stays."""
    stapes.fewshot.delete(trial_id, **common.place)
    common.print({"id": trial_id, "deleted": True}, lambda: f"Trial {trial_id} is deleted.")


def _show_data(found: "Inspection") -> None:
    stderr.print(render_data.inspection(found, False))
