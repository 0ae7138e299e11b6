"""Names that allow more than one reading: the right one, a stated guess or a refusal."""

import re

import pytest

from data.recordings import names, touch_set
from data.test_layouts import IDS, PEOPLE, RARE_WORDS, STRANGERS, WORDS, assert_groups, found, read
from stapes_core.errors import StapesError


def offered(message):
    return re.findall(r"--pattern '(.*?)'", str(message))


def crossed(template, values, labels=WORDS, speakers=PEOPLE):
    """The same takes with each of the values in place of `X`."""
    expected = {}
    for value in values:
        expected |= names(template.replace("X", value), labels, speakers)
    return expected


@pytest.mark.parametrize(
    "speakers", [PEOPLE, ("spk1", "spk2"), ("0a7c2a8d", "ffd2ba2f"), ("00000017", "00000018")]
)
def test_evident_speakers_have_no_caveat(tmp_path, speakers):
    expected = names("{label}/{speaker}_{take}.wav", RARE_WORDS, speakers)
    listing = read(touch_set(tmp_path, expected))
    assert (found(listing), listing.speakers.doubt, listing.caveats) == (expected, None, [])


@pytest.mark.parametrize(
    ("template", "values"),
    [
        ("{label}/{speaker}_{take}.wav", ("hallway", "basement", "garage")),
        ("{label}/{speaker}{take}.wav", ("rode", "shure")),
        ("{label}/{speaker}_{take}.wav", ("001", "002", "003")),
        ("all/{speaker}_day{take}/{label}/a.wav", STRANGERS),
        ("{label}-{speaker}-{take}.wav", STRANGERS),
    ],
)
def test_other_speakers_are_a_guess_with_patterns_that_work(tmp_path, template, values):
    expected = names(template, WORDS, values)
    listing = read(touch_set(tmp_path, expected))
    assert (found(listing), listing.caveats) == (expected, [])
    deny, confirm = offered(listing.speakers.doubt)
    assert found(read(tmp_path, confirm)) == expected
    assert found(read(tmp_path, deny)) == {path: (a, None) for path, (a, _) in expected.items()}


def test_either_of_two_numbers_may_be_the_speaker(tmp_path):
    expected = names("{label}/{take:03}_{speaker}.wav", WORDS, IDS)
    other, _ = offered(read(touch_set(tmp_path, expected)).speakers.doubt)
    assert found(read(tmp_path, other)) == expected


@pytest.mark.parametrize(
    ("template", "values"),
    [
        ("{label}/{speaker}_{take}.wav", ("1m", "2m", "50cm")),
        ("{label}/{speaker}/{take}.wav", ("03-01", "04-01", "05-02")),
        ("{label}/{speaker}/{take}.wav", ("0 dB", "-5 dB")),
    ],
)
def test_measures_and_dates_are_not_speakers(tmp_path, template, values):
    assert read(touch_set(tmp_path, names(template, WORDS, values))).speakers.kind == "unknown"


@pytest.mark.parametrize(
    ("template", "versions"),
    [
        ("{label}/{label}_{take}_{speaker}.wav", ("orig", "pitchshift", "muffled")),
        ("{label}/{speaker}/{take}.wav", ("original", "pitchshift", "muffled")),
        ("{label}/clip{take}_{speaker}.wav", ("0dB", "5dB", "10dB")),
        ("{label}/{take:03}_{speaker}.wav", ("16k", "44k")),
    ],
)
def test_versions_of_a_take_are_one_recording(tmp_path, template, versions):
    expected = {
        template.format(label=label, take=take, speaker=version): (label, (label, take))
        for label in WORDS
        for take in range(1, 6)
        for version in versions
    }
    listing = read(touch_set(tmp_path, expected))
    assert listing.speakers.kind == "recordings"
    assert_groups(listing, expected)


@pytest.mark.parametrize(
    ("template", "values", "speakers"),
    [
        ("{label}/{speaker}_{take}_X.wav", ("0dB", "5dB", "10dB", "20dB"), ("s01", "s02", "s03")),
        ("{label}/{speaker}X/{take}.wav", ("", " 2"), PEOPLE),
        ("{label}/{speaker}X/{take}.wav", ("", " (2)", "_3"), STRANGERS),
        ("{speaker}_X/{label}/{take}.wav", ("phone", "laptop"), STRANGERS),
        ("X-{speaker}/{label}/{take}.wav", ("pixel", "galaxy"), PEOPLE),
        ("{label}_{speaker}_X_{take}.wav", ("pixel", "galaxy"), PEOPLE),
    ],
)
def test_other_fields_split_neither_a_person_nor_a_label(tmp_path, template, values, speakers):
    expected = crossed(template, values, speakers=speakers)
    assert found(read(touch_set(tmp_path, expected))) == expected


@pytest.mark.parametrize(
    "expected",
    [
        names("{label}/{speaker}_{take}.wav", ("max", "lucy", "rex"), STRANGERS),
        names("{speaker}/{label}_{take}.wav", RARE_WORDS, PEOPLE),
        names("{speaker}/{label}/{take}.wav", RARE_WORDS, "0123"),
        names("{label}_{speaker}_{take}.wav", RARE_WORDS, "0123"),
        crossed("{speaker}_{label}_X_{take}.wav", ("pixel", "galaxy")),
        crossed("{label}_{speaker}_X_{take}.wav", ("pixel", "galaxy"), RARE_WORDS),
    ],
)
def test_one_of_the_patterns_in_a_refusal_is_right(tmp_path, expected):
    with pytest.raises(StapesError, match="the label could be") as error:
        read(touch_set(tmp_path, expected))
    assert [found(read(tmp_path, p)) == expected for p in offered(error.value)].count(True) == 1


@pytest.mark.parametrize(
    "expected",
    [
        names("{speaker}/{label}_{take}.wav", RARE_WORDS, STRANGERS),
        names("{label}/{speaker}/{take}.wav", ("max", "lucy", "anna"), STRANGERS),
        names("{speaker}_{label}/{take}.wav"),
    ],
)
def test_labels_that_are_a_wrong_guess_come_with_the_right_pattern(tmp_path, expected):
    (caveat,) = read(touch_set(tmp_path, expected)).caveats
    assert found(read(tmp_path, *offered(caveat))) == expected


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("{label}/{speaker}_{take}.wav", "test/{label}/{speaker}_{take}.wav"),
        ("{label}/{speaker}_{take}.wav", "{label}/test/{speaker}_{take}.wav"),
        ("kws_train/{label}/{speaker}_{take}.wav", "kws_test/{label}/{speaker}_{take}.wav"),
        ("1_train/{label}/{speaker}_{take}.wav", "3_test/{label}/{speaker}_{take}.wav"),
        ("{label}/{speaker}_train_{take}.wav", "{label}/{speaker}_test_{take}.wav"),
    ],
)
@pytest.mark.parametrize("pattern", [None, "{label}/{speaker}_*"])
def test_a_split_as_people_name_it(tmp_path, train, test, pattern):
    held_out = names(test, WORDS, ("erin", "frank"))
    expected = names(train) | held_out
    listing = read(touch_set(tmp_path, expected), pattern)
    assert found(listing) == expected
    assert {entry.file.name for entry in listing.entries if entry.part == "test"} == set(held_out)


@pytest.mark.parametrize(
    ("labels", "pattern"), [(("train_horn", "test_tone"), None), (("train", "test"), "{label}/*")]
)
def test_labels_with_the_words_of_a_split(tmp_path, labels, pattern):
    listing = read(touch_set(tmp_path, names("set/{label}/{count}.wav", labels)), pattern)
    assert {entry.label for entry in listing.entries} == set(labels)


@pytest.mark.parametrize("speakers", [["erin"], ["erin", "frank", "grace", "heidi"]])
def test_a_second_set_within_the_first_is_no_label(tmp_path, speakers):
    expected = names("{label}/{speaker}_{take}.wav")
    expected |= names("old/{label}/{speaker}_{take}.wav", WORDS, speakers)
    listing = read(touch_set(tmp_path, expected))
    assert found(listing) == expected
    assert "old/" in listing.caveats[0]
