"""A genome unfolded into layers: the one description that training and the compiler share."""

import hashlib
from dataclasses import dataclass
from math import ceil, prod
from typing import Literal

from stapes_core.genome import Block, Genome
from stapes_core.message import Digest

Shape = tuple[int, int, int]
"""Time, frequency, channels."""

LayerKind = Literal[
    "input", "conv", "depthwise", "dense", "add", "max_pool", "average_pool", "reshape"
]


@dataclass(frozen=True)
class Layer:
    """Convolutions pad to keep their size ("same"); pools do not pad."""

    kind: LayerKind
    shape: Shape
    inputs: tuple[int, ...] = ()  # positions of earlier layers
    window: tuple[int, int] = (1, 1)
    stride: tuple[int, int] = (1, 1)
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


def unfold(genome: Genome, label_count: int) -> list[Layer]:
    """The layers in running order, from the input to the logits."""
    frames, bands = genome.front_end.frames, genome.front_end.mel_bands
    net = _Stack((frames, bands, 1) if genome.planar else (frames, 1, bands))
    for block in genome.planar:
        net.block(block)
    net.reshape((net.shape[0], 1, net.shape[1] * net.shape[2]))
    for block in genome.temporal:
        net.block(block)
    if genome.head.summary == "flatten":
        net.reshape((1, 1, prod(net.shape)))
    else:
        net.pool(genome.head.summary, (net.shape[0], 1))
    if genome.head.hidden_units:
        net.dense(genome.head.hidden_units, hidden=True)
    net.dense(label_count, hidden=False)
    return net.layers


def fingerprint(genome: Genome, label_count: int) -> Digest:
    """Equal for two genomes that differ only in genes with no effect."""
    unfolded = (genome.front_end.model_dump_json(), unfold(genome, label_count))
    return hashlib.sha256(repr(unfolded).encode()).hexdigest()


class _Stack:
    def __init__(self, shape: Shape) -> None:
        self.layers = [Layer("input", shape)]

    @property
    def top(self) -> int:
        return len(self.layers) - 1

    @property
    def shape(self) -> Shape:
        return self.layers[-1].shape

    def block(self, block: Block) -> None:
        skip, (time, frequency, channels) = self.top, self.shape
        # A tap further out than this would only ever see padding.
        window = (min(block.kernel, 2 * time - 1), min(block.kernel, 2 * frequency - 1))
        stride = (min(block.stride, time), min(block.stride, frequency))
        relu = not block.residual
        # With one channel or one tap, a depthwise layer would only cost time.
        if block.kind == "separable" and channels > 1 and window != (1, 1):
            self._convolve("depthwise", self.top, channels, window, stride, relu=False)
            self._convolve("conv", self.top, block.channels, (1, 1), (1, 1), relu)
        else:
            self._convolve("conv", self.top, block.channels, window, stride, relu)
        if block.residual:
            main = self.top
            if self.shape != self.layers[skip].shape:
                self._convolve("conv", skip, block.channels, (1, 1), stride, relu=False)
                skip = self.top
            self.layers.append(Layer("add", self.shape, (main, skip), relu=True))
        if block.pool != "none":
            self.pool(block.pool, (min(2, self.shape[0]), min(2, self.shape[1])))

    def pool(self, kind: Literal["max", "average"], window: tuple[int, int]) -> None:
        if window != (1, 1):
            time, frequency, channels = self.shape
            shape = (time // window[0], frequency // window[1], channels)
            name: LayerKind = "max_pool" if kind == "max" else "average_pool"
            self.layers.append(Layer(name, shape, (self.top,), window, window))

    def reshape(self, shape: Shape) -> None:
        if shape != self.shape:
            self.layers.append(Layer("reshape", shape, (self.top,)))

    def dense(self, units: int, hidden: bool) -> None:
        self.layers.append(
            Layer(
                "dense",
                (1, 1, units),
                (self.top,),
                weight_shape=(self.shape[2], units),
                batch_norm=hidden,
                relu=hidden,
            )
        )

    def _convolve(
        self,
        kind: Literal["conv", "depthwise"],
        source: int,
        channels: int,
        window: tuple[int, int],
        stride: tuple[int, int],
        relu: bool,
    ) -> None:
        time, frequency, channels_in = self.layers[source].shape
        shape = (ceil(time / stride[0]), ceil(frequency / stride[1]), channels)
        weight_shape = (*window, channels_in, channels if kind == "conv" else 1)
        # A depthwise layer is always followed by a pointwise one, whose batch norm serves both.
        self.layers.append(
            Layer(kind, shape, (source,), window, stride, weight_shape, kind == "conv", relu)
        )
