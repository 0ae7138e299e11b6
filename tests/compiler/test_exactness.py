"""Both sets of kernels against the TensorFlow Lite Micro interpreter, byte for byte."""

from dataclasses import replace

import numpy as np
import pytest

from compiler.engines import assert_exact, m4_logits, reference_logits
from compiler.graphs import (
    GraphBuilder,
    awkward_graph,
    branching_graph,
    random_inputs,
    typical_graph,
)
from stapes_firmware.compiler import HostNetwork
from stapes_firmware.graph import Graph, Op, OpKind, Tensor
from stapes_firmware.tflite_file import read_tflite, write_tflite

AVERAGE, MAXIMUM = OpKind.AVERAGE_POOL_2D, OpKind.MAX_POOL_2D
EVERY_BYTE = np.arange(-128, 128, dtype=np.int8)


def activation(shape, scale=1.0, zero_point=0):
    return Tensor(shape, np.array([scale], np.float32), zero_point)


def weighted(kind, source, weights, scales, bias, output, **options):
    scales = np.asarray(scales, np.float32)
    weights, bias = np.asarray(weights, np.int8), np.asarray(bias, np.int32)
    inputs = (
        source,
        Tensor(weights.shape, scales, data=weights),
        Tensor(bias.shape, scales * source.scales, data=bias),
    )
    return Graph(source, (Op(kind, inputs, output, **options),), output)


@pytest.mark.parametrize("seed", range(70))
@pytest.mark.parametrize("make", [awkward_graph, branching_graph])
def test_random_graphs(make, seed):
    assert_exact(make(seed), least_ram=seed % 3 == 1)


@pytest.mark.parametrize("make", [awkward_graph, branching_graph])
def test_many_more_random_graphs_in_plain_c(make):
    for seed in range(70, 600):
        graph = make(seed)
        inputs = random_inputs(graph, seed)
        expected = reference_logits(write_tflite(graph), inputs)
        np.testing.assert_array_equal(HostNetwork(graph).run(inputs), expected, f"seed {seed}")


@pytest.mark.parametrize("seed", range(20))
def test_whole_classifiers(seed):
    logits = assert_exact(typical_graph(seed), least_ram=seed % 3 == 1)
    assert len(np.unique(logits)) > 5, "saturated outputs would hide errors"


@pytest.mark.parametrize("name", ["kws_ref_model", "ad01_int8", "pretrainedResnet_quant"])
def test_models_from_the_standard_converter(shared_data, name):
    content = (shared_data / "mlperf-tiny" / f"{name}.tflite").read_bytes()
    graph = read_tflite(content)
    inputs = random_inputs(graph)
    assert np.array_equal(assert_exact(graph, inputs), reference_logits(content, inputs))
    if graph.ops[-1].kind is OpKind.SOFTMAX:  # which would hide small errors in the logits
        assert_exact(Graph(graph.input, graph.ops[:-1], graph.ops[-1].inputs[0]))


@pytest.mark.parametrize("least_ram", [False, True])
@pytest.mark.parametrize("make", [awkward_graph, branching_graph, typical_graph])
def test_generated_c_on_the_cortex_m4(make, least_ram):
    """It shares the assembly's memory plan, overlaps included."""
    graph = make(4)
    inputs = random_inputs(graph)
    expected = reference_logits(write_tflite(graph), inputs)
    np.testing.assert_array_equal(m4_logits(graph, inputs, True, least_ram), expected)


@pytest.mark.parametrize(
    "builder",
    [
        GraphBuilder((3, 65, 66)).depthwise((3, 3), dilation=(2, 1)),
        GraphBuilder((6, 40, 120)).conv(2, (3, 2), stride=(1, 9), dilation=(1, 3)),
        GraphBuilder((5, 1, 4200)).pool(MAXIMUM, (3, 1), stride=(1, 1), padding="same"),
        GraphBuilder((25, 5, 6)).depthwise((25, 5), padding="valid"),
        GraphBuilder((3, 40, 2)).depthwise((32, 32), stride=(3, 20)),
        GraphBuilder((1, 41, 8)).conv(6, (1, 5), stride=(1, 2)),
        GraphBuilder((1, 41, 8)).conv(6, (3, 1)),
        GraphBuilder((300, 1, 8)).conv(1, (3, 1)),
        GraphBuilder((301, 1, 24)).conv(33, (5, 1)),
        GraphBuilder((2, 30, 9)).conv(3, (1, 1), stride=(32768, 7), dilation=(32768, 1)),
        GraphBuilder((27, 1, 8)).conv(5, (1, 2), dilation=(1, 3)),
        GraphBuilder((1, 1, 9)).depthwise((2, 1), dilation=(3, 1)),
        GraphBuilder((20, 1, 200)).conv(6, (15, 1), stride=(3, 1)),
        GraphBuilder((7, 1, 4)).conv(2101, (3, 1)),
        GraphBuilder((13, 11, 10)).conv(31, (3, 3)),
        GraphBuilder((9001,)).dense(3),
        GraphBuilder((63, 65, 2)).global_pool(AVERAGE),
        GraphBuilder((64, 64, 2)).global_pool(AVERAGE),
        GraphBuilder((4, 3, 2)).flatten(),
    ],
    ids=lambda builder: f"{builder.ops[0].kind}{list(builder.input.shape)}",
)
def test_shapes_past_the_reach_of_offsets_and_unrolling(builder):
    assert_exact(builder.graph())


@pytest.mark.parametrize("kind", [OpKind.CONV_2D, OpKind.DEPTHWISE_CONV_2D])
@pytest.mark.parametrize("zero_point", [-128, 3, 127])
@pytest.mark.parametrize("shifts", [range(-2, 13), range(2, 13), range(2, 14), range(10, 24)])
def test_sums_on_and_beside_ties(kind, zero_point, shifts):
    """A multiplier of 2^-(shift + 1) and a bias at a tie; the input then sweeps across it."""
    cases = [(shift, level) for shift in shifts for level in (-255, -127, -2, -1, 0, 126, 254)]
    scales = [2.0 ** -(shift + 1) for shift, _ in cases]
    bias = np.clip([(level + 0.5) * 2.0 ** (shift + 1) for shift, level in cases], -2e9, 2e9)
    shape = (len(cases), 1, 1, 1) if kind is OpKind.CONV_2D else (1, 1, 1, len(cases))
    output = activation((1, 17, 1, len(cases)), zero_point=zero_point)
    graph = weighted(kind, activation((1, 17, 1, 1)), np.ones(shape), scales, bias, output)
    assert_exact(graph, np.arange(-8, 9, dtype=np.int8)[None])


@pytest.mark.parametrize("channels", [1, 2])
def test_dense_multipliers_have_the_precision_of_the_reference(channels):
    """Only large sums tell a product of doubles from one of floats."""
    rng = np.random.default_rng(0)
    for _ in range(5):
        source = activation((256, 1), rng.uniform(0.6, 1))
        scales = np.full(channels, rng.uniform(1, 2) * 2.0**-23, np.float32)
        tie = 100.5 / (float(source.scales[0]) * float(scales[0]))
        output = activation((256, channels))
        graph = weighted(
            OpKind.FULLY_CONNECTED, source, np.ones((channels, 1)), scales, [tie] * channels, output
        )
        assert set(assert_exact(graph, EVERY_BYTE[None]).ravel()) == {100, 101}


@pytest.mark.parametrize("depth", [60, 64, 68, 508, 512, 516, 1200])
@pytest.mark.parametrize("pixels", [1, 7, 24])
def test_the_largest_sums(depth, pixels):
    weights = np.repeat([-128, -128, 127, 127, -128, 127, 127, -128], depth).reshape(8, 1, 1, depth)
    source, output = (
        activation((1, pixels, 1, depth), zero_point=127),
        activation((1, pixels, 1, 8)),
    )
    scales = np.full(8, 1 / (300 * depth))
    assert_exact(weighted(OpKind.CONV_2D, source, weights, scales, np.zeros(8), output))


@pytest.mark.parametrize(
    ("scales", "zero_points", "fused"),
    [
        ((0.031, 0.047, 0.06), (-128, 9, -128), "relu"),
        ((0.5, 0.5, 1.0), (0, 0, 0), "none"),
        ((0.9, 0.007, 0.4), (127, -128, 5), "none"),
        ((1e-12, 0.05, 0.04), (3, -7, -100), "relu6"),
        ((0.05, 0.04, 3e-7), (0, 0, 0), "none"),
    ],
)
def test_add_for_every_pair_of_bytes(scales, zero_points, fused):
    """The second operand is the first with its two channels swapped, by a convolution."""
    shape = (1, 4096, 1, 2)
    first, second, output = map(activation, [shape] * 3, scales, zero_points)
    ratio = scales[1] / scales[0]
    swap = np.array([[0, 1], [1, 0]]).reshape(2, 1, 1, 2)
    bias = [zero_points[0] - zero_points[1]] * 2
    (swapping,) = weighted(OpKind.CONV_2D, first, swap, [ratio] * 2, bias, second).ops
    graph = Graph(first, (swapping, Op(OpKind.ADD, (first, second), output, fused)), output)
    pairs = np.stack(np.meshgrid(EVERY_BYTE, EVERY_BYTE), axis=-1)
    for half in pairs.reshape(2, -1, first.size):  # all at once would not fit the chip's RAM
        assert_exact(graph, half)


@pytest.mark.parametrize("count", [1, 2, 3, 4, 6, 10, 98, 4094])
def test_averages_on_and_beside_ties(count):
    sums = [
        level * count + count // 2 + nudge for level in (-128, -1, 0, 126) for nudge in (-1, 0, 1)
    ]
    sums = np.clip(sums, -128 * count, 127 * count)
    values = (sums + np.arange(count)[:, None]) // count
    assert np.array_equal(values.sum(axis=0), sums)
    graph = GraphBuilder((count, 1, len(sums))).global_pool(AVERAGE).graph()
    assert_exact(graph, values.astype(np.int8).reshape(1, -1))


def test_an_output_that_later_operators_also_read_is_kept():
    builder = GraphBuilder((6, 5, 4)).conv(4)
    kept = builder.last
    assert_exact(replace(builder.conv(4, (3, 3)).add(kept).conv(8).graph(), output=kept))


@pytest.mark.parametrize("kind", [OpKind.LOGISTIC, OpKind.RELU, OpKind.RELU6, OpKind.QUANTIZE])
def test_tables_for_every_byte_and_many_scales(kind):
    rng = np.random.default_rng(0)
    for _ in range(200):
        source = activation((1, 256), 2 ** rng.uniform(-12, 3), int(rng.integers(-128, 128)))
        graph = GraphBuilder((256,), rng.integers(1 << 30))
        graph.input = graph.last = source
        graph = graph.unary(kind).graph()
        expected = reference_logits(write_tflite(graph), EVERY_BYTE[None])
        np.testing.assert_array_equal(HostNetwork(graph).run(EVERY_BYTE[None]), expected)


@pytest.mark.parametrize("scale", [1e-4, 0.013, 0.0625, 0.11, 0.7, 40])
@pytest.mark.parametrize("classes", [1, 2, 3, 37, 500])
def test_softmax_for_every_distance(scale, classes):
    builder = GraphBuilder((256 if classes < 100 else 20, classes))
    builder.input = builder.last = activation(builder.input.shape, scale, 3)
    inputs = random_inputs(builder.unary(OpKind.SOFTMAX).graph())[2:]
    inputs[0, ::classes] = EVERY_BYTE[: builder.input.shape[1]]
    assert_exact(builder.graph(), inputs)


def test_a_softmax_too_flat_for_the_reference_gives_zeros():
    """TensorFlow Lite Micro aborts when the exponentials add up to 512."""
    graph = GraphBuilder((4095,)).unary(OpKind.SOFTMAX).graph()
    inputs = np.zeros((1, 4095), np.int8)
    assert set(HostNetwork(graph).run(inputs)[0]) == set(m4_logits(graph, inputs)[0]) == {-128}


@pytest.mark.parametrize("kind", [OpKind.ADD, OpKind.SUB, OpKind.MUL])
def test_every_pair_of_bytes_at_many_scales(kind):
    """About one output in a million tells multipliers made from floats from those from doubles."""
    for seed in range(60):
        builder = GraphBuilder((256, 1), seed, extreme=seed % 4 == 0)
        builder.combine(kind, replace(builder.constant((256,)), data=EVERY_BYTE))
        expected = reference_logits(write_tflite(builder.graph()), EVERY_BYTE[None])
        np.testing.assert_array_equal(HostNetwork(builder.graph()).run(EVERY_BYTE[None]), expected)
