"""One real search for an encoder, and all that can be done with it."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

import stapes
from dashboard.conftest import browser, errors, page  # noqa: F401
from dashboard.pages import region, visit
from data.recordings import names, word, write_wav
from end_to_end.commands import document
from stapes.cli import app
from stapes_core.build import CLASS_STEPS, EXAMPLE_STEPS, Enrollment
from stapes_core.dataset import ClipIndex
from stapes_core.episodes import draw_episodes
from stapes_core.settings import Settings
from stapes_core.views import SearchView
from stapes_datasets.prepare import prepare
from stapes_firmware import classifier
from stapes_firmware.bundle import Bundle
from stapes_firmware.front_end.samples import front_end_samples
from stapes_firmware.image import build_image
from stapes_firmware.tflite_file import read_tflite
from stapes_services.api import unpacking

WORDS = [f"word{letter}" for letter in "abcdefghijklmn"]
SPEAKERS = ["ann", "bo", "cy", "di", "ed", "flo"]
SEARCH = {"population": 2, "generations": 1, "finalists": 1, "epochs": 2, "final_epochs": 3}
SEARCH |= {"embedding_size": 12, "most_classes": 5, "max_latency_ms": 12}


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("encoder"), np.random.default_rng(0)
    data, home, config = root / "data", root / "home", root / "small.json"
    for path, (label, _) in names("{label}/{speaker}_{take}.wav", WORDS, SPEAKERS).items():
        sound = np.concatenate([word(label, 0.15), word(label[::-1], 0.15)])
        write_wav(data / path, sound + rng.normal(0, 0.25, len(sound)))
    config.write_text(json.dumps(SEARCH))
    options = "--task", "fewshot", "--shots", 2, "--config", config, "--workers", 1
    view = SearchView(**document("search", data, *options, "--home", home))
    bundle = stapes.export(view.id, root / "bundle", home=home)
    pick = view.picks["recommended"]
    return SimpleNamespace(root=root, data=data, home=home, view=view, pick=pick, bundle=bundle)


def test_the_test_figures_are_those_of_the_bundle_on_the_seeded_episodes(done):
    blobs, spec = Settings.load(done.root / "again").blobs, done.pick.genome.front_end
    dataset = prepare(done.data, blobs, task="fewshot")[0]
    assert dataset.digest() == done.view.dataset.id
    index = ClipIndex.model_validate_json(blobs.path(dataset.test.index).read_bytes())
    graph = read_tflite((done.bundle / "model.tflite").read_bytes())
    pcm = front_end_samples(spec, np.load(blobs.path(dataset.test.audio)))
    embeddings = classifier.logits(spec, graph, pcm).astype(float) - graph.output.zero_point

    def unit(vectors):
        return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)

    def cosines(episodes, rows):
        prototypes = unit(unit(embeddings)[episodes.support].sum(2))
        return unit(embeddings)[rows.reshape(600, -1)] @ prototypes.transpose(0, 2, 1)

    test, found = done.pick.test, done.pick.test.episodes
    assert (found.episodes, found.ways, found.shots) == (600, 4, 2)  # it has four test classes
    episodes = draw_episodes(index.labels, index.groups, 4, 2)
    expected = episodes.accuracies(cosines(episodes, episodes.queries)).mean()
    assert test.accuracy == pytest.approx(found.accuracy) == pytest.approx(expected, abs=0.002)
    assert expected > 0.5

    episodes = draw_episodes(index.labels, index.groups, 3, 2, unknown=30)
    assert found.with_rejection == found.open_set  # so small a part has only the one size
    shipped, at_target = found.open_set.as_shipped, found.open_set.at_target
    assert shipped.threshold == found.calibration[EXAMPLE_STEPS.index(2)][CLASS_STEPS.index(3)]
    known = cosines(episodes, episodes.queries).reshape(600, 3, -1, 3)
    own = np.stack([known[:, way, :, way] for way in range(3)], 1)
    winning = np.where(own == known.max(-1), own, -2)
    for point in shipped, at_target:
        for share, best in (
            (point.unknown_accepted, cosines(episodes, episodes.unknown).max(-1)),
            (point.accuracy, winning),
        ):
            leads = best - point.threshold / 16384
            assert (leads > 0.001).mean() - 0.002 <= share <= (leads > -0.001).mean() + 0.002
    assert 0 < at_target.unknown_accepted <= 0.05


def test_the_interval_is_of_the_clips_and_not_of_how_often_they_were_asked_about(done):
    test = done.pick.test
    assert test.clips == done.view.dataset.clips["test"] == 24
    assert test.interval[0] < test.accuracy - 0.1
    assert len(test.speakers) == 2 and len(test.labels) == 4


def test_the_image_that_was_measured_ships_with_the_threshold_of_validation(done):
    pick, bundle = done.pick, Bundle.load(done.bundle)
    calibration = pick.val_episodes.calibration
    assert pick.test.episodes.calibration == calibration
    assert bundle.manifest.build == pick.build
    assert pick.build.enrollment == Enrollment(most_classes=5, calibration=calibration)
    assert (bundle.manifest.labels, bundle.manifest.output.shape) == ([], (1, 12))
    image = build_image(pick.genome.front_end, read_tflite(bundle.tflite), pick.build)
    assert image.hex == (done.bundle / "firmware.hex").read_text()
    assert image.flash_bytes == pick.flash_bytes
    assert pick.val_accuracy == pick.val_episodes.merit


def test_inspect_shows_the_split_of_the_search(done):
    shown = CliRunner().invoke(app, ["data", "inspect", str(done.data), "--task=fewshot", "--json"])
    assert json.loads(shown.stdout)["split"]["reason"].startswith("7 classes train, 3 validate")


def test_an_upload_is_split_as_the_command_line_splits(done, tmp_path):
    shutil.make_archive(tmp_path / "upload", "zip", done.data)
    (tmp_path / unpacking.OPTIONS).write_text('{"task": "fewshot"}')
    dataset = unpacking.unpack(tmp_path).found[0]
    assert dataset.task == "fewshot"
    assert dataset.test.clips == done.view.dataset.clips["test"]


def test_its_bundle_learns_a_class(done, tmp_path):
    clips = done.data / WORDS[0]
    stapes.fewshot.enroll(done.bundle, clips, tmp_path / "taught", name="hello")
    assert stapes.predict(tmp_path / "taught", clips / "ann_1.wav")[0].label == "hello"


def test_show_keeps_the_two_thresholds_apart(done):
    shown = CliRunner().invoke(app, ["show", done.view.id, "--home", str(done.home)])
    text, found = " ".join(shown.output.split()), done.pick.test.episodes.open_set
    assert "The thresholds come from only 3 validation classes" in text
    assert "in 600 4-way 2-shot test episodes" in text
    for point, where in ((found.as_shipped, "the shipped"), (found.at_target, "one set on")):
        figures = f"{point.accuracy:.1%} with {point.unknown_accepted:.1%} of unknown clips"
        assert f"{figures} accepted, at {where}" in text


def test_its_report_shows_episodes_and_only_the_validation_classes(done, page, tmp_path):  # noqa: F811
    visit(page, stapes.report(done.view.id, tmp_path / "report.html", home=done.home).as_uri())
    expect(region(page, "Recommended")).to_contain_text("600 episodes, 4-way 2-shot")
    region(page, "Recommended").get_by_role("link").click()
    expect(region(page, "Test report")).to_contain_text("at the shipped threshold")
    expect(region(page, "Validation episodes")).to_contain_text("300 episodes, 3-way 2-shot")
    expect(page.locator(".matrix tbody th")).to_have_count(3)
