"""The C library on the host: its arithmetic, its refusals and its wear."""

import numpy as np
import pytest

from enrollment.encoders import (
    blank_flash,
    calibration,
    changed,
    copy_of,
    embeddings,
    encoder,
    held,
)
from stapes_core.build import SCORE_ONE
from stapes_core.chip import NRF52840
from stapes_firmware.enrollment import episode_scores
from stapes_firmware.enrollment.host import HostClasses, calibrated_threshold
from stapes_firmware.enrollment.layout import (
    MOST_EXAMPLES,
    EnrollmentError,
    Prototype,
    Status,
    record_bytes,
)
from stapes_firmware.nor_flash import NorFlash

SMALL = encoder()
ONE, TWO, THREE = embeddings(3)
SHIPPED = [Prototype(name="shipped", examples=2, sum=(20000, 0, -9, 3))]


def refusal(call, *arguments):
    with pytest.raises(EnrollmentError) as raised:
        call(*arguments)
    return raised.value.status


def filled(names, of=SMALL, page_bytes=128):
    flash = blank_flash(of, page_bytes)
    classes = HostClasses(of, flash).open()
    for name, embedding in zip(names, embeddings(len(names), of.dims), strict=True):
        classes.add(name, embedding)
    return classes, flash


@pytest.mark.parametrize(("dims", "zero_point"), [(2, 0), (33, -128), (64, 5), (600, 127)])
def test_scores_are_the_cosines_with_the_mean_direction_and_those_of_episodes(dims, zero_point):
    of, values = encoder(dims, zero_point=zero_point), embeddings(15 + 20, dims)
    classes, _ = filled("aaaaabbbbbccccc", of)
    scores = np.array([classes.match(query)[1] for query in values[15:]])

    def unit(vectors):
        return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)

    directions = unit(values.astype(float) - zero_point)
    cosines = directions[15:] @ unit(directions[:15].reshape(3, 5, dims).mean(axis=1)).T
    assert scores / SCORE_ONE == pytest.approx(cosines, abs=1e-3)
    support, queries = np.arange(15).reshape(1, 3, 5), np.arange(15, 35)[None]
    assert episode_scores(values, zero_point, support, queries)[0].tolist() == scores.tolist()


def test_a_score_at_the_threshold_is_accepted_and_one_below_it_is_not():
    classes, flash = filled("ab")
    nearest, scores = classes.match(THREE)
    assert (nearest.number, nearest.score) == (np.argmax(scores), max(scores))
    for threshold, accepted in ((nearest.score, True), (nearest.score + 1, False)):
        found, _ = HostClasses(encoder(threshold=threshold), flash).open().match(THREE)
        assert found == nearest._replace(accepted=accepted)


@pytest.mark.parametrize(
    ("sizes", "steps"),
    [((1, 1), (1, 1)), ((5, 6), (5, 6)), ((6, 5), (7, 6)), ((MOST_EXAMPLES, 255), (10, 255))],
)
def test_examples_and_classes_round_up_to_a_calibrated_step(sizes, steps):
    table = calibration(lambda examples, classes: 1000 * examples + classes)
    assert divmod(calibrated_threshold(table, *sizes), 1000) == steps


def test_each_class_is_held_to_the_threshold_for_its_examples_and_the_classes_of_now():
    table = calibration(lambda *sizes: SCORE_ONE + 1 if sizes == (2, 2) else 0)
    of = encoder(calibration=table)
    classes = HostClasses(of, flash := blank_flash(of)).open()

    def accepted(by=classes):
        return [by.match(embedding)[0].accepted for embedding in (ONE, TWO)]

    for name, embedding in ("a", ONE), ("b", TWO), ("b", TWO):
        classes.add(name, embedding)
    assert accepted() == [True, False]
    assert accepted(HostClasses(encoder(calibration=table, threshold=9), flash).open()) == [1, 1]
    classes.add("c", THREE)
    assert accepted() == [True, True]
    classes.remove("c")
    assert accepted() == [True, False]


def test_nothing_is_accepted_with_no_class_and_no_direction_scores_zero():
    nearest, _ = filled("")[0].match(ONE)
    assert (nearest.number, nearest.accepted) == (-1, False)
    assert filled("a")[0].match(np.full(4, SMALL.zero_point, np.int8))[0].score == 0


def test_a_removed_class_frees_its_number_and_starts_afresh():
    classes, flash = filled(["a", "ab", "c"])
    before = held(classes)
    assert refusal(classes.add, "d", ONE) == Status.TOO_MANY_CLASSES
    classes.remove("a")
    assert {n: each.name for n, each in classes.prototypes().items()} == {1: "ab", 2: "c"}
    classes.add("a", THREE)
    expected = changed(SMALL, changed(SMALL, before, "a"), "a", THREE)
    assert held(classes) == held(HostClasses(SMALL, flash).open()) == expected


def test_refusals_write_nothing():
    classes, flash = filled(["é" * 31 + "x"])
    steps = flash.steps
    assert refusal(classes.add, "", ONE) == Status.BAD_NAME
    assert refusal(classes.add, "é" * 32, ONE) == Status.BAD_NAME
    assert refusal(classes.remove, "é") == Status.NO_SUCH_CLASS
    assert held(HostClasses(SMALL, flash).open()) == held(classes)
    assert flash.steps == steps


def test_the_fullest_class_does_not_overflow():
    axis = np.array([127, *[SMALL.zero_point] * 3], np.int8)
    examples = MOST_EXAMPLES - 1
    full = Prototype(name="a", examples=examples, sum=(examples * SCORE_ONE, 0, 0, 0))
    classes = HostClasses(SMALL, blank_flash(SMALL), [full]).open()
    classes.add("a", axis)
    assert classes.match(axis)[0].score == pytest.approx(SCORE_ONE, abs=1)
    assert refusal(classes.add, "a", axis) == Status.TOO_MANY_EXAMPLES


def test_shipped_classes_count_until_a_change_and_after_a_reset():
    fixed = HostClasses(SMALL, None, SHIPPED).open()
    assert refusal(fixed.add, "a", ONE) == Status.BAD_STORAGE
    flash = blank_flash(SMALL)
    classes = HostClasses(SMALL, flash, SHIPPED).open()
    classes.add("shipped", ONE)
    assert held(classes.open()) == changed(SMALL, held(fixed), "shipped", ONE)
    classes.remove("shipped")
    assert held(classes.open()) == {}
    classes.reset()
    assert held(classes.open()) == held(fixed) == {"shipped": (2, SHIPPED[0].sum)}


@pytest.mark.parametrize(
    ("other", "status"),
    [
        (encoder(made_by=b"encoder2"), Status.OTHER_ENCODER),
        (encoder(most_classes=2), Status.OTHER_FORMAT),
    ],
)
def test_classes_of_another_encoder_are_neither_used_nor_lost_until_a_reset(other, status):
    _, flash = filled("abcab")
    before, classes = bytes(flash.content), HostClasses(other, flash)
    assert refusal(classes.open) == status
    assert refusal(classes.add, "a", ONE) == refusal(classes.match, ONE) == status
    assert flash.content == before
    classes.reset()
    assert held(classes.open()) == {}


@pytest.mark.parametrize(("page_bytes", "pages"), [(128, 6), (4096, 1), (1000, 2)])
def test_unfit_storage_is_refused(page_bytes, pages):
    classes = HostClasses(SMALL, NorFlash(bytearray(page_bytes * pages), page_bytes))
    assert refusal(classes.open) == refusal(classes.reset) == Status.BAD_STORAGE


def test_storage_that_held_something_else_is_taken_as_empty():
    flash = blank_flash(SMALL)
    flash.content[:] = np.random.default_rng(0).bytes(len(flash.content))
    classes = HostClasses(SMALL, flash).open()
    classes.add("a", ONE)
    assert held(classes.open()) == changed(SMALL, {}, "a", ONE)


def test_a_record_that_decays_is_not_copied_as_a_sound_one():
    classes, flash = filled("aab")
    earlier = held(filled("a")[0])["a"]
    flash.content[flash.content.rindex(b"a\0\0\0\0\0\0\0") + 64] ^= 1
    assert refusal(classes.remove, "b") == Status.STORAGE_FAILED
    classes.remove("b")
    assert held(classes) == {"a": earlier}


def test_wear_is_even_and_as_documented():
    of, examples = encoder(64, most_classes=16), 3 + 20 * 21
    _, flash = filled("abc" * (examples // 3), of, NRF52840.page_bytes)
    assert (len(flash.content), 8192 // record_bytes(64)) == (16384, 24)
    assert flash.erases == dict.fromkeys(range(4), 10)  # a bank takes 24 - 3 examples
    assert max(flash.writes.values()) == 1


def test_worn_out_flash_is_reported_and_keeps_its_classes():
    classes, flash = filled("abcab")
    before = held(classes)
    flash.erases.update(dict.fromkeys(range(8), NRF52840.rated_erases))
    assert refusal(classes.add, "a", TWO) == refusal(classes.remove, "a") == Status.STORAGE_FAILED
    assert held(classes) == held(HostClasses(SMALL, copy_of(flash)).open()) == before
