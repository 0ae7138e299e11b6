"""What a network alone costs on the emulated chip, in all and by layer, on either engine."""

from contextlib import closing
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from stapes_agent.emulator.bare import PAINT, RAM_END, BareChip
from stapes_agent.emulator.timings import NRF52840_TIMINGS, Timings
from stapes_agent.interpreter import MAX_INVOKE_CYCLES, Interpreter
from stapes_core.build import DEFAULT_BUILD, Build, Engine
from stapes_core.chip import NRF52840
from stapes_core.errors import FailureKind, JobError
from stapes_core.message import Message
from stapes_firmware.compiler import HostNetwork, compile_network
from stapes_firmware.fit import STACK_BYTES as COMPILED_STACK_BYTES
from stapes_firmware.graph import Graph
from stapes_firmware.image.linker import code_files, link
from stapes_firmware.tflite_file import read_tflite
from stapes_firmware.tflm.model_file import ModelFile
from stapes_firmware.tflm.objects import STACK_BYTES as TFLM_STACK_BYTES


class LayerProfile(Message):
    index: int = Field(description="Of its operator in the `.tflite` file")
    merged: tuple[int, ...] = Field((), description="Other operators that it also carries out")
    operator: str
    output_shape: tuple[int, ...]
    macs: int
    cycles: int
    flash_bytes: int = Field(description="Its constants and, if compiled, its code")
    ram_bytes: int = Field(description="The buffers in use while it runs")


class Profile(Message):
    """One inference from an empty cache. The totals also hold what no one layer owns."""

    engine: Engine
    kernels: Literal["generated", "cmsis-nn", "reference"]
    build: Build
    cycles: int
    latency_ms: float
    flash_bytes: int = Field(description="The engine's code and the weights")
    ram_bytes: int = Field(description="The arena, the engine's variables and the peak stack")
    arena_bytes: int
    stack_bytes: int
    origin: Literal["modelled"] = "modelled"
    layers: tuple[LayerProfile, ...]


def profile(
    tflite: bytes, build: Build = DEFAULT_BUILD, timings: Timings = NRF52840_TIMINGS
) -> Profile:
    """Raises `StapesError` if the model is not supported or doesn't fit the chip.

    That includes `JobError(OUTPUT_MISMATCH)` if its output for noise is not the host's.
    """
    graph = read_tflite(tflite)
    noise = np.random.default_rng(0).integers(-128, 128, graph.input.size, np.int8)
    if build.engine == "compiled":
        return _checked(graph, noise, *_run_compiled(graph, build, timings, noise))
    model = ModelFile(tflite)
    try:
        return _checked(graph, noise, *_run_interpreter(graph, model, build, timings, noise))
    except JobError as error:
        if error.kind not in (FailureKind.MODEL_FAULT, FailureKind.OUTPUT_MISMATCH):
            raise
        raise JobError(
            error.kind,
            f"{error}. The file may be damaged in a part that only the interpreter reads",
        ) from error


def _checked(
    graph: Graph, noise: NDArray[np.int8], found: Profile, output: NDArray[np.int8]
) -> Profile:
    wrong = np.count_nonzero(output != HostNetwork(graph).run(noise[None])[0])
    if wrong:
        raise JobError(
            FailureKind.OUTPUT_MISMATCH,
            f"with {found.kernels} kernels, {wrong} of the model's {output.size} outputs differ "
            "from the host's",
        )
    return found


def _run_compiled(
    graph: Graph, build: Build, timings: Timings, noise: NDArray[np.int8]
) -> tuple[Profile, NDArray[np.int8]]:
    network = compile_network(graph, least_ram=build.least_ram)
    arena_bytes = network.arena_bytes
    network.check_fit()
    sources = network.cortex_m4_sources
    program = link(sources, code_files(sources), "stapes_network_run", COMPILED_STACK_BYTES)
    arena, layers = RAM_END - arena_bytes, []
    with closing(BareChip(program, COMPILED_STACK_BYTES, timings)) as chip:
        chip.write(arena, PAINT * arena_bytes)
        chip.write(arena + network.input_offset, noise.tobytes())
        chip.enter(program.entry_address, arena)
        for layer in network.layers:
            chip.run_to(program.entry_address + layer.start_offset)
            start_cycles = chip.cycles
            chip.run_to(program.entry_address + layer.end_offset, MAX_INVOKE_CYCLES)
            *merged, index = layer.operators
            layers.append(
                LayerProfile(
                    index=index,
                    merged=tuple(sorted(merged)),
                    operator=layer.kind,
                    output_shape=layer.output_shape,
                    macs=layer.macs,
                    cycles=chip.cycles - start_cycles,
                    flash_bytes=layer.flash_bytes,
                    ram_bytes=layer.ram_bytes,
                )
            )
        chip.finish()
        output = chip.read(arena + network.output_offset, graph.output.size)
        found = _totals(
            chip,
            Build(least_ram=build.least_ram),
            "generated",
            len(program.flash),
            program.ram_bytes - COMPILED_STACK_BYTES,
            arena_bytes,
            layers,
        )
    return found, np.frombuffer(output, np.int8)


def _run_interpreter(
    graph: Graph, model: ModelFile, build: Build, timings: Timings, noise: NDArray[np.int8]
) -> tuple[Profile, NDArray[np.int8]]:
    macs = {op.file_indices[-1]: op.macs for op in graph.ops if op.macs}
    file_layers = model.layers()
    with closing(Interpreter(model, build, timings)) as interpreter:
        chip, program, layers = interpreter.chip, interpreter.program, []
        arena_bytes = build.arena_bytes or interpreter.smallest_arena_bytes()
        chip.repaint_stack()
        setup = interpreter.set_up(arena_bytes)
        if not setup:
            raise JobError(
                FailureKind.TOO_LARGE, f"the model can't be set up in {arena_bytes:,} bytes"
            )
        interpreter.enter(setup, model.input.from_int8(noise, graph.input))
        for index, layer in enumerate(file_layers):
            chip.run_to(setup.kernels[layer.operator])
            start_cycles = chip.cycles
            chip.run_to(chip.caller, MAX_INVOKE_CYCLES)
            cycles = chip.cycles - start_cycles
            layers.append(
                LayerProfile(index=index, macs=macs.get(index, 0), cycles=cycles, **vars(layer))
            )
        output = model.output.to_int8(interpreter.finish(setup), graph.output)
        installation = interpreter.installation
        harness = {symbol[1:] for symbol in program.symbols if "stapes_tflm" in symbol.name}
        found = _totals(
            chip,
            Build(
                engine="tflm", arena_bytes=arena_bytes, library_sha256=installation.library_sha256
            ),
            "cmsis-nn" if installation.has_cmsis_nn else "reference",
            len(program.flash) - sum(size_bytes for _, size_bytes in harness),
            program.ram_bytes - TFLM_STACK_BYTES,
            arena_bytes,
            layers,
        )
    return found, output


def _totals(
    chip: BareChip,
    build: Build,
    kernels: Literal["generated", "cmsis-nn", "reference"],
    flash_bytes: int,
    variable_bytes: int,
    arena_bytes: int,
    layers: list[LayerProfile],
) -> Profile:
    return Profile(
        engine=build.engine,
        kernels=kernels,
        build=build,
        cycles=chip.cycles,
        latency_ms=NRF52840.latency_ms(chip.cycles),
        flash_bytes=flash_bytes,
        ram_bytes=arena_bytes + variable_bytes + chip.peak_stack_bytes,
        arena_bytes=arena_bytes,
        stack_bytes=chip.peak_stack_bytes,
        layers=tuple(layers),
    )
