"""One candidate on one board: build, flash, run the clips, check the logits, report the cost."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from statistics import median_low

import numpy as np
import serial
from numpy.typing import NDArray

from stapes_agent.boards import Board, Flashed, Meter
from stapes_agent.faults import BoardError, CrashError
from stapes_agent.interpreter import resolve
from stapes_agent.link import Hello, Inference, Link
from stapes_core.build import DEFAULT_BUILD, Build
from stapes_core.chip import NRF52840
from stapes_core.errors import FailureKind, JobError, StapesError
from stapes_core.figures import Measurement, Origin
from stapes_core.front_end import FrontEnd
from stapes_firmware.graph import Graph
from stapes_firmware.image import Image, build_image, estimate_image, self_test
from stapes_firmware.image.protocol import BAUD_RATE, BLOCK_SAMPLES, TIMER_HZ
from stapes_firmware.tflite_file import read_tflite

if sys.platform == "win32":
    _PORT_ERRORS = (OSError,)
else:
    import termios

    _PORT_ERRORS = (OSError, termios.error)  # pyserial's own are OSErrors, but it lets these out

_TIMEOUT_PER_EXPECTED_LATENCY = 2
_MOST_CYCLES_PER_ESTIMATED = {"compiled": 1, "tflm": 30}  # reference kernels are far slower
_RUNS_ON_SILICON = 3  # of each clip
_TIMER_TOLERANCE = 0.01
_TIMER_SLACK_CYCLES_PER_STEP = 64  # the timer is read outside the counter, over a slower bus
_LEAST_WINDOW_S = 0.1  # 10,000 of the meter's samples
_FETCH_CYCLES_PER_SAMPLE = 4
_MOST_REPEATS = 0xFFFF


def measure(
    board: Board,
    spec: FrontEnd,
    tflite: bytes,
    clips: NDArray[np.int16],
    expected_logits: NDArray[np.int8],
    build: Build = DEFAULT_BUILD,
) -> Measurement:
    """Cycles are the slowest clip's median. Raises `JobError`; the board stays usable.

    A plain `StapesError` is no fault of the model's, as when the `tflm` engine is not set up.
    """
    graph = read_tflite(tflite)
    build = resolve(tflite, build)
    image = build_image(spec, graph, build, tflite)
    figures = measure_image(board, image, clips, expected_logits, most_cycles(spec, graph, build))
    return figures.model_copy(update={"build": build})


def most_cycles(spec: FrontEnd, graph: Graph, build: Build) -> int:
    """About the most that a clip can take."""
    return estimate_image(spec, graph, build).cycles * _MOST_CYCLES_PER_ESTIMATED[build.engine]


def measure_image(
    board: Board,
    image: Image,
    clips: NDArray[np.int16],
    expected_logits: NDArray[np.int8],
    expected_cycles: int,
) -> Measurement:
    """`expected_cycles` sets only how long to wait before calling it a hang.

    On a real board an image is blamed only if it fails twice, and the board passes its self-test
    after each time.
    """
    if clips.dtype != np.int16 or clips.ndim != 2 or not 0 < len(clips) == len(expected_logits):
        raise StapesError("a measurement needs one or more int16 clips, and logits for each")
    attempt = partial(_attempt, board, image, clips, expected_logits, expected_cycles)
    if not board.real:
        return attempt()
    try:
        return attempt()
    except JobError:
        check_board(board)
    try:
        return attempt()
    except BoardError:
        raise
    except JobError:
        check_board(board)
        raise


def check_board(board: Board, with_meter: bool = True) -> Measurement:
    """Measures an image that is known to be good. Raises `BoardError`."""
    try:
        return _attempt(board, *self_test.self_test(), self_test.CYCLES, with_meter)
    except BoardError:
        raise
    except JobError as error:
        raise BoardError(f"the board fails its self-test: {error}") from error


@contextmanager
def linked(board: Board, image: Image, flashed: Flashed, expected_cycles: int) -> Iterator[Link]:
    """The line to an image that was just flashed. A port that fails raises `BoardError`."""
    timeout_s = board.line_timeout_s + _TIMEOUT_PER_EXPECTED_LATENCY * _seconds(expected_cycles)
    try:
        with serial.serial_for_url(
            flashed.port, BAUD_RATE, timeout=timeout_s, write_timeout=timeout_s, exclusive=True
        ) as port:
            link = Link(port, board.frame_bytes)
            _check_hello(link.hello, image, flashed.device_id)
            yield link
    except CrashError as error:
        if flashed.image_address:
            raise CrashError(f"{error}. The image began at {flashed.image_address:#010x}") from None
        raise
    except _PORT_ERRORS as error:
        raise BoardError(f"the serial port {flashed.port} failed: {error}") from error


def check_inference(
    inference: Inference, image: Image, clip_samples: int, logits: NDArray[np.int8], number: int
) -> None:
    """Raises `JobError` unless clip `number` gave these logits, and its cost can be trusted."""
    _check_cost(inference, image, clip_samples)
    _check_logits(inference, logits, number)


def _attempt(
    board: Board,
    image: Image,
    clips: NDArray[np.int16],
    expected_logits: NDArray[np.int8],
    expected_cycles: int,
    with_meter: bool = True,
) -> Measurement:
    meter = board.meter if with_meter else None
    flashed = board.flash(image, [clip.astype("<i2").tobytes() for clip in clips])
    with linked(board, image, flashed, expected_cycles) as link:
        _check_shapes(link.hello, clips, expected_logits)
        runs = [
            _run_clip(link, image, number, clips[number], address, expected, board.real)
            for number, (address, expected) in enumerate(
                zip(flashed.clip_addresses, expected_logits, strict=True)
            )
        ]
        counts = [[inference.cycles for inference in inferences] for inferences in runs]
        medians = [median_low(each) for each in counts]
        cycles = max(medians)
        energy_mj = NRF52840.modelled_energy_mj(cycles)
        if meter:
            stored = zip(medians, flashed.clip_addresses, strict=True)
            _, slowest = max(((n, at) for n, at in stored if at), default=(0, 0))
            energy_mj = _metered_energy_mj(meter, link, slowest, cycles)
    spread_cycles = max(max(each) - min(each) for each in counts)
    return Measurement(
        cycles=cycles,
        flash_bytes=image.flash_bytes,
        ram_bytes=image.ram_bytes,
        latency_ms=NRF52840.latency_ms(cycles),
        latency_spread_ms=NRF52840.latency_ms(spread_cycles) if board.real else None,
        peak_stack_bytes=runs[-1][-1].peak_stack_bytes,
        energy_mj=energy_mj,
        origin=Origin(
            latency="measured" if board.real else "modelled",
            energy="measured" if meter else "modelled",
        ),
    )


def _run_clip(
    link: Link,
    image: Image,
    number: int,
    clip: NDArray[np.int16],
    address: int | None,
    expected_logits: NDArray[np.int8],
    real: bool,
) -> list[Inference]:
    """Sending a clip is slow, so of those with no room in flash only the first is repeated."""
    inferences = []
    for _ in range(_RUNS_ON_SILICON if real and (address or not number) else 1):
        inference = link.classify_stored(address) if address else link.classify(clip)
        check_inference(inference, image, len(clip), expected_logits, number)
        inferences.append(inference)
    return inferences


def _metered_energy_mj(meter: Meter, link: Link, address: int, cycles: int) -> float:
    """A second window only fetches the clip, which is no part of the model's cost.

    Where no clip had room, `address` is 0, and the bytes of the image stand in for one.
    """
    fetch_s = _seconds(link.hello.clip_samples * _FETCH_CYCLES_PER_SAMPLE)
    run_s = _seconds(cycles) + fetch_s
    repeats = min(math.ceil(_LEAST_WINDOW_S / run_s), _MOST_REPEATS)
    whole_mj, fetch_mj = meter.energies_mj(
        lambda: [
            _seconds(link.run_window(address, repeats, skip_model, repeats * run_s))
            for skip_model in (False, True)
        ]
    )
    if whole_mj <= fetch_mj:
        raise BoardError("the meter shows no more energy with the model than without it")
    return (whole_mj - fetch_mj) / repeats


def _seconds(cycles: int) -> float:
    return cycles / NRF52840.clock_hz


def _check_hello(hello: Hello, image: Image, device_id: int) -> None:
    if hello.device_id != device_id:
        raise BoardError(
            f"device {device_id:016x} was flashed, but {hello.device_id:016x} is on the port"
        )
    if hello.image_id != image.id:
        raise BoardError(f"the board runs image {hello.image_id.hex()}, not {image.id.hex()}")
    if not hello.crystal_running:
        raise BoardError("the board's crystal did not start")


def _check_shapes(hello: Hello, clips: NDArray[np.int16], logits: NDArray[np.int8]) -> None:
    if clips.shape[1] != hello.clip_samples or logits.shape[1:] != (hello.label_count,):
        raise StapesError(
            f"the model turns {hello.clip_samples} samples into {hello.label_count} logits, but "
            f"the clips have shape {clips.shape} and their logits {logits.shape}"
        )


def _check_cost(inference: Inference, image: Image, clip_samples: int) -> None:
    if inference.peak_stack_bytes >= image.stack_bytes:
        raise CrashError(f"the firmware used all of its {image.stack_bytes} bytes of stack")
    timer_cycles = inference.timer_ticks * NRF52840.clock_hz // TIMER_HZ
    steps = math.ceil(clip_samples / BLOCK_SAMPLES) + 2
    allowed_cycles = _TIMER_TOLERANCE * timer_cycles + steps * _TIMER_SLACK_CYCLES_PER_STEP
    if not inference.cycles or abs(inference.cycles - timer_cycles) > allowed_cycles:
        raise CrashError(
            f"the cycle counter gives {inference.cycles:,} cycles, but the timer {timer_cycles:,}"
        )


def _check_logits(inference: Inference, expected: NDArray[np.int8], clip_number: int) -> None:
    wrong = np.flatnonzero(inference.logits != expected)
    if wrong.size:
        first = wrong[0]
        raise JobError(
            FailureKind.OUTPUT_MISMATCH,
            f"clip {clip_number}: {wrong.size} of {expected.size} logits differ from the host's; "
            f"logit {first} is {inference.logits[first]} on the board, not {expected[first]}",
        )
