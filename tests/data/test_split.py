import random
from dataclasses import replace

import pytest

from stapes_datasets.duplicates import deduplicate
from stapes_datasets.scan import Clip
from stapes_datasets.split import split_clips
from stapes_datasets.window import Extent


def clip(label, speaker, take, part=None, audio=None):
    path = f"{part}/{label}/{speaker}_{take}"
    fingerprint = (audio or f"{label}{speaker}{take}").encode()
    return Clip(path, label, speaker, part, fingerprint, Extent(500, 0, 500), 16_000, (0, 0))


def crossed(speakers, part=None, takes=range(3)):
    return [clip(label, f"s{s}", t, part) for label in "abc" for s in speakers for t in takes]


def speakers_of(split):
    return {name: {clip.speaker for clip in part} for name, part in split.parts.items()}


def assert_sound(split, clips):
    dealt = [clip.path for part in split.parts.values() for clip in part]
    assert sorted(dealt) == sorted(clip.path for clip in clips)
    assert {clip.label for clip in split.parts["train"]} == {clip.label for clip in clips}
    assert all(split.parts.values())
    if split.grouped_by != "clip":
        assert sum(map(len, speakers_of(split).values())) == len({clip.speaker for clip in clips})


@pytest.mark.parametrize(
    ("speakers", "validation", "test"),
    [(2, 1, 0), (5, 1, 0), (6, 2, 0), (11, 2, 0), (12, 3, 3), (24, 4, 4), (600, 100, 100)],
)
def test_sizes(speakers, validation, test):
    clips = crossed(range(speakers))
    split = split_clips(clips, "speaker", 0)
    assert_sound(split, clips)
    assert (split.grouped_by, split.caveats) == ("speaker", [])
    assert len(speakers_of(split)["validation"]) == validation
    assert len(speakers_of(split).get("test", ())) == test


def test_the_seed_alone_decides():
    clips = crossed(range(24))
    first = speakers_of(split_clips(clips, "speaker", 0))
    assert speakers_of(split_clips(clips[::-1], "speaker", 0)) == first
    assert speakers_of(split_clips(clips, "speaker", 1)) != first


@pytest.mark.parametrize("seed", range(5))
def test_recordings_of_one_label_each_are_stratified(seed):
    counts = {"a": 3, "b": 12, "c": 60}
    clips = [
        clip(a, f"{a}{n}", t) for a, count in counts.items() for n in range(count) for t in "AB"
    ]
    split = split_clips(clips, "recording", seed)
    assert_sound(split, clips)
    for name in ("validation", "test"):
        assert sorted(speaker[0] for speaker in speakers_of(split)[name]) == [*"abb", *"c" * 10]


@pytest.mark.parametrize("seed", range(5))
def test_a_rare_label_reaches_every_part(seed):
    clips = crossed(range(30)) + [clip("rare", f"s{speaker}", 0) for speaker in (3, 14, 25)]
    split = split_clips(clips, "speaker", seed)
    assert all(any(clip.label == "rare" for clip in part) for part in split.parts.values())


@pytest.mark.parametrize(
    ("speaker_of", "kind", "cause"),
    [
        (lambda label: None, "clip", "No speaker could be told"),
        (lambda label: "ann", "speaker", "only one speaker"),
        (lambda label: label * 2, "speaker", "Too few labels have more than one speaker"),
    ],
)
def test_clips_are_the_last_resort(speaker_of, kind, cause):
    clips = [clip(label, speaker_of(label), take) for label in "abc" for take in range(12)]
    split = split_clips(clips, kind, 0)
    assert_sound(split, clips)
    assert split.grouped_by == "clip"
    assert cause in split.caveats[0]
    assert sorted(clip.label for clip in split.parts["test"]) == [*"aabbcc"]


def test_ragged_sets_always_split_soundly():
    rng = random.Random(0)
    for seed in range(300):
        speakers = rng.randint(1, 30)
        clips = [
            clip(str(label), f"s{rng.randrange(rng.randint(1, speakers))}", take)
            for label in range(rng.randint(2, 8))
            for take in range(rng.randint(4, 25))
        ]
        split = split_clips(clips, "speaker", seed)
        assert_sound(split, clips)
        assert split.grouped_by == "speaker" or split.caveats


def test_an_own_split_is_honoured_and_validation_is_carved_by_speaker():
    test = crossed([10, 11], "test")
    clips = crossed(range(10), "train") + test
    split = split_clips(clips, "speaker", 0)
    assert_sound(split, clips)
    assert (split.own, split.grouped_by, split.leaks, split.caveats) == (True, "speaker", [], [])
    assert split.parts["test"] == test
    assert len(speakers_of(split)["validation"]) == 2


@pytest.mark.parametrize(("speakers", "tested"), [(2, 0), (3, 0), (11, 0), (12, 2)])
def test_few_speakers_and_no_own_test_part_are_held_out_in_turn(speakers, tested):
    validation = crossed([0], "validation")
    clips = crossed(range(1, speakers), "train") + validation
    split = split_clips(clips, "speaker", 0)
    assert_sound(split, clips)
    assert (split.parts["validation"], split.caveats) == (validation, [])
    assert len(speakers_of(split).get("test", ())) == tested


def test_a_leak_in_an_own_split_is_reported():
    test = crossed([1, 7], "test", takes=[9])
    split = split_clips(crossed(range(4), "train") + test, "speaker", 0)
    assert split.parts["test"] == test
    assert [(leak.speaker, leak.parts) for leak in split.leaks] == [("s1", ["train", "test"])]
    assert split.grouped_by == "clip"
    assert "leaks" in split.caveats[0]


def test_an_own_test_of_the_training_voices_keeps_them_all_in_training():
    clips = crossed(range(6), "train", range(5)) + crossed(range(6), "test", [9])
    split = split_clips(clips, "speaker", 0)
    assert_sound(split, clips)
    assert len(speakers_of(split)["train"]) == 6
    assert "same speakers as training" in split.caveats[1]


def test_a_copy_in_training_gives_way_to_the_test_clip():
    copies = [clip("a", "ann", 1, "train", "x"), clip("a", "ann", 2, "test", "x")]
    result = deduplicate(copies)
    assert result.clips == [copies[1]]
    assert [item.path for item in result.left_out] == [copies[0].path]
    assert "leaks" in result.caveats[0]


@pytest.mark.parametrize(("label", "speaker"), [("b", "s0"), ("a", "s1")])
def test_copies_that_disagree_are_all_left_out(label, speaker):
    clips = crossed(range(2))
    result = deduplicate([*clips, clip(label, speaker, 9, audio="as00")])
    assert result.clips == clips[1:]
    assert [duplicate.kept for duplicate in result.duplicates] == [None]
    assert len(result.left_out) == 2


def test_a_copied_speaker_is_the_same_person():
    copies = [clip(label, "twin", t, audio=f"{label}s0{t}") for label in "abc" for t in range(4)]
    result = deduplicate(crossed(range(2)) + copies)
    assert len(result.clips) == 21
    assert {clip.speaker for clip in result.clips} == {"s0", "s1"}
    assert "twin = s0" in result.caveats[0]


def test_one_take_in_two_formats_stays_in_one_part():
    clips = [
        replace(
            clip(label, None, take, audio=f"{label}{take}{kind}"), path=f"{label}/{take}.{kind}"
        )
        for label in "ab"
        for take in range(12)
        for kind in ("wav", "mp3")
    ]
    parts = split_clips(deduplicate(clips).clips, "clip", 0).parts.values()
    takes = [{each.path.partition(".")[0] for each in part} for part in parts]
    assert sum(map(len, takes)) == len(set().union(*takes)) == 24
