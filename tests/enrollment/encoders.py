"""Small encoders with random weights, and what their classes should be."""

from functools import cache

import numpy as np

from stapes_core.build import CLASS_STEPS, EXAMPLE_STEPS, Build, Enrollment
from stapes_firmware.enrollment.host import HostClasses
from stapes_firmware.enrollment.layout import Encoder, storage_bytes
from stapes_firmware.nor_flash import ERASED, NorFlash

DONE_SHARES = (0, 0.002, 0.5, 0.95, 1)  # of the bits that a write or an erase was changing


def encoder(dims=4, most_classes=3, zero_point=-7, made_by=b"encoder1", **settings):
    return Encoder(made_by, dims, zero_point, Enrollment(most_classes=most_classes, **settings))


def build(**settings):
    return Build(enrollment=Enrollment(**settings))


def calibration(threshold_at):
    """From a function of the examples and the classes."""
    return [[threshold_at(row, column) for column in CLASS_STEPS] for row in EXAMPLE_STEPS]


def blank_flash(encoder, page_bytes=128):
    size_bytes = storage_bytes(encoder.dims, encoder.enrollment.most_classes, page_bytes)
    return NorFlash(bytearray(ERASED * size_bytes), page_bytes)


def copy_of(flash):
    return NorFlash(bytearray(flash.content), flash.page_bytes)


def embeddings(count, dims=4, seed=0):
    return np.random.default_rng(seed).integers(-128, 128, (count, dims)).astype(np.int8)


def held(classes):
    return {each.name: (each.examples, each.sum) for each in classes.prototypes().values()}


@cache
def _direction(encoder, embedding):
    classes = HostClasses(encoder, blank_flash(encoder)).open()
    classes.add("only", np.frombuffer(embedding, np.int8))
    return np.array(classes.prototypes()[0].sum)


def changed(encoder, before, name, embedding=None):
    """What `held` should give after an example is added or, with none, the class is removed."""
    after = {other: kept for other, kept in before.items() if other != name}
    if embedding is not None:
        examples, total = before.get(name, (0, 0))
        after[name] = (examples + 1, tuple(total + _direction(encoder, embedding.tobytes())))
    return after


def change(classes, name, embedding=None):
    if embedding is None:
        classes.remove(name)
    else:
        classes.add(name, embedding)
