"""The network alone, on both engines."""

from unittest.mock import patch

import numpy as np
import pytest
import tflite as schema

from bundle.models import random_graph
from compiler.graphs import GraphBuilder
from stapes_agent import profile as profile_module
from stapes_agent.emulator.bare import run_function
from stapes_agent.emulator.timings import PESSIMISTIC_TIMINGS
from stapes_agent.interpreter import Interpreter
from stapes_agent.profile import profile
from stapes_core.build import Build
from stapes_core.errors import FailureKind, JobError, StapesError
from stapes_firmware.compiler import HostNetwork, compile_network
from stapes_firmware.tflite_file import write_tflite
from stapes_firmware.tflm.model_file import ModelFile
from tflm.setups import BUILDS, TFLM, needs_library

TFLITE = write_tflite(random_graph())


@pytest.mark.parametrize("build", BUILDS)
def test_the_layers_account_for_the_whole(build):
    found, graph = profile(TFLITE, build), random_graph()
    assert (found.engine, found.origin) == (build.engine, "modelled")
    covered = [index for layer in found.layers for index in (*layer.merged, layer.index)]
    assert covered == sorted(set(covered))
    for layer in found.layers:
        assert layer.operator == graph.ops[layer.index].kind
        assert 0 < layer.ram_bytes <= found.arena_bytes
    assert sum(layer.macs for layer in found.layers) == sum(op.macs for op in graph.ops)
    assert 0.97 * found.cycles < sum(layer.cycles for layer in found.layers) < found.cycles
    assert sum(layer.flash_bytes for layer in found.layers) < found.flash_bytes
    assert found.ram_bytes >= found.arena_bytes + found.stack_bytes > found.arena_bytes
    assert found.latency_ms == pytest.approx(found.cycles / 64_000)


@pytest.mark.parametrize("build", BUILDS)
def test_equal_layers_in_a_row_are_told_apart(build):
    tflite = write_tflite(GraphBuilder((64,)).dense(64).dense(8).dense(200).dense(4).graph())
    first, second, third, _ = profile(tflite, build).layers
    assert [layer.output_shape[-1] for layer in (first, second, third)] == [64, 8, 200]
    assert first.cycles > 3 * second.cycles < third.cycles
    assert first.flash_bytes >= 64 * 64 > 2 * second.flash_bytes


def test_stopping_between_layers_changes_no_count():
    network, found = compile_network(random_graph()), profile(TFLITE)
    arena = bytes(network.arena_bytes)
    assert found.cycles == run_function(network.cortex_m4_sources, "stapes_network_run", arena)[1]
    assert found.stack_bytes <= network.stack_bytes


@pytest.mark.parametrize("build", BUILDS)
def test_a_wrong_output_is_noticed(build, monkeypatch):
    class OffByOne(HostNetwork):
        def run(self, inputs):
            return super().run(inputs) ^ np.int8([0, 0, 1])

    monkeypatch.setattr(profile_module, "HostNetwork", OffByOne)
    with pytest.raises(JobError, match="1 of the model's 3 outputs") as caught:
        profile(TFLITE, build)
    assert caught.value.kind is FailureKind.OUTPUT_MISMATCH


@pytest.mark.parametrize("build", BUILDS)
def test_oversized_and_damaged_models_are_refused(build):
    with pytest.raises(JobError, match="bytes of flash"):
        profile(write_tflite(GraphBuilder((1100,)).dense(1000).graph()), build)
    with pytest.raises(JobError, match="bytes of RAM"):
        profile(write_tflite(GraphBuilder((300, 300, 4)).conv(4).graph()), build)
    with pytest.raises(StapesError, match="damaged"):
        profile(TFLITE[:200], build)


def test_damage_that_only_the_interpreter_would_read_is_refused():
    content = bytearray(TFLITE)
    schema.Model.GetRootAs(content).Subgraphs(0).Operators(0).InputsAsNumpy()[1] = 1 << 30
    with pytest.raises(StapesError, match="damaged"):
        ModelFile(bytes(content)).layers()


def enter_with_a_bad_pointer(interpreter, setup, _):
    interpreter.chip.enter(setup.invoke, 0x3000_0000)


@needs_library
@pytest.mark.parametrize(
    ("method", "outcome"),
    [("set_up", {"return_value": None}), ("enter", {"side_effect": enter_with_a_bad_pointer})],
)
def test_a_failure_of_the_interpreter_points_to_damage(method, outcome):
    with (
        patch.object(Interpreter, method, autospec=True, **outcome),
        pytest.raises(JobError, match="file may be damaged"),
    ):
        profile(TFLITE, TFLM)


@needs_library
def test_a_pessimistic_core_is_worse_for_the_compiled_engine():
    def ratio(*timings):
        return profile(TFLITE, TFLM, *timings).cycles / profile(TFLITE, Build(), *timings).cycles

    assert 1 < min(map(ratio, PESSIMISTIC_TIMINGS)) < ratio()


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("name", ["ad01_int8", "kws_ref_model"])
def test_the_converters_models_run_as_they_are(shared_data, name, build):
    found = profile((shared_data / f"mlperf-tiny/{name}.tflite").read_bytes(), build)
    assert found.cycles > sum(layer.macs for layer in found.layers) / 2 > 100_000
