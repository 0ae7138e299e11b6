"""A genome unfolded into layers: the one description that training and the compiler share."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil, prod
from typing import Literal

from stapes_core.errors import StapesError
from stapes_core.front_end import FrontEnd
from stapes_core.genome import Block, Chain, Genome
from stapes_core.message import Digest
from stapes_core.plugins import load_plugin

BLOCK_GROUP = "stapes.blocks"

Shape = tuple[int, int, int]
"""Time, frequency, channels."""

Pair = tuple[int, int]

LayerKind = Literal[
    "input", "conv", "depthwise", "dense", "add", "max_pool", "average_pool", "mean", "reshape"
]
"""Only chains have `mean`: an average over everything, with an int8 range of its own."""


@dataclass(frozen=True)
class Layer:
    """Convolutions pad to keep their size ("same"). Pools pad only if their shape needs it."""

    kind: LayerKind
    shape: Shape
    inputs: tuple[int, ...] = ()  # positions of earlier layers
    window: Pair = (1, 1)
    stride: Pair = (1, 1)
    weight_shape: tuple[int, ...] = ()  # as Keras lays weights out
    batch_norm: bool = False
    relu: bool = False

    @property
    def weight_count(self) -> int:
        return prod(self.weight_shape) if self.weight_shape else 0

    @property
    def activation_count(self) -> int:
        """The values that it computes."""
        return 0 if self.kind in ("input", "reshape") else prod(self.shape)

    @property
    def macs(self) -> int:
        return self.weight_count * self.shape[0] * self.shape[1]


class Builder:
    """What a block adds its layers with. Each method returns the position of its output.

    A layer reads the one before it, or the one at `source`. Kernels, strides and pools span time
    and frequency in a planar block and time alone in a temporal one, and shrink to fit the input.
    """

    def __init__(self, shape: Shape) -> None:
        self.layers = [Layer("input", shape)]

    @property
    def top(self) -> int:
        """The position of the last layer."""
        return len(self.layers) - 1

    @property
    def shape(self) -> Shape:
        """Of the last layer's output."""
        return self.layers[-1].shape

    def conv(
        self,
        channels: int,
        kernel: int = 1,
        stride: int = 1,
        *,
        relu: bool = True,
        source: int | None = None,
    ) -> int:
        """With batch norm."""
        return self._convolve(channels, kernel, stride, relu, source)

    def depthwise(
        self, kernel: int, stride: int = 1, *, relu: bool = False, source: int | None = None
    ) -> int:
        """With no batch norm or bias: those of the `conv` after it serve both."""
        return self._convolve(None, kernel, stride, relu, source)

    def add(self, first: int, second: int, *, relu: bool = True) -> int:
        shape, other = self.layers[first].shape, self.layers[second].shape
        if shape != other:
            raise StapesError(f"outputs of the shapes {shape} and {other} can't be added")
        return self._append(Layer("add", shape, (first, second), relu=relu))

    def pool(self, kind: Literal["max", "average"], size: int = 2) -> int:
        """Its stride is its size, and what is left over is dropped."""
        _require_sizes(size)
        time, frequency, channels = self.shape
        window = (min(size, time), min(size, frequency))
        if window == (1, 1):
            return self.top
        shape = (time // window[0], frequency // window[1], channels)
        name: LayerKind = "max_pool" if kind == "max" else "average_pool"
        return self._append(Layer(name, shape, (self.top,), window, window))

    def _convolve(
        self, channels: int | None, kernel: int, stride: int, relu: bool, source: int | None
    ) -> int:
        _require_sizes(1 if channels is None else channels, kernel, stride)
        source = self.top if source is None else source
        time, frequency, _ = shape = self.layers[source].shape
        # A tap further out than this would only ever see padding.
        window = (min(kernel, 2 * time - 1), min(kernel, 2 * frequency - 1))
        strides = (min(stride, time), min(stride, frequency))
        layer = _convolution(source, shape, channels, window, strides)
        return self._append(replace(layer, batch_norm=channels is not None, relu=relu))

    def _append(self, layer: Layer) -> int:
        self.layers.append(layer)
        return self.top


BlockFunction = Callable[[Builder, Block], object]
"""Adds a block's layers; the last is its output. The `residual` and `pool` genes follow it."""


def find_block(kind: str) -> BlockFunction:
    """Raises `StapesError` unless it is built in or installed."""
    return _BUILT_IN.get(kind) or load_plugin(BLOCK_GROUP, kind, built_in=tuple(_BUILT_IN))


def unfold(genome: Genome, label_count: int) -> list[Layer]:
    """The layers in running order, from the input to the logits."""
    if genome.chain:
        return unfold_chain(genome.front_end, genome.chain, label_count)[0]
    frames, bands = genome.front_end.frames, genome.front_end.mel_bands
    net = Builder((frames, bands, 1) if genome.planar else (frames, 1, bands))
    for block in genome.planar:
        _add_block(net, block)
    _reshape(net, (net.shape[0], 1, net.shape[1] * net.shape[2]))
    for block in genome.temporal:
        _add_block(net, block)
    if genome.head.summary == "flatten":
        _reshape(net, (1, 1, prod(net.shape)))
    else:
        net.pool(genome.head.summary, net.shape[0])
    if units := genome.head.hidden_units:
        net.layers.append(replace(_dense(net.layers, units), batch_norm=True, relu=True))
    return [*net.layers, _dense(net.layers, label_count)]


def unfold_chain(spec: FrontEnd, chain: Chain, label_count: int) -> tuple[list[Layer], list[int]]:
    """The layers, and for each step the position of the layer that carries it out.

    A ReLU or a dropout joins the layer before it. So does a batch norm that can be folded into
    weights; any other becomes a depthwise layer of one tap.
    """
    planar = chain.dimensions == 2
    frames, bands = spec.frames, spec.mel_bands
    layers, positions = [Layer("input", (frames, bands, 1) if planar else (frames, 1, bands))], []
    for step in chain.steps:
        top, last = len(layers) - 1, layers[-1]
        time, frequency, channels = last.shape
        window, stride = ((n, n if planar else 1) for n in (step.size, step.stride))
        match step.kind:
            case "conv" | "depthwise":
                made = step.channels if step.kind == "conv" else None
                layers.append(_convolution(top, last.shape, made, window, stride))
            case "max_pool" | "average_pool":
                shape = (ceil(time / window[0]), ceil(frequency / window[1]), channels)
                layers.append(Layer(step.kind, shape, (top,), window, window))
            case "batch_norm":
                if last.relu or not last.weight_shape:
                    layers.append(_convolution(top, last.shape, None, (1, 1), (1, 1)))
                layers[-1] = replace(layers[-1], batch_norm=True)
            case "relu":
                layers[-1] = replace(last, relu=True)
            case "global_average" | "global_max":
                kind: LayerKind = "mean" if step.kind == "global_average" else "max_pool"
                whole = (time, frequency)
                layers.append(Layer(kind, (1, 1, channels), (top,), whole, whole))
            case "dense":
                layers.append(replace(_dense(layers, step.channels), relu=True))
        positions.append(len(layers) - 1)
    return [*layers, _dense(layers, label_count)], positions


def fingerprint(genome: Genome, label_count: int) -> Digest:
    """Equal for two genomes of blocks that differ only in genes with no effect."""
    if genome.chain:  # its layers don't show its dropout
        return genome.digest()
    unfolded = (genome.front_end.model_dump_json(exclude={"mel"}), unfold(genome, label_count))
    return hashlib.sha256(repr(unfolded).encode()).hexdigest()


def _conv_block(net: Builder, block: Block) -> None:
    net.conv(block.channels, block.kernel, block.stride, relu=not block.residual)


def _separable_block(net: Builder, block: Block) -> None:
    time, frequency, channels = net.shape
    # With one channel or one tap, a depthwise layer would only cost time.
    if 1 in (channels, block.kernel, time * frequency):
        _conv_block(net, block)
    else:
        net.depthwise(block.kernel, block.stride)
        net.conv(block.channels, relu=not block.residual)


_BUILT_IN: dict[str, BlockFunction] = {"conv": _conv_block, "separable": _separable_block}


def _add_block(net: Builder, block: Block) -> None:
    skip, build = net.top, find_block(block.kind)
    try:
        build(net, block)
        if block.residual:
            main = net.top
            if net.shape != net.layers[skip].shape:
                skip = net.conv(net.shape[2], 1, block.stride, relu=False, source=skip)
            net.add(main, skip)
    except Exception as error:  # it may be anyone's code
        raise StapesError(f"The block {block.kind!r} can't be built: {error}") from error
    if block.pool != "none":
        net.pool(block.pool)


def _reshape(net: Builder, shape: Shape) -> None:
    if shape != net.shape:
        net.layers.append(Layer("reshape", shape, (net.top,)))


def _dense(before: list[Layer], units: int) -> Layer:
    depth = before[-1].shape[2]
    return Layer("dense", (1, 1, units), (len(before) - 1,), weight_shape=(depth, units))


def _convolution(
    source: int, shape: Shape, channels: int | None, window: Pair, stride: Pair
) -> Layer:
    """Depthwise if `channels` is None."""
    time, frequency, channels_in = shape
    return Layer(
        "conv" if channels else "depthwise",
        (ceil(time / stride[0]), ceil(frequency / stride[1]), channels or channels_in),
        (source,),
        window,
        stride,
        (*window, channels_in, channels or 1),
    )


def _require_sizes(*sizes: int) -> None:
    if not all(isinstance(size, int) and size > 0 for size in sizes):
        raise StapesError(f"channels, kernels and strides are whole numbers above 0, not {sizes}")
