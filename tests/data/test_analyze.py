import io
import shutil

import numpy as np
import pytest

import needs
from data.recordings import names, word, write_encoded, write_set, write_wav
from stapes import data
from stapes_core.errors import StapesError
from stapes_datasets.audio import load_audio
from stapes_datasets.layouts.detect import open_listing

librosa = pytest.importorskip("librosa")
findings = pytest.importorskip("stapes_datasets.analysis.findings")
measures = pytest.importorskip("stapes_datasets.analysis.measures")
neighbours = pytest.importorskip("stapes_datasets.analysis.neighbours")
pitch = pytest.importorskip("stapes_datasets.analysis.pitch")
spectrogram = pytest.importorskip("stapes_datasets.spectrogram")
study = pytest.importorskip("stapes_datasets.analysis.study")


def faults(folder):
    with open_listing(folder) as listing:
        found, unchecked = findings.find_faults(study.measure_all(listing.entries, 0)[0], 0)
    assert not unchecked
    return found


@pytest.mark.parametrize("seed", range(3))
def test_pitch_and_spectrogram_equal_librosas(seed):
    rng = np.random.default_rng(seed)
    glide = np.cumsum(np.geomspace(*rng.uniform(70, 400, 2), 2_500)) / 11_025
    voice = 0.3 * (glide % 1 - 0.5) + rng.normal(0, 0.02 * seed, len(glide))
    samples = np.concatenate([rng.normal(0, 0.01, 600), voice, np.zeros(900)]).astype(np.float32)
    for ours in (pitch.PAPER, pitch.STANDARD):
        settings = {"fmin": ours.lowest_hz, "fmax": ours.highest_hz, "frame_length": 512}
        expected = librosa.pyin(samples, sr=11_025, n_thresholds=ours.thresholds, **settings)[0]
        assert not np.isnan(expected).all()
        np.testing.assert_allclose(ours.track_hz(samples), expected)
    points = librosa.resample(samples, orig_sr=len(samples), target_sr=8_000, res_type="fft")
    mel = librosa.feature.melspectrogram(y=points, sr=8_000, n_fft=1024, hop_length=256)
    expected = librosa.power_to_db(mel, ref=np.max)
    np.testing.assert_allclose(spectrogram.paper_spectrogram(samples), expected, atol=0.01)


def test_neighbours_are_exact(monkeypatch):
    monkeypatch.setattr(neighbours, "_DISTANCES_AT_ONCE", 350)
    rows = np.random.default_rng(0).normal(size=(50, 8)).astype(np.float32)
    expected = np.linalg.norm(rows[:, None] - rows, axis=2)
    indices, distances = neighbours.nearest(rows, 5)
    assert np.array_equal(indices, expected.argsort(axis=1)[:, :5])
    np.testing.assert_allclose(distances, np.sort(expected, axis=1)[:, :5], atol=1e-4)


@pytest.mark.parametrize(
    ("samples", "clipped"),
    [
        (np.sin(np.arange(8_000) / 23), False),
        (word("a") / np.abs(word("a")).max(), False),
        (4 * word("a"), True),
        (0.5 * np.clip(6 * word("a"), -1, 1), True),
        (np.zeros(1), False),
    ],
    ids=["full-scale tone", "normalised", "overdriven", "turned down after", "one sample"],
)
def test_clipping(tmp_path, samples, clipped):
    found, _ = measures.measure(io.BytesIO(write_wav(tmp_path / "a.wav", samples).read_bytes()))
    assert (found.clipped_share >= findings.CLIPPED_SHARE) == clipped


def test_planted_faults_are_found_in_real_speech(shared_data, tmp_path):
    rng = np.random.default_rng(0)
    for path in sorted((shared_data / "fsdd").rglob("*_1[0-5].wav")):
        shutil.copyfile(path, tmp_path / path.name)

    def samples(name):
        return load_audio(tmp_path / name).pcm / 32768

    people = ("george", "jackson", "lucas", "nicolas", "theo", "yweweler")
    moved = {f"{(n + 3) % 10}_{people[n % 6]}_90.wav": n for n in range(10)}
    for name, digit in moved.items():
        (tmp_path / f"{digit}_{people[digit % 6]}_10.wav").rename(tmp_path / name)
    loud = samples("1_lucas_11.wav")
    write_wav(tmp_path / "1_lucas_11.wav", 3 * loud / np.abs(loud).max())
    write_wav(tmp_path / "2_theo_11.wav", np.zeros(8_000))
    write_wav(tmp_path / "3_george_11.wav", rng.normal(0, 0.01, 8_000))
    shutil.copyfile(tmp_path / "4_theo_12.wav", tmp_path / "4_theo_91.wav")
    write_encoded(tmp_path / "5_lucas_91.mp3", samples("5_lucas_12.wav") / 2, 16_000, "libmp3lame")

    found = faults(tmp_path)
    wrong = {f.paths[0]: int(f.suggested_label) for f in found if f.kind == "wrong label"}
    assert len(wrong.items() & moved.items()) >= 8
    assert len(wrong.keys() - moved.keys()) <= 3
    assert [(f.kind, *f.paths) for f in found if f.kind != "wrong label"] == [
        ("silence", "2_theo_11.wav"),
        ("silence", "3_george_11.wav"),
        ("clipping", "1_lucas_11.wav"),
        ("duplicate", "4_theo_12.wav", "4_theo_91.wav"),
        ("duplicate", "5_lucas_12.wav", "5_lucas_91.mp3"),
    ]


def test_the_report_works_offline_and_shows_names_as_text(tmp_path):
    chromium = needs.program("chromium")
    playwright = pytest.importorskip("playwright.sync_api")
    labels = ["<b>yes</b>", "</script><img src=x onerror=alert(1)>no", "stop"]
    folder = tmp_path / "set"
    data.synth(folder, words=labels[:2], voices=2, takes=5, languages=["en", "de"], rate_hz=16_000)
    data.synth(folder, words=labels[2:], voices=2, takes=1, rate_hz=16_000)
    (folder / "stop/Alice_english_1.wav").write_text("damaged")
    found = data.analyze(folder, tmp_path / "report.html")
    assert [finding.kind for finding in found.findings] == ["unreadable", "imbalance", "imbalance"]
    assert found.standard_f0_hz["Anton"].mean < 150 < found.standard_f0_hz["Alice"].mean
    lengths_s = found.length_s["german"]
    assert lengths_s[labels[0]].mean < lengths_s[labels[1]].mean

    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()
        events = []
        for name in ("pageerror", "dialog", "request"):
            page.on(name, lambda event: events.append(getattr(event, "url", event)))
        page.goto((tmp_path / "report.html").as_uri(), timeout=120_000)
        assert events == [page.url]
        for by in ("language", "speaker", "label"):
            assert page.locator(f"#map-{by} .scatterlayer .point").count() == found.clips == 41
        assert labels[0] in page.locator("#lengths .xtick").all_text_contents()
        assert page.locator("#pitches .xtick").all_text_contents() == ["Anton", "Alice"]
        assert "onerror" in page.locator("details").last.locator("..").inner_text()


def test_a_set_too_small_to_map_or_check(tmp_path):
    folder = write_set(tmp_path / "set", names("{label}/{count}.wav", speakers="a", takes=1))
    found = data.analyze(folder, tmp_path / "a.html")
    assert (found.clips, found.labels_checked, len(found.notes)) == (2, False, 2)
    with pytest.raises(StapesError, match=r"ending in \.html"):
        data.analyze(folder, folder / "yes/1.wav")
