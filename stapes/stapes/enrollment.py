"""Teaching an encoder's bundle its classes, on this machine or on a board."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from stapes_core.errors import StapesError

if TYPE_CHECKING:
    from stapes_agent.boards import Board
    from stapes_agent.hardware.setup import BoardSetup
    from stapes_datasets.inspection import Task
    from stapes_firmware.bundle import Bundle, Enrolled
    from stapes_firmware.bundle.enrolling import Enrolling
    from stapes_firmware.enrollment.changes import EnrollmentCost


def enroll(
    bundle: Path | str,
    data: Path | str | None,
    output: Path | str,
    *,
    remove: Sequence[str] = (),
    threshold: float | None = None,
    calibrated: bool = False,
    most_classes: int | None = None,
    name: str | None = None,
    pattern: str | None = None,
    label: Task | None = None,
    emulate: bool = False,
    port: str | None = None,
    flasher: Literal["pyocd", "nrfutil"] = "pyocd",
) -> Enrolled:
    """Removes classes, then enrolls each clip of `data`, and writes the bundle to `output`.

    `output` may be `bundle` itself. `threshold` is one cosine for all classes, and `calibrated`
    goes back to the search's. `name` is the one class of all of `data`. The host, the emulated
    board and the board at `port`, whose firmware is replaced, all give the same bytes.
    """
    from stapes_firmware.bundle import Bundle, Enrolled, rewrite_bundle
    from stapes_firmware.bundle.enrolling import Enrolling
    from stapes_firmware.bundle.writer import check_place

    if emulate and port:
        raise StapesError("Give --emulate or --port, not both.")
    if calibrated and threshold is not None:
        raise StapesError("Give --threshold or --calibrated, not both.")
    if data is None and (name or pattern or label):
        raise StapesError("--name, --pattern and --label describe clips, but none are given.")
    is_kept = threshold is None and most_classes is None and not calibrated
    if data is None and is_kept and not (remove or port):
        raise StapesError("There is nothing to do. Give clips to enroll, --remove or --threshold.")
    loaded = Bundle.load(bundle).with_enrollment(threshold, most_classes, calibrated)
    enrolling = Enrolling(loaded, keep_changes=bool(emulate or port))
    check_place(Path(output))
    setup = _setup(port, flasher) if port else None
    enrolling.remove([remove] if isinstance(remove, str) else remove)
    if data is not None:
        enrolling.add(Path(data), pattern, name, label)
    storage, cost = bytes(enrolling.flash.content), None
    if emulate or setup:
        storage, cost = _on_board(loaded, enrolling, setup)
    classes = enrolling.classes_in(storage)
    rewrite_bundle(Path(output), loaded, classes)
    return Enrolled(
        folder=str(output),
        ran_on=setup.name if setup else "emulated board" if emulate else "host",
        classes={each.name: each.examples for each in classes},
        most_classes=loaded.encoder.enrollment.most_classes,
        thresholds=loaded.thresholds(classes),
        calibrated=loaded.threshold is None,
        added=dict(enrolling.added),
        removed=enrolling.removed,
        skipped=enrolling.skipped,
        caveats=enrolling.caveats,
        cost=cost,
    )


def _setup(port: str, flasher: Literal["pyocd", "nrfutil"]) -> BoardSetup:
    from stapes_agent.hardware import usb
    from stapes_agent.hardware.setup import BoardSetup

    probe_serial, port_number = usb.probe_at(port)
    return BoardSetup(probe_serial=probe_serial, port_number=port_number, flasher=flasher)


def _on_board(
    bundle: Bundle, enrolling: Enrolling, setup: BoardSetup | None
) -> tuple[bytes, EnrollmentCost]:
    from stapes_agent.boards import EmulatedBoard
    from stapes_agent.enroll import enroll_on
    from stapes_agent.measure import most_cycles
    from stapes_core.chip import NRF52840
    from stapes_firmware.image import build_image

    model = bundle.manifest.front_end, bundle.graph, bundle.manifest.build
    image = build_image(*model, bundle.tflite, bundle.classes)
    board: Board
    with ExitStack() as exits:
        if setup:
            from stapes_agent.hardware import usb
            from stapes_agent.hardware.board import RealBoard

            exits.enter_context(usb.reserved(setup))
            board = real = exits.enter_context(closing(RealBoard(setup, boots_alone=True)))
            flashed = real.flash(image)
            first_page = image.storage_offset // NRF52840.page_bytes
            real.count_own_erases(first_page + page for page in enrolling.flash.erases.elements())
        else:
            board = exits.enter_context(closing(EmulatedBoard()))
            flashed = board.flash(image)
        expected = bytes(enrolling.flash.content)
        return enroll_on(board, image, flashed, most_cycles(*model), enrolling.changes, expected)
