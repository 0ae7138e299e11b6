"""Listens on this machine, with the chip's own C, and so with the chip's events."""

import ctypes
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stapes_core.build import SCORE_ONE, Build
from stapes_core.errors import StapesError
from stapes_core.front_end import FrontEnd
from stapes_core.listening import Event, Listening, ListeningCounts
from stapes_firmware import toolchain
from stapes_firmware.compiler import HostNetwork
from stapes_firmware.enrollment.host import HostClasses
from stapes_firmware.front_end import normalize
from stapes_firmware.front_end.host import host_config
from stapes_firmware.front_end.sources import front_end_sources
from stapes_firmware.graph import Graph
from stapes_firmware.listening import cost
from stapes_firmware.listening.plan import RATE_HZ, Plan, decimator_taps, to_score
from stapes_firmware.listening.sources import read_c, shared_sources

_EVENT = np.dtype(
    [("sample", "u8"), ("kind", "u4"), ("label", "u4"), ("score", "i4"), ("lost", "u4")], align=True
)
_WINDOWS_AT_ONCE = 256
_SPARE_WINDOWS = 16  # for samples that waited in the decimator


class Windows(NamedTuple):
    """Those that a stretch of the stream completed."""

    samples: int
    middles: NDArray[np.uint64]
    is_open: NDArray[np.bool_]
    log_mel: NDArray[np.int8]  # [open windows, frames, bands]


class Heard(NamedTuple):
    """All that the events of a stretch depend on, at any threshold."""

    samples: int
    middles: NDArray[np.uint64]
    is_open: NDArray[np.bool_]
    scores: NDArray[np.int16]  # [open windows, labels]


@cache
def _library() -> ctypes.CDLL:
    sources = {**front_end_sources(), **shared_sources(), **read_c("host.c")}
    library = toolchain.host_library("listening", sources)
    pointer, size, number = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int32
    library.start_ear.argtypes = (pointer,) * 6
    library.hear.argtypes = (pointer, pointer, size, pointer, pointer, pointer)
    library.softmax_rows.argtypes = (pointer, size, size, pointer, pointer)
    library.stapes_decider_init.argtypes = (*(pointer,) * 4, number, number)
    library.decide.argtypes = (pointer, size, *(pointer,) * 5)
    library.hear.restype = library.decide.restype = size
    return library


def _state(name: str) -> NDArray[np.uint64]:
    return np.zeros(ctypes.c_size_t.in_dll(_library(), f"{name}_bytes").value // 8 + 1, np.uint64)


class Listener:
    """Each call takes a stream from its start. An encoder needs its open `classes`."""

    def __init__(
        self,
        spec: FrontEnd,
        graph: Graph,
        build: Build,
        labels: Sequence[str],
        listening: Listening,
        classes: HostClasses | None = None,
    ) -> None:
        if bool(build.enrollment) != bool(classes):
            raise StapesError("an encoder listens with its classes, and a classifier with none")
        self.plan = Plan(spec, graph, build, labels, listening)
        self._classes = classes
        self._config = np.array(list(self.plan.config.values()), np.int32)

    def windows(self, chunks: Iterable[NDArray[np.int16]]) -> Iterator[Windows]:
        """`chunks` are mono at 16 kHz, of any sizes. No network runs."""
        plan, spec, ear = self.plan, self.plan.spec, _state("ear")
        front_end = host_config(spec)
        frames = np.zeros((spec.frames, spec.mel_bands), np.int8)
        loud = np.zeros(spec.frames, np.uint8)
        taps = decimator_taps().ctypes if plan.rate_factor > 1 else None
        _library().start_ear(
            *(ear.ctypes, self._config.ctypes, ctypes.byref(front_end)),
            *(taps, frames.ctypes, loud.ctypes),
        )
        at_once = _WINDOWS_AT_ONCE * plan.stride_frames * front_end.hop_samples * plan.rate_factor
        most = _WINDOWS_AT_ONCE + _SPARE_WINDOWS
        for chunk in chunks:
            if chunk.dtype != np.int16 or chunk.ndim != 1:
                raise StapesError(f"a stream is int16[samples], not {chunk.dtype}{[*chunk.shape]}")
            for start in range(0, len(chunk), at_once):
                pcm = np.ascontiguousarray(chunk[start : start + at_once])
                middles, is_open = np.empty(most, np.uint64), np.empty(most, np.bool_)
                log_mel = np.empty((most, *frames.shape), np.int8)
                made = _library().hear(
                    ear.ctypes, pcm.ctypes, len(pcm), middles.ctypes, is_open.ctypes, log_mel.ctypes
                )
                middles, is_open = middles[:made].copy(), is_open[:made].copy()
                yield Windows(len(pcm), middles, is_open, log_mel[: is_open.sum()])

    def hear(self, chunks: Iterable[NDArray[np.int16]]) -> Iterator[Heard]:
        """Runs the network on the windows that the gate lets through."""
        plan, network = self.plan, HostNetwork(self.plan.graph)
        for samples, middles, is_open, log_mel in self.windows(chunks):
            scores = np.empty((len(log_mel), plan.score_count), np.int16)
            if len(scores):
                outputs = network.run(normalize(plan.spec, log_mel))
                if self._classes:
                    scores[:] = [self._classes.match(embedding)[1] for embedding in outputs]
                else:
                    table = plan.exponentials.ctypes
                    _library().softmax_rows(outputs.ctypes, *scores.shape, table, scores.ctypes)
            yield Heard(samples, middles, is_open, scores)

    def events(self, heard: Iterable[Heard], threshold: float | None = None) -> list[Event]:
        """With None, at the listener's own threshold."""
        plan, decider = self.plan, _state("decider")
        least = plan.threshold if threshold is None else to_score(threshold)
        thresholds = np.full(plan.score_count, least or 0, np.int16)
        if least is None and self._classes:
            own = self._classes.thresholds()
            thresholds[list(own)] = list(own.values())
        history = np.zeros((plan.listening.smoothing_windows, plan.score_count), np.int16)
        background = None if self._classes else plan.is_background.ctypes
        _library().stapes_decider_init(
            *(decider.ctypes, self._config.ctypes, background, history.ctypes),
            *(host_config(plan.spec).hop_samples, plan.rate_factor),
        )
        events: list[Event] = []
        for _, middles, is_open, scores in heard:
            found = np.empty(len(middles), _EVENT)
            count = _library().decide(
                *(decider.ctypes, len(middles), middles.ctypes, is_open.ctypes),
                *(scores.ctypes, thresholds.ctypes, found.ctypes),
            )
            events += (
                event_of(sample, plan.labels[label], score)
                for sample, _, label, score, _ in found[:count].tolist()
            )
        return events

    def counts(self, heard: Iterable[Heard]) -> ListeningCounts:
        totals = np.zeros(3, np.int64)
        for part in heard:
            totals += part.samples, len(part.middles), len(part.scores)
        samples, windows, runs = totals.tolist()
        return ListeningCounts(duration_s=samples / RATE_HZ, windows=windows, network_runs=runs)

    def awake_share(self, counts: ListeningCounts) -> float:
        """Of the nRF52840's time, modelled."""
        plan = self.plan
        return cost.awake_share(plan.spec, plan.graph, plan.build, len(plan.labels), counts)


def event_of(sample: int, label: str, score: int) -> Event:
    """In whole thousandths, as the image prints them."""
    thousandths = int(score * 1000 / SCORE_ONE)
    return Event(time_s=sample * 1000 // RATE_HZ / 1000, label=label, score=thousandths / 1000)
