import json
import os
import shutil
import subprocess

import pytest

import stapes
from end_to_end.commands import document, run
from stapes_datasets.synth import synthesize_numbers
from stapes_firmware.image.intel_hex import read_hex


@pytest.fixture(scope="module")
def bundle(finished, home, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "my model"
    document("export", finished["id"], "-o", folder, "--home", home)
    return folder


def test_a_search_gives_measured_picks_that_have_learnt(finished):
    assert (finished["state"], finished["engine"]) == ("done", "compiled")
    counts = finished["counts"]
    assert (counts["trained"], counts["measured"], counts["failed"]) == (18, 18, 0)
    assert counts["proposed"] == 18 + counts["screened"] + counts["duplicate"] + counts["rejected"]
    assert set(finished["picks"]) == {"recommended", "fittest", "accurate", "fastest"}
    picked = {pick["id"] for pick in finished["picks"].values()}
    for candidate in [*finished["front"], *finished["picks"].values()]:
        assert (candidate["test_accuracy"] is not None) == (candidate["id"] in picked)
        assert candidate["origin"] == {"latency": "modelled", "energy": "modelled"}
        assert candidate["latency_ms"] == pytest.approx(candidate["cycles"] / 64_000)
        assert 0 < candidate["fitness"] <= 1
        assert min(candidate[name] for name in ("energy_mj", "flash_bytes", "ram_bytes")) > 0
    assert finished["picks"]["accurate"]["test_accuracy"] > 0.8


def test_list_and_show_agree_with_the_search_from_the_shell_and_python(finished, home):
    assert document("--home", home, "show", finished["id"]) == finished
    assert document("list", "--home", home) == [finished]
    assert document("resume", finished["id"], "--home", home) == finished
    assert stapes.show(finished["id"], home=home).model_dump(mode="json") == finished
    text = run("show", finished["id"], "--home", home).stdout
    assert all(word in text for word in (*finished["picks"], "modelled", "95% interval"))
    assert finished["id"] in run("list", "--home", home).stdout


def test_the_bundle_is_the_model_that_was_scored_and_measured(finished, bundle, recordings):
    pick = finished["picks"]["recommended"]
    assert json.loads((bundle / "model.json").read_text())["model_sha256"] == pick["model"]
    assert len(read_hex((bundle / "firmware.hex").read_text())) == pick["flash_bytes"]

    evaluation, split = document("evaluate", bundle, recordings), stapes.inspect(recordings).split
    assert evaluation["clips"] == 4 * 18 * 3
    each = {name: score["accuracy"] for name, score in evaluation["per_speaker"].items()}
    assert {name: each[name] for name in split.test.speakers} == pick["test"]["speakers"]
    validation = [each[name] for name in split.validation.speakers]
    assert sum(validation) / len(validation) == pytest.approx(pick["val_accuracy"])

    files = sorted(recordings.rglob("*.wav"))
    labels = [prediction["label"] for prediction in document("predict", bundle, *files)]
    assert labels == [prediction.label for prediction in stapes.predict(bundle, files)]
    right = sum(label == file.parent.name for label, file in zip(labels, files, strict=True))
    assert right / len(files) == evaluation["accuracy"]
    assert "Accuracy" in run("evaluate", bundle, recordings).stdout


@pytest.mark.skipif(not shutil.which("cc"), reason="no system C compiler")
def test_the_c_library_passes_its_own_test(bundle, tmp_path):
    sources = sorted((bundle / "c").glob("*.c"))
    subprocess.run(["cc", *sources, "-o", tmp_path / "test"], check=True)
    assert subprocess.run([tmp_path / "test"]).returncode == 0


def test_any_measured_candidate_can_be_exported(finished, home, tmp_path):
    folder = stapes.export(finished["id"], tmp_path, pick=1, home=home)
    assert json.loads((folder / "model.json").read_text())["candidate"]["id"] == 1


def test_few_speakers_are_held_out_in_turn(tmp_path):
    synthesize_numbers(tmp_path / "data", range(3), voices=3, takes=4)
    options = {"population": 2, "generations": 1, "epochs": 1, "final_epochs": 3, "finalists": 1}
    result = stapes.search(tmp_path / "data", home=tmp_path, workers=1, **options)
    test = result.picks["recommended"].test
    assert (test.method, test.clips, len(test.speakers)) == ("each_speaker_held_out", 36, 3)
    assert result.caveats


def test_inspect_says_what_it_found(recordings):
    found = document("data", "inspect", recordings)
    assert (found["clips"], found["skipped"]) == (216, [])
    assert (len(found["labels"]), len(found["speakers"])) == (4, 18)
    text = run("data", "inspect", recordings).stdout
    assert all(word in text for word in ("Window", "Speakers", "validation", "voice01"))


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ("search NOWHERE", "NOWHERE"),
        ("search ONE_LABEL", "label"),
        ("search DATA --population 1", "population"),
        ("search DATA --strategy best", "Known here: default, fitness"),
        ("search DATA --max-flash-kb 2", "smallest network"),
        ("search DATA --config NOWHERE", "config file"),
        ("show nope", "no search"),
        ("resume nope", "no search"),
        ("export ID -o OUT --pick best", "recommended"),
        ("export ID -o OUT --pick 9999", "no candidate 9999"),
        ("cancel ID", "already ended"),
        ("predict NOWHERE x.wav", "NOWHERE"),
        ("list --url localhost", "not an address"),
    ],
)
def test_mistakes_get_one_clear_message(finished, home, recordings, tmp_path, arguments, told):
    words = {
        "DATA": recordings,
        "ONE_LABEL": recordings / "0",
        "ID": finished["id"],
        "OUT": tmp_path,
    }
    done = run(*(words.get(word, word) for word in arguments.split()), "--home", home)
    assert (done.returncode, done.stdout) == (1, "")
    assert told in done.stderr.rpartition("Error: ")[2]
    assert "Traceback" not in done.stderr
    assert len(stapes.list_searches(home=home)) == 1


def test_a_rare_label_counts_as_much_as_a_common_one(recordings, tmp_path):
    for file in recordings.rglob("*.wav"):
        word = file.parent.name
        if word != "0" or file.stem.endswith("_1"):
            folder = tmp_path / "data" / ("wake" if word == "0" else "other")
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, folder / f"{file.stem}{word}.wav")
    options = {"population": 3, "generations": 1, "epochs": 4, "final_epochs": 15, "finalists": 1}
    result = stapes.search(tmp_path / "data", home=tmp_path, workers=1, **options)
    test = result.picks["recommended"].test
    assert test.labels["wake"] > 0.5
    assert test.accuracy == pytest.approx(sum(test.labels.values()) / 2)
    assert any("mean over labels" in caveat for caveat in result.caveats)


@pytest.mark.parametrize("arguments", [[], ["--least-ram"]])
def test_the_exported_model_can_be_profiled_and_compiled(bundle, finished, tmp_path, arguments):
    found = document("profile", bundle / "model.tflite", *arguments)
    assert found["origin"] == "modelled"
    assert (
        0.9 * found["cycles"] < sum(layer["cycles"] for layer in found["layers"]) <= found["cycles"]
    )
    assert found["flash_bytes"] < finished["picks"]["recommended"]["flash_bytes"]
    assert "CONV_2D" in run("profile", bundle / "model.tflite", *arguments).stdout
    document("compile", bundle / "model.tflite", "-o", tmp_path, "--prefix", "mine", *arguments)
    assert "mine_network_run" in (tmp_path / "mine_network.h").read_text()


def test_the_tflm_engine_says_what_it_lacks(recordings, tmp_path, monkeypatch):
    monkeypatch.delenv("STAPES_TFLM_LIBRARY", raising=False)
    with pytest.raises(stapes.StapesError, match="STAPES_TFLM_LIBRARY"):
        stapes.search(recordings, engine="tflm", home=tmp_path)
    assert stapes.list_searches(home=tmp_path) == []


@pytest.mark.skipif(not os.environ.get("STAPES_TFLM_LIBRARY"), reason="no TFLite Micro library")
def test_a_search_on_the_tflm_engine_exports_the_image_that_it_measured(recordings, tmp_path):
    options = {"population": 4, "generations": 1, "epochs": 2, "final_epochs": 5}
    result = stapes.search(recordings, engine="tflm", home=tmp_path, **options)
    assert (result.state, result.engine, result.counts.failed) == ("done", "tflm", 0)
    pick, folder = (
        result.picks["recommended"],
        stapes.export(result.id, tmp_path / "b", home=tmp_path),
    )
    assert len(read_hex((folder / "firmware.hex").read_text())) == pick.flash_bytes
    assert set(document("profile", folder / "model.tflite")["engines"]) == {"compiled", "tflm"}
