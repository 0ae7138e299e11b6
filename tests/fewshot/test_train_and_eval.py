"""Against a real controller. Its jobs are done in this process, which has TensorFlow loaded."""

import json
import shutil
from datetime import timedelta
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
from typer.testing import CliRunner

pytest.importorskip("librosa", reason="the extra `paper` is not installed")

import stapes
from data.recordings import names, word, write_wav
from stapes.cli import app
from stapes.farm import host
from stapes_core.errors import JobError, NotFoundError, StapesError
from stapes_core.farm import Claim
from stapes_core.fewshot import MetaTest, MetaTested
from stapes_core.jobs import Failure
from stapes_core.settings import Settings
from stapes_core.trials import BaselineTask, MetaTestTask, NewTrial
from stapes_services.search.fewshot_checks import flaw_in_meta_test, flaw_in_meta_training
from stapes_workers.fewshot import training
from stapes_workers.worker import Worker

WORDS = "one two three four five six seven eight nine ten".split()  # noqa: SIM905
SPEAKERS = "ann bo cy di ed flo".split()  # noqa: SIM905
SMALL = {"shots": 2, "queries": 2, "meta_batch": 2, "steps": 3, "epochs": 2}
SMALL |= {"validation_episodes": 4, "mel_bands": 12, "hop_samples": 512}
FREE = {"episode_s": 0, "peak_memory_bytes": 0}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("fewshot"), np.random.default_rng(0)
    for path, (label, _) in names("{label}/{speaker}_{take}.wav", WORDS, SPEAKERS).items():
        write_wav(root / "data" / path, word(label) + rng.normal(0, 0.02, 4800))
    # Nothing renews the lease of a job that is done here.
    long_lease = patch("stapes_services.leases.LEASE", timedelta(hours=1))
    with long_lease, host(Settings.load(root / "home")) as farm:
        worker, jobs = Worker(root / "home"), []

        def work(_=None):
            if lease := farm.client.claim(Claim(name="here", role="worker", wait_s=0.5)):
                jobs.append(lease.job)
                try:
                    outcome = worker(lease.job)
                except JobError as error:
                    outcome = Failure(type=error.kind, message=str(error))
                farm.client.complete(lease, outcome)

        place = {"url": farm.settings.url, "on_progress": work}
        train = partial(stapes.fewshot.train, root / "data", **place, **SMALL)
        yield SimpleNamespace(
            root=root,
            data=root / "data",
            farm=farm,
            jobs=jobs,
            work=work,
            train=train,
            trained=train(root / "model"),
            eval=partial(stapes.fewshot.eval, episodes=10, **place),
        )


def run(lab, *arguments):
    done = CliRunner().invoke(
        app, ["fewshot", *map(str, arguments), "--url", lab.farm.settings.url]
    )
    assert done.exit_code == 0, done.exception
    return " ".join(done.stdout.split())  # where lines wrap depends on the paths in them


def test_a_model_is_trained_and_tested_in_three_precisions(lab):
    trained = lab.trained
    assert (trained.steps, trained.stopped, trained.recipe.ways) == (6, "epochs", 2)
    assert trained.best.val_loss == min(epoch.val_loss for epoch in trained.curve)
    result = lab.eval(trained.model, lab.data, ways=3)
    assert (len(result.classes), len(result.speakers), result.queries) == (3, 2, 3)
    full, half, quarter = result.scores
    assert min(score.accuracy.mean for score in result.scores) > 0.8 and not result.caveats
    assert full.storage_bytes == pytest.approx(4 * trained.parameters, rel=0.03)
    assert full.storage_bytes > 1.9 * half.storage_bytes > 1.9 * 1.6 * quarter.storage_bytes
    assert all(score.peak_memory_bytes > score.storage_bytes for score in result.scores)

    # The commands ask for the same trials, so nothing is done again.
    count, flags = len(lab.jobs), [f"--{k.replace('_', '-')}={v}" for k, v in SMALL.items()]
    assert "protonet on cnn-4" in run(lab, "train", lab.data, "-o", trained.model, *flags)
    command = "eval", trained.model, lab.data, "--ways", 3, "--episodes", 10
    assert json.loads(run(lab, *command, "--json")) == result.model_dump(mode="json")
    assert "float16" in run(lab, *command) and len(lab.jobs) == count
    run(lab, "delete", result.id)
    with pytest.raises(NotFoundError):
        lab.farm.client.trial(result.id)


@pytest.mark.parametrize("method", ["metaoptnet", "anil", "maml"])
def test_the_other_methods_learn_and_are_tested_at_several_sizes(lab, monkeypatch, method):
    monkeypatch.setattr("stapes_workers.fewshot.cost.measure", lambda *_: [FREE] * 4)
    model = lab.train(lab.root / method, method=method).model
    result = lab.eval(model, lab.data, ways="3, 2", shots=[2, 1], precisions="float32")
    assert [(each.ways, each.shots) for each in result.scores] == [(3, 2), (3, 1), (2, 2), (2, 1)]
    assert min(each.accuracy.mean for each in result.scores) > 0.8
    assert (result.ways, result.shots, result.accuracy) == (3, 2, result.scores[0].accuracy.mean)


def test_a_result_that_does_not_answer_its_job_is_flawed(lab):
    job, trained = lab.jobs[0], lab.farm.client.trial(lab.trained.id).meta_trained
    assert flaw_in_meta_training(job, trained) is None
    for change in ({"steps": 7}, {"stopped": None}, {"weights": None}):
        assert flaw_in_meta_training(job, trained.model_copy(update=change))
    assert flaw_in_meta_training(job.model_copy(update={"so_far": trained}), trained)
    asked = SimpleNamespace(test=MetaTest(ways=[2], shots=[1], precisions=["int8"]))
    right = {"ways": 2, "shots": 1, "queries": 15, "precision": "int8", "storage_bytes": 1} | FREE
    right |= {"accuracy": {"mean": 1, "margin": 0}, "test_s": 0}
    assert flaw_in_meta_test(asked, MetaTested(scores=[right])) is None
    for change in ({"ways": 3}, {"queries": 16}, {"accuracy": {"mean": 2, "margin": 0}}):
        assert flaw_in_meta_test(asked, MetaTested(scores=[right | change]))


def test_an_interrupted_training_goes_on_to_the_same_weights(lab, monkeypatch):
    monkeypatch.setattr(training.Stretch, "_length_s", lambda _: 0)
    monkeypatch.setattr(stapes.farm.Farm.follow, "__defaults__", (0.01,))

    def interrupt(view):
        if view.meta_trained and view.meta_trained.steps == 4:
            stapes.fewshot.cancel(view.id, url=lab.farm.settings.url)
        else:
            lab.work()

    count, again = len(lab.jobs), partial(lab.train, lab.root / "again", patience=9)
    with pytest.raises(StapesError, match="cancelled"):
        again(on_progress=interrupt)
    assert again().curve == lab.trained.curve and len(lab.jobs) == count + 6
    first, second = ((lab.root / name / "weights.npy").read_bytes() for name in ("model", "again"))
    assert first == second


@pytest.mark.parametrize(
    ("losses", "options", "stopped", "steps", "kept"),
    [
        ([3, 1, 2, 1.5, 0], {"patience": 2}, "patience", 12, 6),
        ([3, np.nan], {}, "diverged", 6, 3),
        ([3], {"time_budget_s": 1e-9}, "time", 1, 1),
    ],
)
def test_it_stops_early_with_its_best_epoch(
    lab, monkeypatch, losses, options, stopped, steps, kept
):
    job, worker = lab.jobs[0], Worker(lab.root / "home")
    traced = training.learner_for(job.recipe)
    monkeypatch.setattr(training, "learner_for", lambda _: traced)
    monkeypatch.setattr(training.Stretch, "_length_s", lambda _: np.inf)

    def trained(losses, **changes):
        monkeypatch.setattr(training, "score", lambda *_: (losses.pop(0), np.ones(2)))
        return worker(job.model_copy(update={"recipe": job.recipe.model_copy(update=changes)}))

    result = trained(list(losses), epochs=9, **options)
    assert (result.stopped, result.steps, result.best.step) == (stopped, steps, kept)
    assert result.weights == trained([0], epochs=1, steps=kept).weights


def test_a_task_that_can_not_fit_in_memory_is_refused(lab, monkeypatch):
    monkeypatch.setattr("stapes_workers.fewshot.encoder.free_memory_bytes", lambda: 1_000)
    with pytest.raises(JobError, match="8 clips needs at least"):
        Worker(lab.root / "home")(lab.jobs[0])


def test_what_the_model_has_heard_is_not_tested_unnoticed(lab, monkeypatch):
    model, renamed = lab.trained.model, lab.root / "renamed"
    with pytest.raises(StapesError, match=r"trained on the classes .*--allow-seen"):
        lab.eval(model, lab.data, split_seed=2)
    for path in lab.data.glob("*/*.wav"):
        (renamed / f"new {path.parent.name}").mkdir(parents=True, exist_ok=True)
        shutil.copy(path, renamed / f"new {path.parent.name}" / path.name)
    with pytest.raises(StapesError, match=r"trained on [\d,]+ clip"):
        lab.eval(model, renamed, protocol="paper")
    monkeypatch.setattr("stapes_workers.fewshot.cost.measure", lambda *_: [FREE])
    result = lab.eval(model, lab.data, split_seed=2, allow_seen=True, precisions="float32")
    assert "trained on the classes" in result.caveats[0]


def test_bad_requests_are_refused_with_their_cause(lab, tmp_path):
    (tmp_path / "weights.npy").write_text("mine")
    out, model, count = tmp_path / "new", lab.trained.model, len(lab.jobs)
    for call, cause in [
        (partial(lab.train, tmp_path), "not part of a few-shot model"),
        (partial(lab.train, tmp_path / "weights.npy" / "x"), "not a writable folder"),
        (partial(lab.train, out, method="svm"), "method"),
        (partial(lab.train, out, epoch=1), "no option 'epoch'"),
        (partial(lab.train, out, time_budget="10"), "unit"),
        (partial(lab.train, out, ways=6), "train part is too small"),
        (partial(lab.eval, model, lab.data, ways=4), "test part is too small"),
        (partial(lab.eval, model, lab.data, ways="2,2"), "only once"),
        (partial(lab.eval, model, lab.data, ways=100, episodes=10_000), "at most"),
        (partial(lab.eval, model, lab.data, shots="1,"), "shots"),
        (partial(lab.eval, model, lab.data, precisions="int4"), "precisions"),
        (partial(lab.eval, tmp_path, lab.data), "has no fewshot.json"),
    ]:
        with pytest.raises(StapesError, match=cause):
            call()
    assert len(lab.jobs) == count and not out.exists()
    manifest = (model / "fewshot.json").read_text()
    for text, cause in [
        (manifest, "weights.npy is damaged"),
        (manifest[:99], "fewshot.json is damaged"),
        (manifest.replace('"format_version": 1', '"format_version": 2'), "not of format 1"),
    ]:
        (tmp_path / "fewshot.json").write_text(text)
        with pytest.raises(StapesError, match=cause):
            lab.eval(tmp_path, lab.data)


def test_the_controller_refuses_or_fails_what_can_not_be_done(lab):
    client, recipe = lab.farm.client, lab.trained.recipe
    dataset = client.trial(lab.trained.id).dataset
    with pytest.raises(StapesError, match="split by class"):
        client.start_trial(NewTrial(dataset=dataset, task=BaselineTask(model="rnn")))
    junk = lab.farm.settings.blobs.add(b"junk")
    for ways, cause in [(2, "not a .npy"), (9, "need 9 classes")]:
        task = MetaTestTask(
            recipe=recipe, weights=junk, test=MetaTest(ways=[ways], shots=[1], episodes=2)
        )
        view = client.start_trial(NewTrial(dataset=dataset, task=task))
        while not (view := client.trial(view.id)).ended:
            lab.work()
        assert view.state == "failed" and cause in view.error
