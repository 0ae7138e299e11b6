"""A trained chain as an int8 graph behind our front end.

Linear mel values have a long tail, and a chain need not normalise anything, so plain ranges lose
much. Here each channel is scaled to fill its layer's range, which changes no logit, and the tails
are clipped as far as brings the int8 logits nearest to the float ones on training clips.
"""

from collections.abc import Mapping, Sequence

import keras
import numpy as np
from numpy.typing import NDArray

from stapes_core.front_end import FrontEnd
from stapes_core.genome import Genome
from stapes_core.layers import Layer, unfold_chain
from stapes_firmware.assemble import FloatWeights, Quantization, assemble
from stapes_firmware.compiler import HostNetwork
from stapes_firmware.front_end import features
from stapes_firmware.front_end.kapre_tables import DB_STEP, DB_ZERO_POINT, LINEAR_ZERO_POINT
from stapes_firmware.graph import Graph

Floats = NDArray[np.float32]

KEPT_SHARES = (1.0, 0.97, 0.85)  # of the clips, whose values all stay inside a layer's range
_CLIPS_AT_ONCE = 32
_LEAST_REACH = 1 / 16  # of a hidden layer's range, once its channels are scaled
_LINEAR_SCALES = (2.0**-4, 2.0**-9, 2.0**-14, 2.0**-19)  # no mel value exceeds 255 of the first


def quantize(genome: Genome, network: keras.Sequential, samples: NDArray[np.int16]) -> Graph:
    """`samples` are training clips, as the front end takes them."""
    assert genome.chain
    spec = genome.front_end
    layers, positions = unfold_chain(spec, genome.chain, network.output_shape[-1])
    positions.append(len(layers) - 1)
    lows, highs, logits = _extremes(network, positions, _real_features(spec, samples))
    weights, gains = _equalised(layers, _folded(layers, positions, network.layers), lows, highs)
    # For each layer and clip.
    least = [(low * gain).min(1) for low, gain in zip(lows, gains, strict=True)]
    most = [(high * gain).max(1) for high, gain in zip(highs, gains, strict=True)]

    def graph(share: float) -> Graph:
        ranges = [
            _covering(float(np.quantile(low, 1 - share)), float(np.quantile(high, share)))
            for low, high in zip(least, most, strict=True)
        ]
        ranges[0] = _input_quantization(spec, float(np.quantile(most[0], share)))
        # Clipped winners would tie, and a logit far below every winner doesn't matter.
        winners = logits.max(1)
        ranges[-1] = Quantization.covering(max(logits.min(), winners.min() - 8), winners.max())
        return assemble(layers, weights, ranges)

    def distance(candidate: Graph) -> float:
        levels = HostNetwork(candidate).run(features(spec, samples, candidate.input_scale))
        return float(abs(_softmax(levels * candidate.output.scales[0]) - _softmax(logits)).mean())

    return min(map(graph, KEPT_SHARES), key=distance)


def _covering(low: float, high: float) -> Quantization:
    return Quantization.covering(low, max(high, min(low, 0) + _LEAST_REACH))


def _input_quantization(spec: FrontEnd, highest: float) -> Quantization:
    if spec.mel == "kapre_db":
        return Quantization(DB_STEP, DB_ZERO_POINT)
    return Quantization(max(highest / 255, _LINEAR_SCALES[-1]), LINEAR_ZERO_POINT)


def _real_features(spec: FrontEnd, samples: NDArray[np.int16]) -> Floats:
    """What our front end computes. Each linear value is read at the finest scale that holds it."""
    if spec.mel == "kapre_db":
        return (features(spec, samples).astype(np.float32) - DB_ZERO_POINT) * np.float32(DB_STEP)
    real = np.zeros((len(samples), spec.frames, spec.mel_bands), np.float32)
    for scale in _LINEAR_SCALES:
        steps = features(spec, samples, scale).astype(np.float32) - LINEAR_ZERO_POINT
        np.copyto(real, steps * scale, where=steps < 255)
    return real


def _folded(
    layers: Sequence[Layer], positions: Sequence[int], steps: Sequence[keras.Layer]
) -> dict[int, FloatWeights]:
    """Kernels are [taps, input channels, output channels]; a depthwise one has one input."""
    folded: dict[int, FloatWeights] = {}
    for position, step in zip(positions, steps, strict=True):
        layer, values = layers[position], step.get_weights()
        channels = layer.shape[2]
        if isinstance(step, keras.layers.BatchNormalization):
            gain, offset, mean, variance = values
            factor = gain / np.sqrt(variance + np.float32(step.epsilon))
            ones = np.ones((1, 1, channels), np.float32)
            before = folded.get(position) or FloatWeights(ones, 0 * mean)
            folded[position] = FloatWeights(
                before.kernel * factor, (before.bias - mean) * factor + offset
            )
        elif values:
            depth = 1 if layer.kind == "depthwise" else layer.weight_shape[-2]
            folded[position] = FloatWeights(values[0].reshape(-1, depth, channels), values[1])
    return folded


def _extremes(
    network: keras.Sequential, positions: Sequence[int], real: Floats
) -> tuple[list[Floats], list[Floats], Floats]:
    """Each layer's lowest and highest values, as [clips, channels], and the logits."""
    lows, highs = [], []
    for start in range(0, len(real), _CLIPS_AT_ONCE):
        x = real[start : start + _CLIPS_AT_ONCE].reshape(-1, *network.input_shape[1:])
        low, high = {}, {}
        for position, step in zip([0, *positions], [np.asarray, *network.layers], strict=True):
            x = np.asarray(step(x))
            values = x.reshape(len(x), -1, x.shape[-1])
            low[position], high[position] = values.min(1), values.max(1)
        lows.append(low.values())
        highs.append(high.values())
    least, most = ([np.concatenate(p) for p in zip(*ends, strict=True)] for ends in (lows, highs))
    return least, most, most[-1]


def _equalised(
    layers: Sequence[Layer],
    weights: Mapping[int, FloatWeights],
    lows: Sequence[Floats],
    highs: Sequence[Floats],
) -> tuple[dict[int, FloatWeights], list[Floats]]:
    """Weights with which each hidden channel reaches about 1, and the gains that this took.

    Pools and ReLUs pass a positive gain on unchanged, and the next weights undo it.
    """
    scaled, gains = {}, [np.ones(layers[0].shape[2], np.float32)]
    for position, layer in enumerate(layers[1:], 1):
        gain = before = gains[-1]
        if layer.weight_shape:
            kernel, bias = weights[position].kernel, weights[position].bias
            kernel = kernel / (before if layer.kind == "depthwise" else before[:, None])
            peaks = np.maximum(highs[position], -lows[position])
            source_reach = (np.maximum(highs[position - 1], -lows[position - 1]) * before).max()
            reach = np.maximum.reduce(
                [
                    np.quantile(peaks, KEPT_SHARES[1], axis=0),
                    peaks.max(0) / 4,
                    # A dead channel is not given finer steps than its sums have.
                    abs(kernel).max((0, 1))
                    * max(source_reach, _LEAST_REACH * (position > 1))
                    / 127,
                    abs(bias) / 2**15 + 1e-12,
                ]
            )
            gain = (1 / reach if position < len(layers) - 1 else 1 + 0 * reach).astype(np.float32)
            scaled[position] = FloatWeights(
                (kernel * gain).reshape(layer.weight_shape), bias * gain
            )
        gains.append(gain)
    return scaled, gains


def _softmax(logits: Floats) -> Floats:
    powers = np.exp(logits - logits.max(1, keepdims=True))
    return np.asarray(powers / powers.sum(1, keepdims=True))
