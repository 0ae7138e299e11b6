"""The C library's enrollment on this machine, over a model of flash."""

import ctypes
import struct
from collections.abc import Sequence
from ctypes import POINTER, byref, c_bool, c_char_p, c_int16, c_int32, c_uint32, c_void_p
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stapes_core.build import Calibration
from stapes_core.errors import StapesError
from stapes_firmware import toolchain
from stapes_firmware.enrollment import layout
from stapes_firmware.enrollment.layout import Encoder, Prototype, Status
from stapes_firmware.enrollment.sources import read_c, shared_sources
from stapes_firmware.nor_flash import ERASED, WORD_BYTES, NorFlash

_Transfer = ctypes.CFUNCTYPE(c_bool, c_void_p, c_uint32, c_void_p, c_uint32)
_Erase = ctypes.CFUNCTYPE(c_bool, c_void_p, c_uint32)


class _Storage(ctypes.Structure):
    _fields_ = (
        *(("read", _Transfer), ("write", _Transfer), ("erase", _Erase), ("context", c_void_p)),
        *(("page_bytes", c_uint32), ("pages", c_uint32)),
    )


class _Class(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("examples", c_uint32), ("sum", POINTER(c_int32)))


class _Encoder(ctypes.Structure):
    _fields_ = (
        *(("id", c_uint32 * 2), ("dims", c_uint32), ("most_classes", c_uint32)),
        *(("zero_point", c_int32), ("threshold", c_int32), ("calibration", POINTER(c_int16))),
        *(("shipped_count", c_uint32), ("shipped", POINTER(_Class))),
    )


class _Match(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("nearest", c_int32),
        ("score", c_int32),
        ("threshold", c_int32),
    )


class Nearest(NamedTuple):
    number: int  # -1 if there is no class
    score: int
    accepted: bool


@cache
def library() -> ctypes.CDLL:
    """Built with room for any encoder, so that nothing is compiled for each."""
    sources = shared_sources(layout.MOST_DIMS, layout.MOST_CLASSES)
    return toolchain.host_library("enrollment", {**sources, "host.c": read_c("host.c")})


def calibrated_threshold(calibration: Calibration, examples: int, classes: int) -> int:
    encoder = _Encoder(threshold=layout.CALIBRATED, calibration=_table(calibration))
    return _threshold(encoder, examples, classes)


class HostClasses:
    """Call `open` first. The methods raise `EnrollmentError`. One thread uses it at a time."""

    def __init__(
        self, encoder: Encoder, flash: NorFlash | None = None, shipped: Sequence[Prototype] = ()
    ) -> None:
        settings = encoder.enrollment
        if len(shipped) > settings.most_classes or any(len(p.sum) != encoder.dims for p in shipped):
            raise StapesError("the prototypes are not of this encoder's sizes")
        classes = [
            _Class(each.name.encode(), each.examples, (c_int32 * encoder.dims)(*each.sum))
            for each in shipped
        ]
        self._encoder = _Encoder(
            *(encoder.id_words, encoder.dims, settings.most_classes),
            encoder.zero_point,
            layout.CALIBRATED if settings.threshold is None else settings.threshold,
            _table(settings.calibration),
            *(len(classes), (_Class * len(classes))(*classes)),
        )
        self._storage = _storage_over(flash) if flash else None
        state_bytes = ctypes.c_size_t.in_dll(library(), "enrollment_bytes").value
        self._state = (ctypes.c_uint64 * (state_bytes // 8 + 1))()

    def open(self) -> "HostClasses":
        storage = byref(self._storage) if self._storage else None
        self._call("open", byref(self._encoder), storage).check()
        return self

    def add(self, name: str, embedding: NDArray[np.int8]) -> None:
        self._call("add", name.encode(), self._embedding(embedding)).check()

    def remove(self, name: str) -> None:
        self._call("remove", name.encode()).check()

    def reset(self) -> None:
        self._call("reset").check()

    def match(self, embedding: NDArray[np.int8]) -> tuple[Nearest, list[int]]:
        """The best class, and the score at each number."""
        found, scores = _Match(), (c_int16 * self._encoder.most_classes)()
        self._call("match", self._embedding(embedding), byref(found), scores).check()
        return Nearest(found.nearest, found.score, found.name is not None), list(scores)

    def prototypes(self) -> dict[int, Prototype]:
        """By their numbers."""
        prototypes, found = {}, _Class()
        for number in range(self._encoder.most_classes):
            status = self._call("class", number, byref(found))
            if status != Status.NO_SUCH_CLASS:
                status.check()
                prototypes[number] = Prototype(
                    name=found.name.decode(),
                    examples=found.examples,
                    sum=found.sum[: self._encoder.dims],
                )
        return prototypes

    def thresholds(self) -> dict[int, int]:
        """The score that each class needs, by their numbers."""
        held = self.prototypes()
        return {n: _threshold(self._encoder, each.examples, len(held)) for n, each in held.items()}

    def _call(self, function: str, *arguments: object) -> Status:
        return Status(getattr(library(), f"stapes_enrollment_{function}")(self._state, *arguments))

    def _embedding(self, embedding: NDArray[np.int8]) -> bytes:
        if embedding.dtype != np.int8 or embedding.shape != (self._encoder.dims,):
            raise StapesError(
                f"an embedding is int8[{self._encoder.dims}], "
                f"not {embedding.dtype}{list(embedding.shape)}"
            )
        return embedding.tobytes()


def storage_with(encoder: Encoder, classes: Sequence[Prototype]) -> bytes:
    """The image's pages of storage, holding these classes."""
    size_bytes = layout.storage_bytes(encoder.dims, encoder.enrollment.most_classes)
    content = bytearray(ERASED * size_bytes)
    if classes:
        HostClasses(encoder, NorFlash(content), classes).open().reset()
    return bytes(content)


def _table(calibration: Calibration) -> "ctypes.Array[ctypes.c_short]":
    return np.ctypeslib.as_ctypes(np.array(calibration, np.int16).ravel())


def _threshold(encoder: _Encoder, examples: int, classes: int) -> int:
    function = library().stapes_enrollment_threshold
    function.restype = c_int16
    return int(function(byref(encoder), examples, classes))


def _storage_over(flash: NorFlash) -> _Storage:
    def read(_: int, offset: int, to: int, size_bytes: int) -> bool:
        ctypes.memmove(to, bytes(flash.content[offset : offset + size_bytes]), size_bytes)
        return flash.powered

    def write(_: int, offset: int, source: int, size_bytes: int) -> bool:
        words = struct.iter_unpack("<I", ctypes.string_at(source, size_bytes))
        for number, (word,) in enumerate(words):
            flash.write(offset + number * WORD_BYTES, word)
        return flash.powered

    def erase(_: int, offset: int) -> bool:
        flash.erase(offset // flash.page_bytes)
        return flash.powered

    pages = len(flash.content) // flash.page_bytes
    return _Storage(_Transfer(read), _Transfer(write), _Erase(erase), None, flash.page_bytes, pages)
