"""Candidates on the real interpreter, from a genome to a measurement and a bundle."""

import json
import re
import subprocess
from contextlib import closing
from importlib import resources
from random import Random

import numpy as np
import pytest

from bundle.models import COMPILERS, SPEC, build_and_run, export, random_graph
from compiler.graphs import GraphBuilder
from front_end.signals import voice
from stapes_agent.boards import EmulatedBoard
from stapes_agent.emulator.bare import BareChip
from stapes_agent.interpreter import Interpreter, resolve
from stapes_agent.measure import measure, measure_image
from stapes_core.errors import FailureKind, JobError
from stapes_core.layers import unfold
from stapes_core.space import SearchSpace
from stapes_firmware import classifier
from stapes_firmware.assemble import untrained_graph
from stapes_firmware.bundle import Bundle
from stapes_firmware.image import build_image, estimate_image
from stapes_firmware.image.intel_hex import read_hex
from stapes_firmware.image.linker import link
from stapes_firmware.tflite_file import write_tflite
from stapes_firmware.tflm.installation import CPU_FLAGS, find_installation
from stapes_firmware.tflm.model_file import ModelFile
from tflm.setups import TFLM, needs_library, tool

pytestmark = needs_library

PLATFORM = (resources.files("stapes_firmware.tflm") / "c/bare_metal.cc").read_text() + (
    'extern "C" int printf(const char *, ...) { return 0; }'
)


def probe(spec, graph):
    rng = np.random.default_rng(0)
    clips = np.stack([voice(rng, spec.clip_samples, peak) for peak in (9000, 40)])
    return clips, classifier.logits(spec, graph, clips)


def measured(spec, graph, build=TFLM):
    with closing(EmulatedBoard()) as board:
        return measure(board, spec, write_tflite(graph), *probe(spec, graph), build)


def candidate(seed, labels=10):
    space = SearchSpace(1000, 16000, labels)
    genome = space.smallest() if seed is None else space.sample(Random(seed))
    return genome.front_end, untrained_graph(unfold(genome, labels))


@pytest.mark.parametrize("seed", [None, *range(100, 110)])
def test_candidates_equal_the_host_and_cost_no_less_than_their_estimate(seed):
    spec, graph = candidate(seed)
    found, estimate = measured(spec, graph), estimate_image(spec, graph, TFLM)
    assert 0.6 < estimate.flash_bytes / found.flash_bytes < 1.02
    assert 0.75 < estimate.ram_bytes / found.ram_bytes < 1.02
    least_share = 0.7 if find_installation().has_cmsis_nn else 0.1
    assert least_share < estimate.cycles / found.cycles < 1.02


@pytest.mark.parametrize(("seed", "labels"), [(100, 10), (101, 10), (None, 2), (None, 1000)])
def test_no_smaller_arena_works(seed, labels):
    """With many labels, the allocator's temporaries need more than the tensors do."""
    spec, graph = candidate(seed, labels)
    build = measured(spec, graph).build
    with pytest.raises(JobError):
        measured(spec, graph, build.model_copy(update={"arena_bytes": build.arena_bytes - 16}))


def test_setting_up_is_no_part_of_a_clips_cycles():
    graph = random_graph()
    build, (clips, logits) = resolve(write_tflite(graph), TFLM), probe(SPEC, graph)
    image = build_image(SPEC, graph, build)
    with closing(EmulatedBoard()) as board:
        alone = measure_image(board, image, clips[:1], logits[:1], 10**7).cycles
    with closing(Interpreter(ModelFile(write_tflite(graph)), build)) as interpreter:
        setup = interpreter.set_up(build.arena_bytes)
        setup_cycles = interpreter.chip.cycles
        interpreter.enter(setup, bytes(graph.input.size))
        interpreter.finish(setup)
        network_cycles = interpreter.chip.cycles
    front_end_cycles = estimate_image(SPEC, graph).cycles
    assert alone < front_end_cycles + network_cycles < alone + setup_cycles / 2


def test_only_the_models_operators_are_linked():
    def linked(graph):
        with closing(Interpreter(ModelFile(write_tflite(graph)), TFLM)) as interpreter:
            names = " ".join(symbol.name for symbol in interpreter.program.symbols)
        return set(re.findall(r"Register_([A-Z_2]+?)(?:_INT8)?Ev", names))

    assert linked(GraphBuilder((8,)).dense(3).graph()) == {"FULLY_CONNECTED"}
    assert linked(GraphBuilder((8, 1, 4)).conv(4).depthwise((3, 1)).graph()) == {
        "CONV_2D",
        "DEPTHWISE_CONV_2D",
    }


def test_a_bundle_holds_the_image_that_was_measured(tmp_path):
    graph = random_graph()
    found = measured(SPEC, graph)
    export(tmp_path, graph, build=found.build)
    flash = read_hex((tmp_path / "firmware.hex").read_text())
    assert flash == read_hex(build_image(SPEC, graph, found.build).hex)
    assert len(flash) == found.flash_bytes
    assert (tmp_path / "model.tflite").read_bytes() in flash
    assert json.loads((tmp_path / "model.json").read_text())["build"]["engine"] == "tflm"
    assert Bundle.load(tmp_path).manifest.build == found.build
    assert measured(SPEC, graph, found.build) == found


def test_a_bundle_for_the_other_engine_leaves_nothing_behind(tmp_path):
    graph = random_graph()
    build = resolve(write_tflite(graph), TFLM)

    def names(folder):
        return {path.name for path in (folder / "c").iterdir()}

    export(tmp_path / "both", graph)
    export(tmp_path / "both", graph, build=build)
    assert names(tmp_path / "both") == names(export(tmp_path / "tflm", graph, build=build))
    export(tmp_path / "both", graph)
    assert names(tmp_path / "both") == names(export(tmp_path / "compiled", graph))
    assert build_and_run(tmp_path / "both/c", COMPILERS["clang"]).returncode == 0


def test_the_known_answer_test_passes_as_a_user_builds_it(tmp_path):
    graph, found = random_graph(), find_installation()
    folder = export(tmp_path, graph, build=resolve(write_tflite(graph), TFLM)) / "c"
    (folder / "platform.cc").write_text(PLATFORM)

    def compile_(driver, pattern, *flags):
        files = [path.name for path in folder.glob(pattern)]
        common = [*CPU_FLAGS, "-O2", "-ffunction-sections", "-fdata-sections", "-c"]
        command = [tool(driver), *common, *flags, *files]
        subprocess.run(command, cwd=folder, check=True)

    def exit_status():
        objects = [*sorted(folder.glob("*.o")), found.library, *found.system_libraries]
        program = link({}, [], "main", 4096, objects)
        with closing(BareChip(program, 4096)) as chip:
            chip.enter(program.entry_address, 0)
            return chip.finish()

    strict = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-fno-builtin-printf"]
    compile_("gcc", "*.c", *strict)
    compile_("gcc", "*.S")
    compile_(
        *("g++", "*.cc", "-std=c++17", "-fno-rtti", "-fno-exceptions", "-DTF_LITE_STATIC_MEMORY"),
        *["-DCMSIS_NN"] * found.has_cmsis_nn,
        *(f"-I{include}" for include in found.include_folders),
    )
    assert exit_status() == 0
    compile_("gcc", "*.c", *strict, "-DSTAPES_NETWORK_ARENA_BYTES=64")
    assert exit_status() == 1


@pytest.mark.parametrize(
    "graph",
    [
        GraphBuilder((SPEC.frames, 12, 1)).conv(1000).global_pool().dense(3).graph(),
        GraphBuilder((SPEC.frames * 12,)).dense(4000).dense(3).graph(),
    ],
    ids=["RAM", "flash"],
)
def test_a_model_that_does_not_fit_is_too_large(graph):
    with pytest.raises(JobError) as caught:
        measured(SPEC, graph)
    assert caught.value.kind is FailureKind.TOO_LARGE
