"""The kernels that put several numbers in one register, at the edge of what they can prove."""

from dataclasses import replace

import numpy as np
import pytest

from compiler.engines import assert_exact
from compiler.graphs import GraphBuilder, random_inputs
from stapes_firmware.compiler import compile_network
from stapes_firmware.compiler.m4 import program
from stapes_firmware.compiler.m4.sliding import Sliding


@pytest.fixture(autouse=True)
def plenty_of_room(monkeypatch):
    """A lone layer would not be given the scratch that packing takes."""
    monkeypatch.setattr(program, "_ALLOWANCE_BYTES", 20_000)


def with_weights(builder, weights):
    """One layer whose outputs span all that its sums can reach, so that no overflow is hidden."""
    graph = builder.graph()
    (op,) = graph.ops
    source, kernel, bias = op.inputs
    weights = np.asarray(weights, np.int8).reshape(kernel.shape)
    reach = 256 * np.abs(weights.astype(int)).reshape(len(weights), -1).sum(axis=1).clip(1)
    scales = (80 / reach * op.output.scales[0] / source.scales[0]).astype(np.float32)
    kernel = replace(kernel, data=weights, scales=scales)
    bias = replace(bias, data=np.zeros_like(bias.data), scales=scales * source.scales)
    return replace(graph, ops=(replace(op, inputs=(source, kernel, bias)),))


def weights_of_magnitude(total, depth, signs):
    """Each channel's magnitudes add up to `total`; 128 is reached only by negative weights."""
    magnitudes = (total + np.arange(depth)) // depth
    return np.minimum(signs * magnitudes, 127)


def extreme_inputs(weights, pixels, rng):
    """Each pixel drives one channel to one end of its range; neighbours take any mix of them."""
    highest = np.where(weights < 0, -128, 127)
    patterns = np.concatenate([highest, -1 - highest]).astype(np.int8)
    alike = np.arange(len(patterns))[:, None].repeat(pixels, axis=1)
    choices = np.concatenate([alike, rng.integers(len(patterns), size=(2, pixels))])
    return patterns[choices].reshape(len(choices), -1)


def signs(depth, rng):
    plain = np.array([-1, -1, 1, 1, -1, 1])[:, None].repeat(depth, axis=1)
    return np.concatenate([plain, rng.choice([-1, 1], (2, depth))])


def assembly(graph):
    return compile_network(graph).cortex_m4_sources["stapes_network_m4.S"]


@pytest.mark.parametrize(
    ("depth", "total", "chunked"),
    [
        (60, 60 * 128, False),
        (64, 8191, False),
        (64, 8192, True),
        (96, 8191, False),
        (96, 8192, True),
        (157, 157 * 128, True),
        (168, 2 * 8191 - 84, True),
        (168, 2 * 8192, True),
    ],
)
def test_fields_of_21_bits(depth, total, chunked):
    rng = np.random.default_rng(depth)
    weights = np.tile(weights_of_magnitude(total, depth, signs(depth, rng)), (4, 1))
    graph = with_weights(GraphBuilder((66, 1, depth)).conv(32, activation="none"), weights)
    assert "smlal" in assembly(graph)
    assert ("packed_chunks" in assembly(graph)) == chunked
    assert_exact(graph, extreme_inputs(weights[:8], 66, rng)[[0, 2, 4, 6, 8, 10, 15, 16, 17]])


def test_large_weights_in_one_place_split_the_sum():
    weights = np.zeros((32, 160), int)
    weights[17, 80:150] = -128
    graph = with_weights(GraphBuilder((66, 1, 160)).conv(32, activation="none"), weights)
    assert "smlal" in assembly(graph)
    assert_exact(graph, extreme_inputs(weights[17:18], 66, np.random.default_rng(0)))


@pytest.mark.parametrize("pixels", [1, 3])
@pytest.mark.parametrize(
    ("depth", "total", "shared"),
    [(512, 512 * 127, True), (512, 512 * 128, False), (600, 65535, True), (600, 65536, False)],
)
def test_two_weights_in_a_half_word(pixels, depth, total, shared):
    rng = np.random.default_rng(depth)
    weights = weights_of_magnitude(total, depth, signs(depth, rng))
    graph = with_weights(GraphBuilder((pixels, 1, depth)).conv(8, activation="none"), weights)
    text = compile_network(graph, least_ram=True).cortex_m4_sources["stapes_network_m4.S"]
    assert ("asr #8" in text) == shared
    assert_exact(graph, extreme_inputs(weights, pixels, rng), least_ram=True)


def test_a_weight_of_minus_128_has_nothing_to_lend():
    weights = np.tile([[-1], [-128]], (2, 16))
    graph = with_weights(GraphBuilder((16,)).dense(4), weights)
    assert_exact(graph, extreme_inputs(weights, 1, np.random.default_rng(0)), least_ram=True)


@pytest.mark.parametrize("channels", [1, 2, 3, 5, 6, 7, 9, 10])
@pytest.mark.parametrize("depth", [403, 3000])  # only the shorter can share halves
def test_a_long_dense_layer_pays_for_no_channel_that_it_lacks(depth, channels):
    graph = GraphBuilder((depth,)).dense(channels, activation="none").graph()
    assert_exact(graph, random_inputs(graph))
    if depth == 3000:
        cost = compile_network(graph).cost
        assert cost.flash_bytes < depth * channels + 1500
        assert cost.cycles < depth * (2.2 * channels + 1.5)


@pytest.mark.parametrize("least_ram", [False, True])
@pytest.mark.parametrize("channels", [1, 3, 7])
@pytest.mark.parametrize(
    ("shape", "kernel", "padding"),
    [
        ((7, 1, 24), (3, 1), "same"),
        ((5, 4, 8), (3, 3), "same"),
        ((5, 1, 40), (5, 1), "valid"),
        ((8, 1, 61), (1, 1), "same"),
    ],
)
def test_a_narrow_last_group_in_any_tile(monkeypatch, shape, kernel, padding, channels, least_ram):
    monkeypatch.setattr(Sliding, "cost", lambda self, _: 0 if self.narrow_channels else np.inf)
    graph = GraphBuilder(shape).conv(channels, kernel, padding=padding, activation="none").graph()
    assert_exact(graph, random_inputs(graph), least_ram=least_ram)
