"""A candidate's layers, and what each is expected to cost."""

from contextlib import suppress
from math import prod

from pydantic import Field

from stapes_core.build import Build
from stapes_core.genome import Genome
from stapes_core.layers import unfold
from stapes_core.message import Message
from stapes_firmware.assemble import untrained_graph
from stapes_firmware.compiler import compile_network
from stapes_firmware.front_end import estimate_front_end
from stapes_firmware.graph import ModelError


class ModelledCost(Message):
    cycles: int
    flash_bytes: int
    ram_bytes: int = Field(description="In use while it runs")


class LayerView(Message):
    kind: str
    shape: tuple[int, int, int] = Field(description="Time, frequency, channels")
    inputs: list[int] = Field(description="Positions of earlier layers")
    window: tuple[int, int]
    stride: tuple[int, int]
    relu: bool
    weights: int
    macs: int
    cost: ModelledCost | None = Field(
        description="From the compiler's model, never a board. The input's is the front end's. "
        "None for a layer that takes no step of its own, and on the `tflm` engine"
    )


def anatomy(genome: Genome, label_count: int, build: Build, fits: bool) -> list[LayerView]:
    layers = unfold(genome, label_count)
    front_end = estimate_front_end(genome.front_end)
    costs = {
        0: ModelledCost(
            cycles=front_end.cycles,
            flash_bytes=front_end.flash_bytes,
            ram_bytes=front_end.ram_bytes + prod(layers[0].shape),  # with the features
        )
    }
    if fits and build.engine == "compiled":
        with suppress(ModelError):
            network = compile_network(untrained_graph(layers), least_ram=build.least_ram)
            for step in network.layers:  # the graph has an operator for each layer but the input
                costs[step.operators[-1] + 1] = ModelledCost(
                    cycles=step.estimated_cycles,
                    flash_bytes=step.flash_bytes,
                    ram_bytes=step.ram_bytes,
                )
    return [
        LayerView(
            kind=layer.kind,
            shape=layer.shape,
            inputs=layer.inputs,
            window=layer.window,
            stride=layer.stride,
            relu=layer.relu,
            weights=layer.weight_count,
            macs=layer.macs,
            cost=costs.get(position),
        )
        for position, layer in enumerate(layers)
    ]
