import json
import subprocess
import sys
import tracemalloc
import wave

import numpy as np
import pytest

from data.recordings import write_encoded, write_wav
from stapes import data
from stapes_core.errors import StapesError
from stapes_datasets.audio import load_audio

RATE_HZ = 16_000
FRENCH = [(0.5, 0.8, "vingt"), (1.2, 1.5, "vingt"), (1.5, 1.6, "et"), (1.7, 1.9, "un")]
FRENCH += [(2.4, 2.8, "Zéro")]
JOINED = [("20", 0.5, 0.8), ("21", 1.2, 1.9), ("0", 2.4, 2.8)]


def vowel(length_s=0.3, level=0.2, pitch_hz=130):
    time = np.arange(round(length_s * RATE_HZ)) / RATE_HZ
    harmonics = sum(np.sin(2 * np.pi * pitch_hz * n * time) / n for n in range(1, 12))
    return level * harmonics * np.minimum(1, np.minimum(time, length_s - time) / 0.02)


def recording(path, starts_s, sounds=None, noise=0.002):
    samples = np.random.default_rng(0).normal(0, noise, round((max(starts_s) + 1.5) * RATE_HZ))
    for index, start_s in enumerate(starts_s):
        sound = (sounds or {}).get(index, vowel(pitch_hz=110 + 7 * index))
        samples[round(start_s * RATE_HZ) :][: len(sound)] += sound
    return write_wav(path / "take.wav", samples)


def spans(result):
    return [(item.label, item.start_s, item.end_s) for item in result.segments]


def assert_covers(result, expected_s):
    for item, (start_s, end_s) in zip(result.segments, expected_s, strict=True):
        assert start_s - 0.2 < item.start_s < start_s and end_s < item.end_s < end_s + 0.2


def test_words_are_cut_whole_and_load_as_a_set(tmp_path):
    starts_s = [0.5, 1.4, 2.5, 3.3, 4.4]
    hiss = np.diff(np.random.default_rng(1).normal(0, 0.03, 1_601))
    six = np.concatenate([vowel(0.2), np.zeros(1_600), hiss])
    click = np.r_[np.zeros(10_000), 0.9]
    source = recording(tmp_path, starts_s, {1: six, 2: vowel(level=0.03), 4: vowel()})
    write_wav(source, load_audio(source).pcm / 32768 + np.pad(click, (75_000, 9_399)))
    folder, words = tmp_path / "set", "yes,six,a/b,yes,test"
    result = data.segment(source, folder, words, speaker="Ann Lee")
    assert_covers(result, [(s, s + (0.4 if s == 1.4 else 0.3)) for s in starts_s])
    first = result.segments[0]
    clip, whole = load_audio(folder / first.path).pcm, load_audio(source).pcm
    cut = whole[round(first.start_s * RATE_HZ) : round(first.end_s * RATE_HZ)]
    assert np.array_equal(clip, np.pad(cut, (0, 3_200)))
    assert data.segment(source, folder, words, speaker="Ann Lee") == result
    with pytest.raises(StapesError, match="another cut of this recording"):
        data.segment(source, folder, "no,six,a/b,yes,test", speaker="Ann Lee")
    data.segment(recording(tmp_path, [0.5]), folder, "yes", speaker="Ann Lee")
    found = data.inspect(folder)
    assert found.labels == {"a/b": 1, "six": 1, "test": 1, "yes": 3}
    assert (found.speakers, found.skipped) == ({"Ann Lee": 6}, [])


@pytest.mark.parametrize("speakers", [("speaker 1", "speaker 2"), ("Anna Berg", "Anna", "P01")])
def test_moved_and_added_clips_keep_their_speakers(tmp_path, speakers):
    folder = tmp_path / "set"
    for index, speaker in enumerate(speakers):
        sounds = {word: vowel(pitch_hz=110 + 40 * index + 9 * word) for word in range(3)}
        source = recording(tmp_path, [0.5, 1.5, 2.5], sounds)
        data.segment(source, folder, "go,stop,up", speaker=speaker)
    (folder / "stop").rename(folder / "halt")
    (folder / "up" / f"{speakers[0]}_1.wav").rename(folder / "go" / f"{speakers[0]}_1 (2).wav")
    (folder / "go" / f"{speakers[0]}_1.wav").rename(folder / "up" / f"{speakers[0]} again.wav")
    found = data.inspect(folder)
    assert found.speakers == dict.fromkeys(speakers, 3)
    assert found.labels == dict.fromkeys(("go", "halt", "up"), len(speakers))


def test_marks_may_be_spelled_as_people_type(tmp_path):
    (marks := tmp_path / "marks").write_text("0.5\t1\tquatre-vingt\n2\t2.4\tzwoelf\n")
    cut = data.segment(recording(tmp_path, [2]), tmp_path / "set", "80,12", marks=marks)
    assert spans(cut) == [("80", 0.5, 1), ("12", 2, 2.4)]


def test_pauses_within_compounds_are_bridged(tmp_path):
    source = recording(tmp_path, [0.5, 1.6, 2.15, 2.7, 3.8])
    result = data.segment(source, tmp_path / "set", "20,21,22", language="french")
    assert_covers(result, [(0.5, 0.8), (1.6, 3.0), (3.8, 4.1)])
    with pytest.raises(StapesError, match=r"5 segment\(s\) were found for 3"):
        data.segment(source, tmp_path / "other", "vingt et un,un,deux")


@pytest.mark.parametrize(
    ("starts_s", "sounds", "where"),
    [
        ([1, 2, 3, 5, 6], {}, r"3\.\d\d s \(near 'c'\): the pause after segment 3"),
        ([1, 2, 3, 3.34, 4.3, 5.3], {}, r"near 'c'\): segment 3 lasts 0\.6"),
        ([1, 2, 3, 3.6, 4.6, 5.6, 6.6], {3: vowel(0.15, 0.1)}, r"3\.\d\d s.*segment 4 is faint"),
        ([1, 2, 2.34, 3.3, 4.3, 5.3, 6.3], {4: vowel(0.12, 0.1)}, "one seems to be extra"),
    ],
)
def test_a_mismatch_says_where_and_writes_no_clip(tmp_path, starts_s, sounds, where):
    with pytest.raises(StapesError, match=where):
        data.segment(recording(tmp_path, starts_s, sounds), tmp_path / "set", "a,b,c,d,e,f")
    assert not list((tmp_path / "set").rglob("*.wav"))


def test_the_draft_labels_can_be_corrected_and_used(tmp_path):
    source, folder = recording(tmp_path, [1, 2, 3]), tmp_path / "set"
    draft = folder / "take.labels.txt"
    with pytest.raises(StapesError, match=r"take\.labels\.txt"):
        data.segment(source, folder, "a,b")
    draft.write_text("".join(draft.read_text().splitlines(keepends=True)[::2]))
    with pytest.raises(StapesError, match=r"take\.labels-2\.txt"):
        data.segment(source, folder, "a,b")
    assert_covers(data.segment(source, folder, "a,b", marks=draft), [(1, 1.3), (3, 3.3)])


@pytest.mark.parametrize("samples", [np.zeros(16_000), np.full(3, 0.1), "noise"])
def test_a_recording_without_words(tmp_path, samples):
    if isinstance(samples, str):
        samples = np.random.default_rng(0).normal(0, 0.1, 80_000)
    with pytest.raises(StapesError, match="nothing stands out"):
        data.segment(write_wav(tmp_path / "a.wav", samples), tmp_path / "set", "a")


def test_stereo_m4a_with_an_inverted_channel(tmp_path):
    mono = load_audio(recording(tmp_path, [0.5, 1.5], noise=0)).pcm / 32768
    source = write_encoded(tmp_path / "a.m4a", [mono, -mono], RATE_HZ, "aac")
    assert_covers(data.segment(source, tmp_path / "set", "a,b"), [(0.5, 0.8), (1.5, 1.8)])


def test_a_long_recording_is_not_held_in_memory(tmp_path):
    piece = load_audio(recording(tmp_path, [8.5])).pcm.tobytes()
    with wave.open(str(tmp_path / "long.wav"), "wb") as file:
        file.setparams((1, 2, RATE_HZ, 0, "NONE", ""))
        file.writeframes(piece * 90)
    data.segment(tmp_path / "take.wav", tmp_path / "imports", "a")
    tracemalloc.start()
    result = data.segment(tmp_path / "long.wav", tmp_path / "set", "1-90")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_covers(result, [(8.5 + 10 * n, 8.8 + 10 * n) for n in range(90)])
    assert peak_bytes < 90 * len(piece)


def text_grid(short):
    def field(name, value):
        return f"{value}" if short else f"    {name} = {value} "

    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', ""]
    lines += [field("xmin", 0), field("xmax", 3)]
    lines += ["<exists>", "2"] if short else ["tiers? <exists> ", "size = 2 ", "item []: "]
    tiers = {"MAU": [(0, 0.5, "<p:>"), (0.5, 3, "v")], "ORT-MAU": [(0, 0.5, "<p:>"), *FRENCH]}
    for number, (name, intervals) in enumerate(tiers.items(), start=1):
        lines += [] if short else [f"    item [{number}]:"]
        lines += [field("class", '"IntervalTier"'), field("name", f'"{name}"'), field("xmin", 0)]
        lines += [field("xmax", 3), field("intervals: size", len(intervals))]
        for index, (start_s, end_s, text) in enumerate(intervals, start=1):
            lines += [] if short else [f"    intervals [{index}]:"]
            lines += [field("xmin", start_s), field("xmax", end_s), field("text", f'"{text}"')]
    return "\n".join(lines)


AUDACITY = "".join(f"{a:.6f}\t{b:.6f}\t{text}\n\\\t100\t4000\n" for a, b, text in FRENCH)


@pytest.mark.parametrize(
    "content",
    [
        text_grid(short=False).encode(),
        text_grid(short=True).encode(),
        ("\ufeff" + text_grid(short=False)).encode("utf-16-be"),
        text_grid(short=True).replace("\n", "\r\n").encode("utf-16"),
        AUDACITY.encode(),
        AUDACITY.replace(".", ",").replace("\n", "\r\n").encode("utf-8-sig"),
    ],
    ids=range(6),
)
def test_marks_are_joined_into_the_listed_words(tmp_path, content):
    source, marks = recording(tmp_path, [2]), tmp_path / "marks"
    marks.write_bytes(content)
    assert spans(data.segment(source, tmp_path / "a", "20,21,0", marks=marks)) == JOINED
    written = data.segment(source, tmp_path / "b", "vingt,vingt-et-un,zéro", marks=marks)
    assert spans(written)[1] == ("vingt-et-un", 1.2, 1.9)
    assert spans(data.segment(source, tmp_path / "c", marks=marks)) == [
        (text, start_s, end_s) for start_s, end_s, text in FRENCH
    ]


@pytest.mark.parametrize(
    ("content", "words", "message"),
    [
        (AUDACITY, "20,22,0", r"Word 2 is '22', but at 1\.20 s they have 'vingt', 'et', 'un'"),
        (AUDACITY, "20,21", r"end before the mark at 2\.40 s"),
        (AUDACITY, "20,21,0,1", r"end at 2\.80 s, before word 4"),
        ("0.1\t0.3\ttwenty\n2\t2.3\tone\n", "21", "Word 1 is '21'"),
        ("1\t1\ta\n", "a", "must be a stretch"),
        ("1\tnan\ta\n", "a", "must be a stretch"),
        ("1\t9\ta\n", "a", "another recording's"),
        ("1\t2\n", None, "names no word"),
        ("start\n", "a", "line 1 is not an Audacity label"),
        (text_grid(short=False)[:-30], "a", "cut short"),
        (text_grid(short=False).rpartition("    intervals [")[0], None, "cut short"),
        (text_grid(short=True).rsplit("\n", 3)[0], None, "cut short"),
        (text_grid(short=True).replace("ORT-MAU", "x"), "a", "--tier .* MAU, x"),
        ("1\t1.5\n1.1\t1.5\n2\t2.5\n", "0-2", r"two marks cover the sound at 1\.10 s"),
    ],
    ids=range(14),
)
def test_marks_that_do_not_fit(tmp_path, content, words, message):
    (tmp_path / "marks").write_text(content, encoding="utf-8")
    with pytest.raises(StapesError, match=message):
        data.segment(recording(tmp_path, [2]), tmp_path / "set", words, marks=tmp_path / "marks")
    assert not (tmp_path / "set").exists()


def test_the_command_cuts_real_digits_in_real_noise(shared_data, tmp_path):
    clips = [
        load_audio(next(shared_data.rglob(f"{n}_jackson_7.wav"))).pcm / 32768 for n in range(10)
    ]
    speech = np.concatenate([np.pad(clip, (8_000, 16_000 - len(clip))) for clip in clips])
    noise = load_audio(min(shared_data.glob("noise/*.flac"))).pcm[: len(speech)]
    source = write_wav(tmp_path / "a.wav", speech + 0.005 * noise / noise.std())
    command = [
        sys.executable,
        "-m",
        "stapes",
        "data",
        "segment",
        source,
        "--words",
        "0-9",
        "--json",
    ]
    output = subprocess.run([*command, "-o", tmp_path / "set"], capture_output=True, check=True)
    segments = json.loads(output.stdout)["segments"]
    assert [item["label"] for item in segments] == list("0123456789")
    for number, item in enumerate(segments):
        cut = speech[round(item["start_s"] * RATE_HZ) : round(item["end_s"] * RATE_HZ)]
        assert np.square(cut).sum() == pytest.approx(np.square(clips[number]).sum(), rel=0.01)
