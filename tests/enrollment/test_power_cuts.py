"""The C library on the host, with the power cut at every step of its writes and erases."""

import itertools
from contextlib import suppress

import numpy as np
import pytest

from enrollment.encoders import (
    DONE_SHARES,
    blank_flash,
    change,
    changed,
    copy_of,
    embeddings,
    encoder,
    held,
)
from stapes_firmware.enrollment.host import HostClasses
from stapes_firmware.enrollment.layout import EnrollmentError, Prototype
from stapes_firmware.nor_flash import NorFlash

SMALL = encoder()
EXAMPLES = embeddings(8)
SHIPPED = [Prototype(name="a", examples=1, sum=(0, 16384, 0, 0))]


class WatchedFlash(NorFlash):
    """Keeps, in `torn`, what a cut at each step would have left."""

    def __init__(self, flash):
        super().__init__(flash.content, flash.page_bytes)
        self.torn, self._rng = [], np.random.default_rng(0)

    def write(self, *arguments):
        self._tear(NorFlash.write, arguments)

    def erase(self, *arguments):
        self._tear(NorFlash.erase, arguments)

    def _tear(self, step, arguments):
        for done_share in DONE_SHARES:
            self.torn.append(copy_of(self))
            self.torn[-1].cut_power(0, done_share, self._rng)
            step(self.torn[-1], *arguments)
        step(self, *arguments)


def booted(flash):
    flash.power_up()
    return HostClasses(SMALL, flash, SHIPPED).open()


def test_a_cut_at_any_step_leaves_the_change_whole_or_absent():
    flash = WatchedFlash(blank_flash(SMALL))
    classes = booted(flash)
    adds = list(zip("bacbaad", EXAMPLES, strict=False))
    for step in [*adds[:5], ("b",), *adds[5:], None]:
        before = held(classes)
        if step:
            change(classes, *step)
        else:
            classes.reset()
        after = changed(SMALL, before, *step) if step else {"a": (1, SHIPPED[0].sum)}
        outcomes = [held(booted(torn)) for torn in flash.torn]
        assert all(outcome in (before, after) for outcome in outcomes)
        assert (outcomes[0], outcomes[-1]) == (before, after)
        flash.torn.clear()
    assert min(flash.erases.values()) >= 2  # so full pages of both banks were half erased


@pytest.mark.parametrize("seed", range(4))
def test_a_life_of_cuts_upon_cuts_loses_nothing(seed):
    rng, flash = np.random.default_rng(seed), blank_flash(SMALL, (16, 128, 256, 1024)[seed])
    classes, cuts = booted(flash), 0
    expected = held(classes)
    for _ in range(300):
        name = str(rng.choice(["a", "b", "c"]))
        embedding = None if name in expected and rng.random() < 0.2 else rng.choice(EXAMPLES)
        after = changed(SMALL, expected, name, embedding)
        flash.cut_power(rng.integers(200), rng.choice(DONE_SHARES), rng)
        try:
            change(classes, name, embedding)
            expected = after
        except EnrollmentError:
            assert not flash.powered
            classes, cuts = booted(flash), cuts + 1
            expected = after if held(classes) == after else expected
        assert held(classes) == expected
        assert max(flash.writes.values(), default=1) == 1
    assert 50 < cuts < 250


def test_a_word_that_was_cut_short_may_fade_after_the_other_bank_is_erased():
    rng, start = np.random.default_rng(0), blank_flash(SMALL)
    booted(start).add("b", EXAMPLES[0])
    before, bank_pages = held(booted(start)), len(start.content) // start.page_bytes // 2
    for step in itertools.count(bank_pages):
        flash = copy_of(start)
        classes = booted(flash)
        flash.cut_power(step, 1, rng)
        with suppress(EnrollmentError):
            classes.add("c", EXAMPLES[1])
        if flash.powered:
            break
        weak_address = list(flash.writes)[-1]
        classes = booted(flash)
        flash.cut_power(bank_pages, 0, rng)
        with pytest.raises(EnrollmentError):
            classes.add("c", EXAMPLES[1])
        flash.content[weak_address : weak_address + 4] = b"\xff" * 4
        assert held(booted(flash)).items() >= before.items()
    assert step > 80
