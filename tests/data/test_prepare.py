import json
import shutil
import zipfile

import numpy as np
import pytest

from data.recordings import names, word, write_encoded, write_set, write_wav, zip_folder
from stapes_core.blobs import BlobStore
from stapes_core.dataset import ClipIndex
from stapes_core.errors import StapesError
from stapes_datasets import files
from stapes_datasets.audio import load_window
from stapes_datasets.prepare import inspect, prepare, read_labelled
from stapes_datasets.synth import synthesize_numbers

CLIPS = names("{label}/{speaker}_{take}.wav", ("да", "нет"), [f"spk{n}" for n in range(12)], 2)


@pytest.fixture
def blobs(tmp_path):
    return BlobStore(tmp_path / "blobs")


@pytest.fixture
def folder(tmp_path):
    return write_set(tmp_path / "set", CLIPS)


def parts_of(dataset):
    return [part for part in (dataset.train, dataset.validation, dataset.test) if part]


def index_of(part, blobs):
    return ClipIndex.model_validate_json(blobs.path(part.index).read_bytes())


def test_stored_rows_are_what_prediction_and_evaluation_read(folder, blobs):
    long_take = np.pad(word("long", 0.3, 44_100), (90_000, 20_000))
    write_encoded(folder / "да/spk1_3.m4a", [long_take, long_take], 44_100, "aac")
    write_encoded(folder / "нет/spk2_3.mp3", word("short", 0.2, 8_000), 8_000, "libmp3lame")
    write_wav(folder / "_background_noise_/fan.wav", word("fan", 2))
    dataset, inspection = prepare(folder, blobs)
    assert inspection == inspect(folder)
    assert (dataset.labels, dataset.grouped_by) == (["да", "нет"], "speaker")
    assert dataset.recorded_rate_hz == 16_000
    assert np.load(blobs.path(dataset.noise)).shape == (32_000,)
    evaluated = {
        path: window
        for batch in read_labelled(folder, dataset.window_ms)
        for path, window in zip(batch.paths, batch.windows, strict=True)
    }
    for part in parts_of(dataset):
        index, rows = index_of(part, blobs), np.load(blobs.path(part.audio), mmap_mode="r")
        for row, path, label, group in zip(
            rows, index.paths, index.labels, index.groups, strict=True
        ):
            assert path.startswith(f"{dataset.labels[label]}/{group}_")
            assert np.array_equal(row, load_window(folder / path, dataset.window_ms))
            assert np.array_equal(row, evaluated.pop(path))
    assert not evaluated


def test_a_zip_gives_the_same_audio_as_its_folder(folder, blobs, tmp_path):
    archive = zip_folder(folder, tmp_path / "set.zip", prefix="wrapper/")
    with zipfile.ZipFile(archive, "a") as packed:
        packed.writestr("__MACOSX/wrapper/да/._spk1_1.wav", b"resource fork")
        packed.writestr("../да/spk1_9.wav", (folder / "да/spk1_1.wav").read_bytes())
    zipped, inspection = prepare(archive, blobs)
    plain, _ = prepare(folder, blobs)
    assert [part.audio for part in parts_of(zipped)] == [part.audio for part in parts_of(plain)]
    assert [item.reason for item in inspection.skipped] == ["it points outside the zip"]


def test_utf8_names_in_a_zip_that_does_not_flag_them(tmp_path):
    folder = write_set(tmp_path / "set", names("{label}/{speaker}_{take}.wav", ("QQQQ", "no")))
    archive = zip_folder(folder, tmp_path / "set.zip")
    archive.write_bytes(archive.read_bytes().replace(b"QQQQ/", "да/".encode()))
    assert inspect(archive).labels == {"no": 9, "да": 9}


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("MAX_FILES", "more than 1 files"),
        ("MAX_UNPACKED_BYTES", "unpacks to more"),
        ("MAX_MEMBER_BYTES", "unpacks to more"),
    ],
)
def test_limits_on_zips(folder, tmp_path, monkeypatch, limit, message):
    monkeypatch.setattr(files, limit, 1)
    with pytest.raises(StapesError, match=message):
        inspect(zip_folder(folder, tmp_path / "set.zip"))


def test_what_is_not_used_is_listed_with_a_reason(folder):
    (folder / "да/spk1_7.wav").touch()
    (folder / "да/spk1_8.flac").write_text("text")
    (folder / "README.md").write_text("text")
    write_wav(folder / "да/spk1_9.wav", np.zeros(8_000))
    write_wav(folder / "да/untitled.wav", word("untitled"))
    write_wav(folder / "да/spk3_5.wav", np.pad(word("да/spk3_1.wav"), 900))
    report = json.loads(inspect(folder).model_dump_json())
    assert (report["clips"], report["labels"]) == (50, {"да": 26, "нет": 24})
    assert {item["path"]: item["reason"] for item in report["skipped"]} == {
        "README.md": "not an audio file",
        "да/spk1_7.wav": "the file is empty",
        "да/spk1_8.flac": "no samples, or not audio at all",
        "да/spk1_9.wav": "every sample is zero",
    }
    assert {item["path"]: item["reason"] for item in report["left_out"]} == {
        "да/spk3_5.wav": "a copy of да/spk3_1.wav",
        "да/untitled.wav": "its speaker is unknown",
    }
    assert sum(report["split"][name]["clips"] for name in ("train", "validation", "test")) == 48


def test_a_copy_in_another_format_does_not_cross_a_split_by_clip(tmp_path, blobs):
    paths = names("{label}/{count}.wav")
    folder = write_set(tmp_path / "set", paths)
    for path in paths:
        samples = load_window(folder / path, 300) / 32768
        write_encoded(folder / path.replace(".wav", "00.flac"), [samples] * 2, 16_000, "flac")
    dataset, inspection = prepare(folder, blobs)
    rows = [row.tobytes() for part in parts_of(dataset) for row in np.load(blobs.path(part.audio))]
    assert len(rows) == len(set(rows)) == len(inspection.duplicates) == 18
    assert dataset.grouped_by == "clip"
    assert "No speaker could be told" in dataset.caveats[0]


def test_a_label_with_no_speakers_reaches_every_part(folder):
    found = inspect(write_set(folder, [f"silence/{number}.wav" for number in range(24)]))
    assert (found.split.grouped_by, len(found.speakers), found.left_out) == ("speaker", 12, [])
    assert [part.labels["silence"] for part in parts_of(found.split)] == [12, 6, 6]
    assert found.caveats == ["Clips of silence have no known speaker, and are split by clip."]


def test_an_own_split_keeps_its_speakers_when_one_file_has_none(tmp_path, blobs):
    train = names("train/{label}/{speaker}_{take}.wav")
    test = names("test/{label}/{speaker}_{take}.wav", speakers=["dave"])
    folder = write_set(tmp_path / "set", [*train, *test, "test/yes/untitled.wav"])
    dataset, inspection = prepare(folder, blobs)
    assert (dataset.grouped_by, inspection.split.own) == ("speaker", True)
    assert set(index_of(dataset.test, blobs).paths) == {*test, "test/yes/untitled.wav"}
    assert any("no known speaker" in caveat for caveat in dataset.caveats)
    assert "only one speaker" in dataset.caveats[0]


def test_a_label_with_no_usable_file_is_a_problem(folder):
    write_wav(folder / "silence/spk1_1.wav", np.zeros(8_000))
    (problem,) = inspect(folder).problems
    assert "No file of silence is usable (silence/spk1_1.wav: every sample is zero)" in problem


@pytest.mark.parametrize(("common", "unequal"), [(12, False), (13, True)])
def test_unequal_labels(tmp_path, blobs, common, unequal):
    paths = [f"wake/{n}.wav" for n in range(6)] + [f"other/{n}.wav" for n in range(common)]
    dataset, _ = prepare(write_set(tmp_path / "set", paths), blobs)
    assert dataset.unequal_labels == unequal
    assert any("other has 13 clips and wake has 6" in text for text in dataset.caveats) == unequal


@pytest.mark.parametrize(("words", "uncut"), [(2, False), (6, True)])
def test_files_of_many_takes_seem_to_need_cutting_up(tmp_path, words, uncut):
    for path in names("{label}/{count}.wav"):
        write_wav(tmp_path / path, np.tile(np.pad(word(path), 4_000), words))
    assert any("cutting up" in text for text in inspect(tmp_path).caveats) == uncut


def test_reasons_are_sentences(folder):
    for found in (inspect(folder), inspect(folder, "{label}/*", window_ms=300)):
        for reason in (found.speakers_reason, found.window_reason, found.split.reason):
            assert reason[0].isupper()
            assert reason.endswith(".")


def test_evaluation_on_other_labels_names_the_models(folder):
    with pytest.raises(StapesError, match=r"model's labels \(go, stop\).*да, нет"):
        list(read_labelled(folder, 500, known_labels=["stop", "go"]))


@pytest.mark.parametrize(
    ("paths", "cause"),
    [
        (names("{label}/{speaker}_{take}.wav", ["yes"], takes=9), r"only one label \(yes\)"),
        (names("{label}/{speaker}.wav", takes=1), "Too few clips.*no has 3"),
        (names("{label}/{take}.wav", takes=5), "Too few clips: there are 10"),
        (
            names("train/{label}/{count}.wav") | names("test/{label}/{count}.wav", ["up"]),
            "no training clips of up",
        ),
    ],
)
def test_unusable_sets_are_reported_by_inspect_and_refused_by_prepare(
    tmp_path, blobs, paths, cause
):
    folder = write_set(tmp_path / "set", paths)
    with pytest.raises(StapesError, match=cause) as error:
        prepare(folder, blobs)
    assert inspect(folder).problems == [str(error.value)]
    assert not list(blobs.root.iterdir())


@pytest.mark.parametrize(
    ("name", "source", "cause"),
    [
        ("a.txt", "missing", "does not exist"),
        ("a.txt", ".", "no audio"),
        ("yes/a.wav", ".", "no usable audio.*yes/a.wav: not audio"),
        ("a.zip", "a.zip", "not a folder, a CSV manifest or a readable zip"),
    ],
)
def test_no_audio_is_an_error(tmp_path, name, source, cause):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("text")
    with pytest.raises(StapesError, match=cause):
        inspect(tmp_path / source)


def test_the_window_can_be_given(folder, blobs):
    dataset, inspection = prepare(folder, blobs, window_ms=200)
    assert np.load(blobs.path(dataset.test.audio)).shape == (12, 3_200)
    assert inspection.cropped_clips == 48
    with pytest.raises(StapesError, match="multiple of 10"):
        inspect(folder, window_ms=205)


def test_evaluation_uses_the_models_spelling_and_skips_other_labels(folder):
    shutil.copytree(folder / "да", folder / "может")
    windows = read_labelled(folder, 500, known_labels=["ДА", "нет"])
    assert {label for batch in windows for label in batch.labels} == {"ДА", "нет"}
    assert {item.reason for item in windows.skipped} == {"the model has no label 'может'"}


def test_synthetic_numbers_are_repeatable_and_split_by_voice(tmp_path):
    def synthesize(name, seed):
        synthesize_numbers(tmp_path / name, [0, 1, 71], voices=12, takes=2, seed=seed)
        return [path.read_bytes() for path in sorted((tmp_path / name).rglob("*.wav"))]

    assert synthesize("a", 0) == synthesize("b", 0) != synthesize("c", 1)
    inspection = inspect(tmp_path / "a")
    assert inspection.labels == {"0": 24, "1": 24, "71": 24}
    assert list(inspection.speakers.values()) == [6] * 12
    assert inspection.split.grouped_by == "speaker"
    assert not (inspection.duplicates or inspection.skipped or inspection.caveats)


@pytest.mark.parametrize(
    ("name", "clips", "labels", "groups", "kind", "window_ms"),
    [
        ("fsdd", 3000, 10, 6, "speakers", range(600, 1001)),
        ("arabic-commands", 4800, 40, 24, "speakers", [1000]),
        ("esc-10", 400, 10, 304, "recordings", [5000]),
    ],
)
def test_public_sets(shared_data, name, clips, labels, groups, kind, window_ms):
    found = inspect(shared_data / name)
    assert (found.clips, len(found.labels), len(found.speakers)) == (clips, labels, groups)
    assert found.speakers_are == kind
    assert found.window_ms in window_ms
    parts = parts_of(found.split)
    assert len(parts) == (3 if groups >= 12 else 2)
    assert sum(len(part.speakers) for part in parts) == groups
    assert all(len(part.labels) == labels for part in parts)
