"""The host's side of the serial protocol: one request at a time, repeated until it is answered."""

import math
import struct
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import serial
from numpy.typing import NDArray

from stapes_agent.faults import CrashError
from stapes_core.errors import StapesError
from stapes_firmware.image import protocol
from stapes_firmware.image.protocol import Frame, Kind

_ATTEMPTS = 5
_MOST_LABELS = 0xFFFF
_BFAR_VALID = 1 << 15
_CFSR_CAUSES = {
    1 << 12: "a stack overflow",
    1 << 0 | 1 << 8: "a jump to a bad address",
    1 << 1 | 1 << 9 | 1 << 10: "a bad data address",
    1 << 16 | 1 << 17: "an undefined instruction",
    1 << 19: "use of the FPU while it is off",
    1 << 24: "an unaligned access",
}


@dataclass(frozen=True)
class Hello:
    image_id: bytes
    device_id: int
    clip_samples: int
    label_count: int
    crystal_running: bool


@dataclass(frozen=True)
class Inference:
    logits: NDArray[np.int8]
    cycles: int
    timer_ticks: int
    peak_stack_bytes: int


class Link:
    """Greets the firmware on an open port. Raises `CrashError`, as its methods do.

    A sick board looks the same from here; `measure_image` tells the two apart.
    """

    def __init__(self, port: serial.SerialBase, frame_bytes: int) -> None:
        if not protocol.MIN_FRAME_BYTES <= frame_bytes <= protocol.MAX_FRAME_BYTES:
            raise StapesError(
                f"frames must be {protocol.MIN_FRAME_BYTES} to {protocol.MAX_FRAME_BYTES} bytes "
                f"long, not {frame_bytes}"
            )
        self._port = port
        self._frame_bytes = frame_bytes
        self.payload_bytes = (frame_bytes - protocol.FRAME_OVERHEAD_BYTES) & ~1
        self._sequence = 0
        *identity, crystal = fields(protocol.HELLO_REPLY, self.request(Kind.HELLO))
        image_id, device_id, clip_samples, label_count = identity
        if label_count > _MOST_LABELS:
            raise CrashError(f"the firmware claims {label_count:,} labels")
        self.hello = Hello(image_id, device_id, clip_samples, label_count, bool(crystal))

    def classify(self, clip: NDArray[np.int16]) -> Inference:
        """Sends the clip over the line."""
        self.request(Kind.BEGIN)
        pcm, step = clip.astype("<i2").tobytes(), self.payload_bytes
        for start in range(0, len(pcm), step):
            self.request(Kind.PCM, pcm[start : start + step])
        return self._inference(self.request(Kind.CLASSIFY))

    def classify_stored(self, address: int) -> Inference:
        return self._inference(self.request(Kind.RUN, protocol.RUN_REQUEST.pack(address)))

    def run_window(self, address: int, repeats: int, skip_model: bool, expected_s: float) -> int:
        """Repeats a stored clip with the marker high, and gives the cycles that this took."""
        request = protocol.WINDOW_REQUEST.pack(address, repeats, skip_model)
        return int(*fields(protocol.WINDOW_REPLY, self.request(Kind.WINDOW, request, expected_s)))

    def _inference(self, cost: bytes) -> Inference:
        labels, step = self.hello.label_count, self.payload_bytes
        logits = b"".join(
            self.request(
                Kind.LOGITS, protocol.LOGITS_REQUEST.pack(first, min(step, labels - first))
            )
            for first in range(0, labels, step)
        )
        if len(logits) != labels:
            raise CrashError(f"the firmware sent {len(logits)} logits for {labels} labels")
        return Inference(np.frombuffer(logits, np.int8), *fields(protocol.COST_REPLY, cost))

    def request(self, kind: Kind, payload: bytes = b"", expected_s: float = 0) -> bytes:
        """The reply's payload. `expected_s` is for work that takes longer than a clip."""
        silences = 1 + math.ceil(expected_s / (self._port.timeout or math.inf))
        self._sequence = (self._sequence + 1) % 256
        request = Frame(kind, self._sequence, payload).encode()
        for attempt in range(_ATTEMPTS):
            if attempt:
                # Completes a frame that lost bytes, which the firmware would go on waiting for.
                self._port.write(bytes(self._frame_bytes))
            self._port.write(request)
            reply = self._await_reply(silences)
            if reply is None:
                continue
            if reply.kind == Kind.FAULT:
                raise CrashError(_describe_fault(*fields(protocol.FAULT_REPORT, reply.payload)))
            if reply.kind == Kind.REFUSED:
                raise CrashError(f"the firmware refused the {kind.name} request")
            return reply.payload
        raise CrashError(f"no answer to {_ATTEMPTS} {kind.name} requests: a hang, or a dead line")

    def _await_reply(self, silences: int) -> Frame | None:
        """Gives up when the port has timed out that many times."""
        received = bytearray()
        allowed_bytes = self._frame_bytes
        deadline = time.monotonic() + silences * (self._port.timeout or 0)
        while True:
            found = protocol.take_frame(received)
            if isinstance(found, Frame):
                answers = found.sequence == self._sequence and found.kind >= Kind.REPLY
                if answers or found.kind == Kind.FAULT:
                    return found
                continue
            # The port's timeout ends silence; this ends a line that never stops babbling.
            if allowed_bytes <= 0 and time.monotonic() > deadline:
                return None
            data = self._port.read(found)
            silences -= len(data) < found
            if not silences:
                return None
            received += data
            allowed_bytes -= len(data)


def fields(layout: struct.Struct, payload: bytes) -> tuple[Any, ...]:
    if len(payload) != layout.size:
        raise CrashError(f"the firmware sent {len(payload)} bytes where {layout.size} belong")
    return layout.unpack(payload)


def _describe_fault(pc: int, cfsr: int, bfar: int) -> str:
    cause = next((text for bits, text in _CFSR_CAUSES.items() if cfsr & bits), "an unknown cause")
    address = f" ({bfar:#010x})" if cfsr & _BFAR_VALID else ""
    place = f" at {pc:#010x}" if pc else ""
    return f"the firmware faulted{place}: {cause}{address}, CFSR {cfsr:#010x}"
