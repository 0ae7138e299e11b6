"""The cycles that listening takes on the nRF52840, modelled with no build."""

from stapes_core.build import Build
from stapes_core.chip import NRF52840
from stapes_core.front_end import FrontEnd
from stapes_core.listening import ListeningCounts
from stapes_firmware.compiler import estimate_network
from stapes_firmware.front_end import estimate_front_end
from stapes_firmware.front_end.tables import hop_samples
from stapes_firmware.graph import Graph

# Fitted to the emulator.
_MICROPHONE_CYCLES_PER_S = 90_000
_DECIMATOR_CYCLES_PER_S = 3_120_000
_GATE_CYCLES_PER_FRAME, _GATE_CYCLES_PER_BAND = 400, 8
_COPY_CYCLES_PER_VALUE = 1
_SOFTMAX_CYCLES_PER_LABEL = 80
_MATCH_CYCLES_PER_CLASS, _MATCH_CYCLES_PER_VALUE = 600, 48


def window_cycles(spec: FrontEnd, graph: Graph, build: Build, labels: int) -> int:
    """For each window that the gate lets through. `labels` counts an encoder's classes too."""
    if build.engine == "tflm":
        # Here, so that loading any other bundle doesn't wait for it.
        from stapes_firmware.tflm.cost import estimate_interpreter

        network = estimate_interpreter(graph)
    else:
        network = estimate_network(graph, build.least_ram)
    if build.enrollment:
        each_class = _MATCH_CYCLES_PER_CLASS + _MATCH_CYCLES_PER_VALUE * graph.output.size
        scoring = (labels + 1) * each_class
    else:
        scoring = labels * _SOFTMAX_CYCLES_PER_LABEL
    normalizing = estimate_front_end(spec).cycles - _framing_cycles(spec)
    return network.cycles + normalizing + graph.input.size * _COPY_CYCLES_PER_VALUE + scoring


def awake_share(
    spec: FrontEnd, graph: Graph, build: Build, labels: int, counts: ListeningCounts
) -> float:
    """Of the time. Above 1, the chip would not keep up."""
    frame_cycles = _framing_cycles(spec) / spec.frames
    frame_cycles += _GATE_CYCLES_PER_FRAME + _GATE_CYCLES_PER_BAND * spec.mel_bands
    cycles_per_s = (
        _MICROPHONE_CYCLES_PER_S
        + _DECIMATOR_CYCLES_PER_S * (spec.sample_rate_hz == 8000)
        + frame_cycles * spec.sample_rate_hz / hop_samples(spec)
    )
    if counts.network_runs:
        runs_per_s = counts.network_runs / counts.duration_s
        cycles_per_s += runs_per_s * window_cycles(spec, graph, build, labels)
    return cycles_per_s / NRF52840.clock_hz


def _framing_cycles(spec: FrontEnd) -> int:
    return estimate_front_end(spec.model_copy(update={"normalization": "none"})).cycles
