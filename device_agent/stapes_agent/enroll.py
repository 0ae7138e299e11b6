"""Has a board enroll clips into its own flash, and checks every step against the host."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from stapes_agent.boards import Board, Flashed
from stapes_agent.faults import CrashError
from stapes_agent.link import Link, fields
from stapes_agent.measure import check_inference, linked
from stapes_core.chip import NRF52840
from stapes_core.errors import FailureKind, JobError
from stapes_firmware import nor_flash
from stapes_firmware.enrollment.changes import Change, EnrollmentCost
from stapes_firmware.enrollment.host import Nearest
from stapes_firmware.enrollment.layout import Status
from stapes_firmware.image import Image, protocol
from stapes_firmware.image.protocol import Kind


class BoardClasses:
    """The classes of an encoder's image. Raises `EnrollmentError`, and what `Link` does."""

    def __init__(self, link: Link, storage_bytes: int) -> None:
        self.link = link
        self._storage_bytes = storage_bytes
        self.compute_cycles = self.flash_cycles = self.match_cycles = 0
        """Of all requests so far."""

    def add(self, name: str) -> None:
        """Enrolls the clip that was classified last."""
        self._change(Kind.ENROLL, name)

    def remove(self, name: str) -> None:
        self._change(Kind.REMOVE, name)

    def match(self) -> Nearest:
        """Of the clip that was classified last."""
        reply = fields(protocol.MATCH_REPLY, self.link.request(Kind.MATCH))
        status, cycles, number, score, accepted = reply
        _check(status)
        self.match_cycles += cycles
        return Nearest(number, score, bool(accepted))

    def storage(self) -> bytes:
        size_bytes, step = self._storage_bytes, self.link.payload_bytes
        parts = ((at, min(step, size_bytes - at)) for at in range(0, size_bytes, step))
        return b"".join(
            self.link.request(Kind.STORAGE, protocol.STORAGE_REQUEST.pack(*part)) for part in parts
        )

    def _change(self, kind: Kind, name: str) -> None:
        text, step = name.encode(), self.link.payload_bytes - 1
        for start in range(0, len(text) or 1, step):
            self.link.request(Kind.NAME, bytes([start]) + text[start : start + step])
        bank_bytes = self._storage_bytes // 2
        longest_s = (
            NRF52840.pages_for(bank_bytes) * nor_flash.PAGE_ERASE_S
            + bank_bytes // nor_flash.WORD_BYTES * nor_flash.WORD_WRITE_S
        )
        reply = self.link.request(kind, expected_s=2 * longest_s)
        status, compute_cycles, flash_cycles = fields(protocol.CHANGE_REPLY, reply)
        _check(status)
        self.compute_cycles += compute_cycles
        self.flash_cycles += flash_cycles


def _check(status: int) -> None:
    if status not in list(Status):
        raise CrashError(f"the firmware sent the unknown status {status}")
    Status(status).check()


@contextmanager
def board_classes(
    board: Board, image: Image, flashed: Flashed, clip_cycles: int
) -> Iterator[BoardClasses]:
    """`clip_cycles` sets only how long to wait before calling it a hang."""
    with linked(board, image, flashed, clip_cycles) as link:
        yield BoardClasses(link, len(image.storage))


def enroll_on(
    board: Board,
    image: Image,
    flashed: Flashed,
    clip_cycles: int,
    changes: Sequence[Change],
    expected_storage: bytes,
) -> tuple[bytes, EnrollmentCost]:
    """The board's storage afterwards. Raises `JobError` if anything differs from the host's."""
    embedding_cycles = 0
    with board_classes(board, image, flashed, clip_cycles) as classes:
        for number, (name, clip, embedding) in enumerate(changes):
            if clip is None or embedding is None:
                classes.remove(name)
                continue
            inference = classes.link.classify(clip)
            check_inference(inference, image, len(clip), embedding, number)
            embedding_cycles += inference.cycles
            classes.add(name)
        storage = classes.storage()
    wrong = np.frombuffer(storage, np.uint8) != np.frombuffer(expected_storage, np.uint8)
    if wrong.any():
        raise JobError(
            FailureKind.OUTPUT_MISMATCH,
            f"{wrong.sum():,} bytes of the board's stored classes differ from the host's",
        )
    cycles = embedding_cycles + classes.compute_cycles
    return storage, EnrollmentCost(
        cycles=cycles,
        update_cycles=classes.compute_cycles,
        compute_ms=NRF52840.latency_ms(cycles),
        flash_ms=NRF52840.latency_ms(classes.flash_cycles),
        origin="measured" if board.real else "modelled",
    )
