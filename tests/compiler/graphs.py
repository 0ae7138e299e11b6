"""Builds graphs with random weights: ordinary ones, and ones made to break a kernel."""

import numpy as np

from stapes_firmware.graph import (
    BINARY,
    REDUCTIONS,
    UNARY,
    Graph,
    Op,
    OpKind,
    Tensor,
    broadcast_shape,
    output_length,
)


class GraphBuilder:
    """Each method appends an operator to the last output, and returns the builder.

    Scales are set so that outputs spread over the int8 range. With `extreme`, some layers get
    weights at the limits, odd zero points, huge biases, dead channels or multipliers above 1.
    """

    def __init__(self, shape, seed=0, extreme=False):
        self.rng = np.random.default_rng(seed)
        self.extreme = extreme
        self.ops = []
        self.input = self.last = self._activation((1, *shape), 0.05, "none")

    def graph(self):
        return Graph(self.input, tuple(self.ops), self.last)

    def conv(self, channels, kernel=(1, 1), activation="relu", **window):
        shape = (channels, *kernel, self.last.shape[3])
        return self._weighted(OpKind.CONV_2D, shape, channels, kernel, activation, window)

    def depthwise(self, kernel, activation="none", multiplier=1, **window):
        channels = self.last.shape[3] * multiplier
        shape = (1, *kernel, channels)
        return self._weighted(OpKind.DEPTHWISE_CONV_2D, shape, channels, kernel, activation, window)

    def dense(self, units, activation="none", per_channel=True):
        shape = (units, self.last.shape[-1])
        return self._weighted(
            OpKind.FULLY_CONNECTED, shape, units, None, activation, {}, per_channel
        )

    def pool(self, kind, size, activation="none", **window):
        window = {"padding": "valid", "stride": size} | window
        shape = self._window_shape(size, self.last.shape[3], window)
        output = Tensor(shape, self.last.scales, self.last.zero_point)
        return self._append(Op(kind, (self.last,), output, activation, pool_size=size, **window))

    def global_pool(self, kind=OpKind.AVERAGE_POOL_2D):
        return self.pool(kind, self.last.shape[1:3]).flatten()

    def add(self, other, activation="relu"):
        scale = max(self.last.scales[0], other.scales[0]) * self.rng.uniform(0.7, 2)
        if self._sometimes():
            scale *= 2.0 ** self.rng.integers(-17, 4)
        output = self._activation(self.last.shape, scale, activation)
        inputs = (self.last, other) if len(self.ops) % 2 else (other, self.last)
        return self._append(Op(OpKind.ADD, inputs, output, activation))

    def combine(self, kind, other, activation="none"):
        """ADD, SUB or MUL, with broadcasting, in either order."""
        scales = self.last.scales[0], other.scales[0]
        scale = 90 * scales[0] * scales[1] if kind is OpKind.MUL else max(scales)
        scale *= 2.0 ** self.rng.uniform(*((-9, 7) if self._sometimes() else (-0.5, 1)))
        output = self._activation(broadcast_shape(self.last, other), scale, activation)
        inputs = (self.last, other) if self.rng.random() < 0.5 else (other, self.last)
        return self._append(Op(kind, inputs, output, activation))

    def constant(self, shape, like=None):
        """Returns the tensor, and appends nothing."""
        like = like or self._activation(shape, 2.0 ** self.rng.uniform(-9, -2), "none")
        data = self.rng.integers(-128, 128, shape).astype(np.int8)
        return Tensor(shape, like.scales, like.zero_point, data)

    def reduce(self, kind, axes, keep=True):
        source = self.last
        lengths = [1 if axis in axes else n for axis, n in enumerate(source.shape)]
        shape = tuple(n for axis, n in enumerate(lengths) if keep or axis not in axes)
        output = Tensor(shape, source.scales, source.zero_point)
        if kind is OpKind.MEAN and self.rng.random() < 0.8:
            ratio = 2.0 ** self.rng.uniform(*((-8, 8) if self._sometimes() else (-3, 0)))
            output = self._activation(shape, source.scales[0] * ratio, "none")
        return self._append(Op(kind, (source,), output, axes=axes))

    def pad(self, *margins):
        shape = tuple(n + sum(margin) for n, margin in zip(self.last.shape, margins, strict=True))
        output = Tensor(shape, self.last.scales, self.last.zero_point)
        return self._append(Op(OpKind.PAD, (self.last,), output, margins=margins))

    def concatenate(self, inputs, axis):
        shape = list(self.last.shape)
        shape[axis] = sum(each.shape[axis] for each in inputs)
        output = Tensor(tuple(shape), self.last.scales, self.last.zero_point)
        return self._append(Op(OpKind.CONCATENATION, tuple(inputs), output, axes=(axis,)))

    def unary(self, kind, **options):
        source = self.last
        if kind in (OpKind.SOFTMAX, OpKind.LOGISTIC):
            output = Tensor(source.shape, np.array([1 / 256], np.float32), -128)
        else:
            scale = source.scales[0] * 2.0 ** self.rng.uniform(-2, 1)
            output = self._activation(source.shape, scale, "none")
        return self._append(Op(kind, (source,), output, **options))

    def reshape(self, *shape):
        output = Tensor((1, *shape), self.last.scales, self.last.zero_point)
        return self._append(Op(OpKind.RESHAPE, (self.last,), output))

    def flatten(self):
        return self.reshape(self.last.size)

    def _append(self, op):
        self.ops.append(op)
        self.last = op.output
        return self

    def _sometimes(self):
        return self.extreme and self.rng.random() < 0.2

    def _activation(self, shape, scale, activation):
        zero_point = int(self.rng.integers(-40, 40)) if activation == "none" else -128
        if self._sometimes():
            zero_point = int(self.rng.choice([-128, -127, -1, 0, 90, 127]))
        return Tensor(shape, np.array([scale], np.float32), zero_point)

    def _window_shape(self, kernel, channels, window):
        strides, dilations = window.get("stride", (1, 1)), window.get("dilation", (1, 1))
        axes = zip(self.last.shape[1:3], kernel, strides, dilations, strict=True)
        return (1, *(output_length(*axis, window["padding"]) for axis in axes), channels)

    def _weighted(self, kind, shape, channels, kernel, activation, window, per_channel=True):
        rng, source = self.rng, self.last
        if kernel:
            window = {"padding": "same"} | window
            output_shape = self._window_shape(kernel, channels, window)
        else:
            output_shape = (*source.shape[:-1], channels)
        output = self._activation(output_shape, rng.uniform(0.02, 0.1), activation)
        weights = rng.normal(0, 45, shape).clip(-127, 127).astype(np.int8)
        depth = weights.size // channels
        spread = 45 * 90 * depth**0.5
        if self._sometimes():
            values = [[-128], [127], [-128, 127], [-127, 127]][rng.integers(4)]
            weights = rng.choice(np.array(values, np.int8), shape)
            spread = 128 * 128 * depth
        multipliers = rng.uniform(30, 90, channels) / spread
        bias = rng.normal(0, spread / 2, channels)
        odd = rng.random(channels) < 0.4
        if self._sometimes():  # dead channels, whose output is their bias
            multipliers[odd] = 2.0 ** rng.uniform(-40, -20, odd.sum())
            bias[odd] = rng.uniform(-(2**31), 2**31 - 1, odd.sum())
        elif self._sometimes():  # small sums, scaled by about 1
            weights = (rng.integers(-1, 2, shape) * (rng.random(shape) < 2 / depth)).astype(np.int8)
            multipliers = 2.0 ** rng.uniform(-4, 2, channels)
            bias = rng.integers(-20, 20, channels)
        scales = multipliers * output.scales[0] / source.scales[0]
        if self._sometimes():  # powers of two, so that many values are ties
            output = Tensor(output.shape, source.scales, output.zero_point)
            scales = 2.0 ** np.round(np.log2(multipliers))
        scales = scales[: channels if per_channel else 1].astype(np.float32)
        inputs = (
            source,
            Tensor(shape, scales, data=weights),
            Tensor((channels,), scales * source.scales, data=bias.astype(np.int32)),
        )
        return self._append(Op(kind, inputs, output, activation, **window))


def random_inputs(graph, seed=0, clips=4):
    """All at the least value, all at the greatest, a mix of those two, and then uniform ones."""
    rng = np.random.default_rng(seed)
    inputs = rng.integers(-128, 128, (clips, graph.input.size)).astype(np.int8)
    inputs[0], inputs[1], inputs[2] = -128, 127, np.where(inputs[2] < 0, -128, 127)
    return inputs


def awkward_graph(seed):
    """One to three blocks of any operator, shape and quantisation."""
    rng = np.random.default_rng([seed, 1])

    def pick(*options):
        return options[rng.integers(len(options))]

    def channels():
        return pick(1, 2, 3, 4, 5, 7, 8, 9, 12, 16, 17, 22, 32, 35)

    def activation():
        return pick("none", "none", "relu", "relu", "relu6")

    def window(dilated):
        kernel = pick((1, 1), (rng.integers(1, 16), 1), rng.integers(1, 6, 2), (3, 3), (1, 12))
        kernel = tuple(map(int, kernel))
        options = {"stride": (pick(1, 1, 2, 3), pick(1, 1, 2, 3)), "padding": "same"}
        dilation = (pick(1, 1, 1, 2, 3), pick(1, 1, 1, 2)) if dilated else (1, 1)
        axes = zip(builder.last.shape[1:3], kernel, dilation, strict=True)
        if all((taps - 1) * step < length for length, taps, step in axes):
            options["padding"] = pick("same", "valid")
        return kernel, options | {"dilation": dilation}

    shape = (int(rng.integers(1, 30)), pick(1, 1, int(rng.integers(2, 14))), channels())
    builder = GraphBuilder(shape, seed, extreme=True)
    for _ in range(rng.integers(1, 4)):
        block = pick("conv", "conv", "depthwise", "depthwise", "pool", "residual", "dense", "fold")
        kernel, options = window(dilated=block != "pool")
        _, height, width, depth = builder.last.shape
        if block == "conv":
            builder.conv(channels(), kernel, activation(), **options)
        elif block == "depthwise":
            builder.depthwise(kernel, activation(), pick(1, 1, 1, 2, 3), **options)
        elif block == "pool":
            kind = pick(OpKind.AVERAGE_POOL_2D, OpKind.MAX_POOL_2D)
            builder.pool(kind, kernel, pick("none", activation()), **options)
        elif block == "residual":
            skipped = builder.last
            builder.conv(depth, kernel, activation()).add(skipped, activation())
        elif block == "dense":
            if rng.random() < 0.7:
                builder.flatten()
            builder.dense(channels(), activation(), per_channel=pick(True, False))
            builder.reshape(builder.last.size // builder.last.shape[-1], 1, builder.last.shape[-1])
        else:
            builder.reshape(height, 1, width * depth).conv(channels(), (pick(1, 3), 1))
    return builder.graph()


def branching_graph(seed):
    """Operators of every kind, with tensors that stay alive while others come and go."""
    rng = np.random.default_rng([seed, 3])

    def pick(*options):
        return options[rng.integers(len(options))]

    def some_axes():
        return tuple(axis for axis in (1, 2, 3) if rng.random() < 0.5) or (pick(1, 2, 3),)

    shape = (pick(1, 2, 5, 12), pick(1, 3, 7), pick(1, 2, 3, 4, 8, 13, 70))
    builder = GraphBuilder(shape, seed, extreme=True)
    for _ in range(rng.integers(1, 5)):
        first, activation = builder.last, pick("none", "none", "relu", "relu6")
        binary, reduction = pick(*BINARY), pick(*REDUCTIONS)
        block = pick(
            "constant", "excite", "outer", "skip", "reduce", "pad", "join", "unary", "softmax"
        )
        if block == "constant":
            lengths = tuple(pick(1, length) for length in first.shape)[rng.integers(5) :]
            builder.combine(binary, builder.constant(lengths), activation)
        elif block == "excite":
            builder.reduce(reduction, some_axes()).unary(OpKind.LOGISTIC)
            builder.combine(binary, first, activation)
        elif block == "outer":
            other = builder.reduce(reduction, some_axes()).last
            builder.last = first
            builder.reduce(reduction, some_axes()).combine(binary, other, activation)
        elif block == "skip":
            builder.depthwise((pick(1, 3), 3)).conv(first.shape[3], (3, pick(1, 2)))
            builder.combine(binary, pick(first, builder.last), activation)
        elif block == "reduce":
            builder.reduce(reduction, some_axes(), keep=pick(True, False))
            builder.reshape(*(1, 1, 1, *builder.last.shape)[-3:])
        elif block == "pad" and first.size < 2000:
            builder.pad((0, 0), *((pick(0, 0, 1, 3), pick(0, 0, 2)) for _ in range(3)))
        elif block == "join" and first.size < 2000:
            axis = pick(1, 2, 3)
            pooled = builder.pool(OpKind.MAX_POOL_2D, (2, 2), stride=(1, 1), padding="same").last
            constant = builder.constant((*first.shape[:axis], 3, *first.shape[axis + 1 :]), first)
            builder.concatenate([pooled, first, constant, first][: pick(1, 2, 3, 4)], axis)
        elif block == "softmax":
            builder.unary(OpKind.SOFTMAX, beta=pick(1.0, 1.0, 0.25, 7.0))
        else:
            builder.unary(pick(*UNARY))
    return builder.graph()


def typical_graph(seed):
    """A whole classifier of the kind that a search proposes."""
    rng = np.random.default_rng([seed, 2])

    def pick(*options):
        return options[rng.integers(len(options))]

    frames, bands = pick(25, 32, 49, 61, 98), pick(12, 16, 20, 26, 32, 40)
    if rng.random() < 0.3:
        builder = GraphBuilder((frames, bands, 1), seed)
        builder.conv(pick(4, 8, 12), pick((3, 3), (5, 5)), stride=(2, pick(1, 2)))
        if rng.random() < 0.5:
            builder.depthwise((3, 3), stride=(1, 2)).conv(8)
        _, height, width, depth = builder.last.shape
        builder.reshape(height, 1, width * depth).conv(24)
    else:
        builder = GraphBuilder((frames, 1, bands), seed).conv(pick(16, 24, 32), (pick(3, 5), 1))
    for _ in range(rng.integers(1, 4)):
        skipped, channels = builder.last, pick(16, 24, 32, 48, 64)
        kernel, stride = (pick(3, 5, 7, 9, 15), 1), (pick(1, 2, 2, 3), 1)
        block = pick("separable", "separable", "conv", "residual", "pool")
        if block == "separable":
            builder.depthwise(kernel, stride=stride).conv(channels)
        elif block == "conv":
            builder.conv(channels, kernel, stride=stride)
        elif block == "residual":
            builder.depthwise(kernel).conv(skipped.shape[3], activation="none").add(skipped)
        else:
            kind = pick(OpKind.AVERAGE_POOL_2D, OpKind.MAX_POOL_2D)
            builder.pool(kind, (2, 1), padding="same").conv(channels)
    builder.global_pool(pick(OpKind.AVERAGE_POOL_2D, OpKind.MAX_POOL_2D))
    return builder.dense(pick(10, 35)).graph()
