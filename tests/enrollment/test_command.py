"""`stapes fewshot enroll`, and `predict` and `evaluate` on what it writes."""

import json
import shutil

import numpy as np
import pytest
import serial
from typer.testing import CliRunner

import stapes
from bundle.models import export, random_graph
from data.recordings import write_wav
from stapes.cli import app
from stapes_agent.enroll import BoardClasses
from stapes_agent.hardware.wear import WearLedger
from stapes_agent.link import Link
from stapes_core.errors import StapesError
from stapes_firmware.bundle import Bundle
from stapes_firmware.enrollment.host import HostClasses
from stapes_firmware.enrollment.layout import storage_bytes
from stapes_firmware.image.intel_hex import read_hex
from stapes_firmware.nor_flash import NorFlash

enroll = stapes.fewshot.enroll
STORAGE_BYTES = storage_bytes(3, 3)


def run(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)))
    assert done.exit_code == 0, done.exception
    return done.stdout


def files_of(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder): file.read_bytes() for file in files}


def sums_in(bundle, storage):
    stored = HostClasses(bundle.encoder, NorFlash(bytearray(storage))).open().prototypes()
    return {each.name: each.sum for each in stored.values()}


@pytest.fixture
def folder(lab, tmp_path):
    return shutil.copytree(lab / "enrolled", tmp_path / "bundle")


def test_enrolled_words_are_recognized_in_other_takes(lab):
    scored = json.loads(run("evaluate", lab / "enrolled", lab / "others", "--json"))
    assert (scored["accuracy"], scored["clips"], scored["example_clips"]) == (1, 6, 0)
    (found,) = json.loads(run("predict", lab / "enrolled", lab / "others/médio/0.wav", "--json"))
    assert found["label"] == "médio"
    assert found["threshold"] == scored["thresholds"]["médio"] == 15_403 / 16_384
    assert found["similarity"] == max(found["similarities"].values())
    assert "6 of the clips are the enrolled" in run("evaluate", lab / "enrolled", lab / "words")


def test_the_firmware_ships_with_the_classes_and_the_report_is_kept(lab):
    bundle = Bundle.load(lab / "enrolled")
    storage = read_hex((lab / "enrolled/firmware.hex").read_text())[-STORAGE_BYTES:]
    assert sums_in(bundle, storage) == {each.name: each.sum for each in bundle.classes}
    assert bundle.manifest.model_extra == {"candidate": {"val_accuracy": 0.9}}


def test_a_removed_word_is_rejected_until_the_threshold_is_lowered(lab, folder):
    clip = lab / "others/high/0.wav"
    assert "2 of at most 3" in run("fewshot", "enroll", folder, "--remove", "HIGH", "-o", folder)
    assert "(none of them)" in run("predict", folder, clip)
    scored = stapes.evaluate(folder, lab / "others")
    assert (scored.accuracy, scored.unknown_clips, scored.unknown_accepted) == (1, 2, 0)
    enroll(folder, None, folder, threshold=-1)
    assert stapes.evaluate(folder, lab / "others").unknown_accepted == 1
    assert enroll(folder, None, folder, calibrated=True).thresholds["low"] == 15_402 / 16_384


def test_a_rejected_clip_of_an_enrolled_word_is_wrong(lab, folder, tmp_path):
    enroll(folder, None, folder, remove=["high"])
    for source, label in (("high", "low"), ("médio", "médio")):
        shutil.copytree(lab / "others" / source, tmp_path / "set" / label)
    scored = stapes.evaluate(folder, tmp_path / "set")
    assert (scored.accuracy, scored.rejected) == (0.5, {"low": 2, "médio": 0})


def test_clip_by_clip_gives_the_same_bundle_and_no_clip_counts_twice(lab, folder):
    enroll(folder, lab / "words/low/1.wav", folder, name="low", remove=["low"])
    again = enroll(folder, lab / "words", folder)
    assert (again.added, len(again.skipped)) == ({"low": 1}, 5)
    assert not [caveat for caveat in again.caveats if "sound" in caveat]
    assert files_of(folder) == files_of(lab / "enrolled")


def test_the_emulated_board_gives_the_same_bundle(lab, tmp_path):
    arguments = lab / "encoder", lab / "words", "-o", tmp_path, "--emulate", "--json"
    cost = json.loads(run("fewshot", "enroll", *arguments))["cost"]
    assert files_of(tmp_path) == files_of(lab / "enrolled")
    assert cost["origin"] == "modelled"
    assert 0 < cost["update_cycles"] < cost["cycles"]
    assert cost["flash_ms"] == pytest.approx(85 + (16 + 6 * 24) * 0.041, rel=0.01)


@pytest.mark.parametrize("flasher", ["pyocd", "nrfutil"])
def test_a_real_board_gives_the_same_bundle_and_keeps_its_classes(lab, folder, rig, flasher):
    kit = rig.add_kit()
    options = {"remove": ["low"], "port": kit.ports[-1], "flasher": flasher}
    done = enroll(folder, lab / "words", folder, **options)
    assert (done.added, done.cost.origin) == ({"low": 2}, "measured")
    assert files_of(folder) == files_of(lab / "enrolled")
    assert WearLedger(kit.device_id, budget=1).erases.tolist() == kit.erases.tolist()
    kit.power(False)
    kit.power(True)
    with serial.Serial(kit.ports[-1], timeout=5) as port:
        storage = BoardClasses(Link(port, 522), STORAGE_BYTES).storage()
    bundle = Bundle.load(folder)
    assert sums_in(bundle, storage) == {each.name: each.sum for each in bundle.classes}
    assert storage != read_hex((folder / "firmware.hex").read_text())[-STORAGE_BYTES:]


def test_room_is_made_for_a_word_in_a_folder_of_its_own(lab, folder, tmp_path):
    shutil.copytree(lab / "others/low", tmp_path / "new/hum")
    (tmp_path / "new/hum/2.wav").write_bytes(b"not audio")
    with pytest.raises(StapesError, match=r"room for 3 classes.*hum.*--most-classes"):
        enroll(folder, tmp_path / "new", folder)
    write_wav(tmp_path / "new/hum/3.wav", 0.3 * np.sin(np.arange(24_000) * 2 * np.pi / 80))
    said = run("fewshot", "enroll", folder, tmp_path / "new", "-o", folder, "--most-classes", 40)
    assert "confused: 'hum' and 'low'." in " ".join(said.split())
    assert "lasts longer in hum/3.wav." in " ".join(said.split())
    assert Bundle.load(folder).labels == ["high", "hum", "low", "médio"]
    assert "MOST_CLASSES 40" in (folder / "c/stapes_enrollment.h").read_text()


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (None, {}, "nothing to do"),
        (None, {"remove": ["lo"]}, "no class 'lo'.*high, low"),
        (None, {"threshold": float("nan")}, "from -1 to 1"),
        (None, {"most_classes": 2}, "holds 3 classes"),
        (None, {"most_classes": 256}, "1 to 255"),
        ("nowhere", {}, "nowhere"),
        ("silent.wav", {}, "--name"),
        ("silent.wav", {"name": "low", "remove": ["low"]}, "every sample is zero"),
        ("silent.wav", {"name": "é" * 32, "remove": ["low"]}, "64 bytes"),
        ("silent.wav", {"name": " "}, "needs a name"),
        ("copy.wav", {"name": "médio"}, "example of 'low'.*'médio' too"),
        ("copy.wav", {"name": "new", "remove": ["high"]}, "example of 'low'.*'new' too"),
        ("session.wav", {"name": "low"}, "whole recording.*stapes data segment"),
        (None, {"threshold": 0.5, "calibrated": True}, "not both"),
        ("silent.wav", {"emulate": True, "port": "any"}, "not both"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(lab, folder, tmp_path, data, options, cause):
    write_wav(tmp_path / "silent.wav", np.zeros(8000))
    shutil.copy(lab / "words/low/0.wav", tmp_path / "copy.wav")
    write_wav(tmp_path / "session.wav", np.tile(np.pad(0.3 * np.sin(np.arange(4000)), 6000), 5))
    with pytest.raises(StapesError, match=cause):
        enroll(folder, data and tmp_path / data, folder, **options)
    assert files_of(folder) == files_of(lab / "enrolled")


def test_a_folder_of_the_users_own_is_not_written_over(lab, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(StapesError, match="is there already"):
        enroll(lab / "encoder", lab / "words", tmp_path)


def test_the_wrong_kind_of_bundle_says_what_to_do(lab, folder):
    with pytest.raises(StapesError, match="no class yet"):
        stapes.predict(lab / "encoder", lab / "words/low/0.wav")
    export(folder, random_graph())
    assert not list(folder.glob("c/*enrollment*"))
    with pytest.raises(StapesError, match="--task fewshot"):
        enroll(folder, lab / "words", folder)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda fields: fields["prototypes"].update(encoder_id="00"), "another encoder"),
        (lambda fields: fields["prototypes"]["classes"][0].update(sum=[2**31] * 3), "no sum"),
        (lambda fields: fields["prototypes"]["classes"][0]["sum"].pop(), "no sum"),
        (lambda fields: fields["labels"].reverse(), "not the names"),
        (lambda fields: fields.pop("prototypes"), "come together"),
    ],
)
def test_damaged_prototypes_are_refused(folder, edit, cause):
    fields = json.loads((folder / "model.json").read_bytes())
    edit(fields)
    (folder / "model.json").write_text(json.dumps(fields))
    with pytest.raises(StapesError, match=cause):
        Bundle.load(folder)
