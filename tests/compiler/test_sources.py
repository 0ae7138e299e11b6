"""The generated files as a user's build sees them, and the estimate of what they cost."""

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

from compiler.engines import m4_cycles
from compiler.graphs import GraphBuilder, awkward_graph, branching_graph, typical_graph
from stapes_agent.emulator.bare import run_function
from stapes_core.errors import StapesError
from stapes_firmware import toolchain
from stapes_firmware.compiler import HostNetwork, compile_network, estimate_network
from stapes_firmware.graph import OpKind
from stapes_firmware.tflite_file import read_tflite, write_tflite

WARNINGS = ("-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror")
CORTEX_M4 = ("--target=thumbv7em-none-eabi", "-mcpu=cortex-m4")


def all_sources(graph, prefix="stapes"):
    network = compile_network(graph, prefix)
    return {**network.portable_sources, **network.cortex_m4_sources}


def build(folder, file, *flags):
    """The object's global symbols, and its bytes of code and constants."""
    toolchain.clang(*flags, "-ffreestanding", "-c", file, "-o", "object.o", cwd=folder)
    with (folder / "object.o").open("rb") as stream:
        elf = ELFFile(stream)
        symbols = elf.get_section_by_name(".symtab").iter_symbols()
        names = {symbol.name for symbol in symbols if symbol["st_info"]["bind"] == "STB_GLOBAL"}
        parts = [part for part in elf.iter_sections() if part.name.startswith((".text", ".rodata"))]
        return names, sum(part["sh_size"] for part in parts)


@pytest.mark.parametrize(
    ("flags", "chosen"),
    [
        (CORTEX_M4, "kws_network_m4.S"),
        (("--target=thumbv8m.main-none-eabi", "-mcpu=cortex-m33"), "kws_network_m4.S"),
        ((*CORTEX_M4, "-DKWS_PORTABLE"), "kws_network.c"),
        (("--target=thumbv6m-none-eabi", "-mcpu=cortex-m0"), "kws_network.c"),
        (("--target=armv7a-linux-gnueabihf",), "kws_network.c"),
        (("--target=x86_64-linux-gnu",), "kws_network.c"),
    ],
)
def test_every_target_gets_one_function_and_no_warning(tmp_path, flags, chosen):
    toolchain.write_sources(all_sources(typical_graph(0), "kws"), tmp_path)
    for file in ("kws_network.c", "kws_network_m4.S"):
        names, _ = build(tmp_path, file, *flags, *WARNINGS)
        names = {name for name in names if not name.startswith(("__aeabi", "memcpy", "_GLOBAL"))}
        assert names == ({"kws_network_run"} if file == chosen else set())


def test_two_models_link_together_and_run():
    graphs = {"first": awkward_graph(1), "second": awkward_graph(2)}
    sources = all_sources(graphs["first"], "first") | all_sources(graphs["second"], "second")
    networks = [compile_network(graph) for graph in graphs.values()]
    sources["both.c"] = """
        #include "first_network.h"
        #include "second_network.h"
        void run_both(int8_t *memory) {
            first_network_run(memory);
            second_network_run(memory + FIRST_NETWORK_ARENA_BYTES);
        }
    """
    size = sum(network.arena_bytes for network in networks)
    memory = np.random.default_rng(0).integers(-128, 128, size, np.int8)
    after = np.frombuffer(run_function(sources, "run_both", memory.tobytes())[0], np.int8)
    starts = 0, networks[0].arena_bytes
    for graph, network, start in zip(graphs.values(), networks, starts, strict=True):
        clip = memory[start + network.input_offset :][: graph.input.size]
        logits = after[start + network.output_offset :][: graph.output.size]
        assert np.array_equal(logits, HostNetwork(graph).run(clip[None])[0])


def test_the_stated_stack_is_the_stack_used():
    """The caller moves the stack into its memory, where untouched bytes stay 0x55."""
    network = compile_network(GraphBuilder((9, 9, 2)).depthwise((9, 9)).conv(4).graph())
    caller = """
        .syntax unified
        .thumb
        .global call
        .type call, %function
        call:
        push {r4, lr}
        mov r4, sp
        add r0, r0, #1024
        mov sp, r0
        bl stapes_network_run
        mov sp, r4
        pop {r4, pc}
    """
    memory = b"\x55" * (1024 + network.arena_bytes)
    after, _ = run_function({**network.cortex_m4_sources, "call.S": caller}, "call", memory)
    assert len(after[:1024].lstrip(b"\x55")) == network.stack_bytes


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("make", [typical_graph, branching_graph])
def test_the_estimate_matches_the_build_and_the_emulator(tmp_path, make, seed):
    graph = make(seed)
    cost = estimate_network(graph)
    toolchain.write_sources(compile_network(graph).cortex_m4_sources, tmp_path)
    assert cost.flash_bytes == build(tmp_path, "stapes_network_m4.S", *CORTEX_M4)[1]
    assert cost.cycles == pytest.approx(m4_cycles(graph), rel=0.03, abs=300)


def test_the_arena_does_not_depend_on_weights_or_scales():
    def network(seed):
        builder = GraphBuilder((49, 1, 24), seed, extreme=seed > 0).conv(32, (5, 1))
        skipped = builder.last
        builder.depthwise((9, 1)).conv(32, activation="none").add(skipped)
        return builder.conv(48, (7, 1), stride=(2, 1)).global_pool().dense(10).graph()

    assert len({estimate_network(network(seed)).arena_bytes for seed in range(30)}) == 1


def test_outputs_overlap_their_inputs():
    builder = GraphBuilder((25, 5, 64)).conv(64)
    for _ in range(3):
        builder.depthwise((3, 3)).conv(64)
    least, fastest = (estimate_network(builder.graph(), least_ram) for least_ram in (True, False))
    assert least.arena_bytes < 1.6 * builder.input.size < fastest.arena_bytes
    assert fastest.cycles < least.cycles


def test_each_layer_says_what_it_costs():
    builder = GraphBuilder((12, 1, 8)).conv(8, (3, 1)).flatten().dense(4).unary(OpKind.SOFTMAX)
    network = compile_network(read_tflite(write_tflite(builder.graph())))
    assert [layer.operators for layer in network.layers] == [(0,), (2,), (3,)]
    assert [layer.macs for layer in network.layers] == [12 * 8 * 8 * 3, 96 * 4, 0]
    assert 0 < network.cost.flash_bytes - sum(layer.flash_bytes for layer in network.layers) < 32
    assert network.layers[-1].ram_bytes <= 8 < network.layers[0].ram_bytes <= network.arena_bytes


@pytest.mark.parametrize(
    ("builder", "most_cycles_per_mac"),
    [
        (GraphBuilder((24, 1, 32)).conv(32, (9, 1)), 1.1),
        (GraphBuilder((25, 5, 64)).conv(64), 1.12),
        (GraphBuilder((32, 32, 16)).conv(16, (3, 3)), 1.2),
        (GraphBuilder((49, 1, 32)).depthwise((9, 1)), 2.2),
        (GraphBuilder((256,)).dense(64), 1.95),
    ],
)
def test_kernels_keep_their_modelled_speed(builder, most_cycles_per_mac):
    graph = builder.graph()
    assert m4_cycles(graph) <= most_cycles_per_mac * graph.ops[0].macs


def test_sources_depend_on_the_numbers_of_a_model_alone():
    graph = typical_graph(3)
    content = write_tflite(graph)
    renamed = content.replace(b"output", b"*/ int").replace(b"Stapes", b"\n#else")
    assert renamed != content
    assert all_sources(read_tflite(renamed)) == all_sources(graph)


@pytest.mark.parametrize("prefix", ["", "9lives", "my model", "a;b", "é", "ok\n"])
def test_a_prefix_must_be_a_c_name(prefix):
    with pytest.raises(StapesError, match="prefix"):
        _ = compile_network(typical_graph(0), prefix).cortex_m4_sources


@pytest.mark.parametrize(
    ("builder", "message"),
    [
        (GraphBuilder((2049, 2048, 1)).flatten(), "a tensor has over"),
        (GraphBuilder((4, 4, 1)).depthwise((33, 32)), "more than 1024 taps"),
        (GraphBuilder((20000, 2, 100)).conv(1, (1, 2), dilation=(1, 16000)), "bytes of RAM"),
    ],
)
def test_a_graph_past_the_limits_is_refused(builder, message):
    with pytest.raises(StapesError, match=message):
        compile_network(builder.graph())


def test_the_host_refuses_inputs_of_another_size_or_type():
    network = HostNetwork(GraphBuilder((6,)).dense(2).graph())
    assert network.run(np.zeros((0, 6), np.int8)).shape == (0, 2)
    for inputs in (np.zeros((3, 5), np.int8), np.zeros((3, 6), np.float32), np.zeros(6, np.int8)):
        with pytest.raises(StapesError, match="6 int8 values"):
            network.run(inputs)
