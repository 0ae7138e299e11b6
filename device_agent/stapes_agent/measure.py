"""One candidate on one board: build, flash, run the clips, check the logits, report the cost."""

import numpy as np
import serial
from numpy.typing import NDArray

from stapes_agent.boards import Board
from stapes_agent.interpreter import resolve
from stapes_agent.link import Hello, Inference, Link, board_fault
from stapes_core.build import DEFAULT_BUILD, Build
from stapes_core.chip import NRF52840
from stapes_core.errors import FailureKind, JobError, StapesError
from stapes_core.figures import Measurement, Origin
from stapes_core.front_end import FrontEnd
from stapes_firmware.image import Image, build_image, estimate_image
from stapes_firmware.image.protocol import BAUD_RATE
from stapes_firmware.tflite_file import read_tflite

_LINE_TIMEOUT_S = 0.2
_TIMEOUT_PER_EXPECTED_LATENCY = 2
_MOST_CYCLES_PER_ESTIMATED = {"compiled": 1, "tflm": 30}  # reference kernels are far slower


def measure(
    board: Board,
    spec: FrontEnd,
    tflite: bytes,
    clips: NDArray[np.int16],
    expected_logits: NDArray[np.int8],
    build: Build = DEFAULT_BUILD,
) -> Measurement:
    """Cycles are the most that any clip took. Raises `JobError`; the board stays usable.

    A plain `StapesError` is no fault of the model's, as when the `tflm` engine is not set up.
    """
    graph = read_tflite(tflite)
    build = resolve(tflite, build)
    image = build_image(spec, graph, build, tflite)
    cycles = estimate_image(spec, graph, build).cycles * _MOST_CYCLES_PER_ESTIMATED[build.engine]
    figures = measure_image(board, image, clips, expected_logits, cycles)
    return figures.model_copy(update={"build": build})


def measure_image(
    board: Board,
    image: Image,
    clips: NDArray[np.int16],
    expected_logits: NDArray[np.int8],
    expected_cycles: int,
) -> Measurement:
    """`expected_cycles` sets only how long to wait before calling it a hang."""
    if clips.dtype != np.int16 or clips.ndim != 2 or not 0 < len(clips) == len(expected_logits):
        raise StapesError("a measurement needs one or more int16 clips, and logits for each")
    expected_s = NRF52840.latency_ms(expected_cycles) / 1e3
    timeout_s = _LINE_TIMEOUT_S + _TIMEOUT_PER_EXPECTED_LATENCY * expected_s
    device_id = board.flash(image.hex)
    cycles = 0
    try:
        with serial.serial_for_url(
            board.port, BAUD_RATE, timeout=timeout_s, write_timeout=timeout_s, exclusive=True
        ) as port:
            link = Link(port, board.frame_bytes)
            _check_hello(link.hello, image, device_id)
            _check_shapes(link.hello, clips, expected_logits)
            for number, (clip, expected) in enumerate(zip(clips, expected_logits, strict=True)):
                inference = link.classify(clip)
                _check_inference(inference, image, expected, number)
                cycles = max(cycles, inference.cycles)
    except OSError as error:  # pyserial's errors too
        raise board_fault(f"the serial port {board.port} failed: {error}") from error
    return Measurement(
        cycles=cycles,
        flash_bytes=image.flash_bytes,
        ram_bytes=image.ram_bytes,
        latency_ms=NRF52840.latency_ms(cycles),
        energy_mj=NRF52840.modelled_energy_mj(cycles),
        origin=Origin(latency=board.cycles_origin, energy="modelled"),
    )


def _check_hello(hello: Hello, image: Image, device_id: int) -> None:
    if hello.device_id != device_id:
        raise board_fault(
            f"device {device_id:016x} was flashed, but {hello.device_id:016x} is on the port"
        )
    if hello.image_id != image.id:
        raise board_fault(f"the board runs image {hello.image_id.hex()}, not {image.id.hex()}")
    if not hello.crystal_running:
        raise board_fault("the board's crystal did not start")


def _check_shapes(hello: Hello, clips: NDArray[np.int16], logits: NDArray[np.int8]) -> None:
    if clips.shape[1] != hello.clip_samples or logits.shape[1:] != (hello.label_count,):
        raise StapesError(
            f"the model turns {hello.clip_samples} samples into {hello.label_count} logits, but "
            f"the clips have shape {clips.shape} and their logits {logits.shape}"
        )


def _check_inference(
    inference: Inference, image: Image, expected: NDArray[np.int8], clip_number: int
) -> None:
    if inference.peak_stack_bytes >= image.stack_bytes:
        raise board_fault(f"the firmware used all of its {image.stack_bytes} bytes of stack")
    if not inference.cycles:
        raise board_fault("the board's cycle counter is not running")
    wrong = np.flatnonzero(inference.logits != expected)
    if wrong.size:
        first = wrong[0]
        raise JobError(
            FailureKind.OUTPUT_MISMATCH,
            f"clip {clip_number}: {wrong.size} of {expected.size} logits differ from the host's; "
            f"logit {first} is {inference.logits[first]} on the board, not {expected[first]}",
        )
