"""A model alone on TensorFlow Lite Micro, on the emulated chip, in the smallest arena that works.

The host can't tell that size: its pointers are wider, and its kernels ask for other buffers.
"""

import struct
from bisect import bisect_left
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from stapes_agent.emulator.bare import PAINT, RAM_END, BareChip
from stapes_agent.emulator.timings import NRF52840_TIMINGS, Timings
from stapes_core.build import Build
from stapes_core.chip import NRF52840
from stapes_core.errors import FailureKind, JobError
from stapes_firmware.fit import check_size
from stapes_firmware.image.linker import link
from stapes_firmware.tflm.installation import find_installation
from stapes_firmware.tflm.model_file import ModelFile
from stapes_firmware.tflm.objects import PROBE_ENTRY, STACK_BYTES, linker_inputs, probe_object
from stapes_firmware.tflm.sources import network_sources

_ALIGNMENT = 16
_REQUEST = struct.Struct("<II")  # `probe_t` in tflm/c/probe.cc starts with this,
_ANSWER = struct.Struct("<IIIII")  # goes on with this, and ends with an address for each kernel
_MAX_SETUP_CYCLES = 2_000_000_000
MAX_INVOKE_CYCLES = 20_000_000_000


@dataclass(frozen=True)
class Setup:
    """Addresses on the chip, but for `used_bytes`."""

    interpreter: int
    input: int
    output: int
    used_bytes: int  # what stays in use; setting up may need more
    invoke: int
    kernels: dict[str, int]


class Interpreter:
    """Call `close` when done."""

    def __init__(self, model: ModelFile, build: Build, timings: Timings = NRF52840_TIMINGS) -> None:
        check_size(len(model.content), 0, "network")
        self.model = model
        self.installation = found = find_installation(build.library_sha256)
        objects = [probe_object(found), *linker_inputs(found, model.kinds)]
        sources = network_sources(model, arena_bytes=0)  # the probe brings its own
        self.program = link(sources, ["stapes_network.c"], PROBE_ENTRY, STACK_BYTES, objects)
        self.chip = BareChip(self.program, STACK_BYTES, timings)
        self._probe = NRF52840.ram_start + self.program.ram_bytes
        probe_end = self._probe + _REQUEST.size + _ANSWER.size + 4 * len(model.kinds)
        self._room_bytes = (RAM_END - probe_end) // _ALIGNMENT * _ALIGNMENT

    def set_up(self, arena_bytes: int) -> Setup | None:
        """None if the interpreter refuses, or faults, as it may in too small an arena."""
        if arena_bytes > self._room_bytes:
            return None
        chip, arena = self.chip, (RAM_END - arena_bytes) // _ALIGNMENT * _ALIGNMENT
        chip.write(arena, PAINT * arena_bytes)
        chip.write(self._probe, _REQUEST.pack(arena, arena_bytes))
        chip.enter(self.program.entry_address, self._probe)
        try:
            if not chip.finish(_MAX_SETUP_CYCLES):
                return None
        except JobError:
            return None
        kinds = self.model.kinds
        answer = chip.read(self._probe + _REQUEST.size, _ANSWER.size + 4 * len(kinds))
        interpreter, input_, output, used_bytes, invoke = _ANSWER.unpack_from(answer)
        kernels = struct.unpack_from(f"<{len(kinds)}I", answer, _ANSWER.size)
        by_kind = dict(zip(kinds, kernels, strict=True))
        return Setup(interpreter, input_, output, used_bytes, invoke, by_kind)

    def enter(self, setup: Setup, input_bytes: bytes) -> None:
        self.chip.write(setup.input, input_bytes)
        self.chip.enter(setup.invoke, setup.interpreter)

    def finish(self, setup: Setup) -> bytes:
        """The output. Raises `JobError`."""
        if self.chip.finish(MAX_INVOKE_CYCLES):
            raise JobError(FailureKind.MODEL_FAULT, "a kernel of TensorFlow Lite Micro failed")
        return self.chip.read(setup.output, self.model.output.size_bytes)

    def smallest_arena_bytes(self) -> int:
        """Raises `JobError(TOO_LARGE)` if none fits the chip."""
        roomy = self.set_up(self._room_bytes)
        if not roomy:
            raise JobError(
                FailureKind.TOO_LARGE,
                f"TensorFlow Lite Micro can't set the model up in the {self._room_bytes:,} bytes "
                f"of RAM that the {NRF52840.name} has free: it needs more, a kernel refuses it, "
                "or the file may be damaged",
            )
        least_bytes = -(-roomy.used_bytes // _ALIGNMENT) * _ALIGNMENT
        # The allocator doesn't notice when what it keeps runs into its own temporaries. In an
        # arena that holds all that was touched, that can't happen; below it, the output must tell.
        touched_bytes = self._room_bytes - self._longest_untouched_bytes()
        expected = self._output_for_noise(roomy) if touched_bytes > least_bytes else None

        def works(arena_bytes: int) -> bool:
            setup = self.set_up(arena_bytes)
            if not setup or arena_bytes >= touched_bytes:
                return bool(setup)
            try:
                return self._output_for_noise(setup) == expected
            except JobError:
                return False

        sizes = range(least_bytes, self._room_bytes + 1, _ALIGNMENT)
        reach = 0  # the answer is near, so look there first
        while reach < len(sizes) and not works(sizes[reach]):
            reach = 4 * reach + 3
        failed = (reach - 3) // 4
        return sizes[bisect_left(sizes, True, failed + 1, min(reach, len(sizes) - 1), key=works)]

    def close(self) -> None:
        self.chip.close()

    def _longest_untouched_bytes(self) -> int:
        arena = np.frombuffer(self.chip.read(RAM_END - self._room_bytes, self._room_bytes), "u1")
        return int(np.diff(np.flatnonzero(arena != PAINT[0]), prepend=-1).max()) - 1

    def _output_for_noise(self, setup: Setup) -> bytes:
        end = self.model.input
        noise = np.random.default_rng(0).integers(-128, 128, end.size).astype(end.dtype)
        self.enter(setup, noise.tobytes())
        return self.finish(setup)


def resolve(tflite: bytes, build: Build) -> Build:
    """`build` with nothing left open, and nothing that its engine ignores."""
    if build.engine == "compiled":
        return Build(least_ram=build.least_ram, enrollment=build.enrollment)
    library_sha256 = find_installation(build.library_sha256).library_sha256
    arena_bytes = build.arena_bytes
    if not arena_bytes:
        with closing(Interpreter(ModelFile(tflite), build)) as interpreter:
            arena_bytes = interpreter.smallest_arena_bytes()
    return Build(
        engine="tflm",
        arena_bytes=arena_bytes,
        library_sha256=library_sha256,
        enrollment=build.enrollment,
    )
