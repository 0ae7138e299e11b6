"""The serial protocol, between the host's link and the real runtime, on a line that misbehaves."""

from contextlib import closing, contextmanager

import numpy as np
import pytest
import serial

from board.fake_model import CLIP_SAMPLES, clips_and_logits, fake_image
from stapes_agent.boards import EmulatedBoard
from stapes_agent.link import Link
from stapes_core.errors import JobError, StapesError
from stapes_firmware.image import protocol
from stapes_firmware.image.protocol import Frame, Kind, take_frame


@contextmanager
def open_port(image=None, baud_rate=protocol.BAUD_RATE):
    with closing(EmulatedBoard()) as board:
        flashed = board.flash(image or fake_image())
        with serial.serial_for_url(flashed.port, baud_rate, timeout=0.2) as port:
            yield port


class Line:
    """Passes each write, and each of the firmware's replies, through `spoil`."""

    def __init__(self, port, spoil):
        self.port, self.spoil, self.timeout = port, spoil, port.timeout
        self.pending = bytearray()

    def write(self, data):
        self.port.write(self.spoil(data))
        self.pending += self.spoil(self.port.read(10_000))

    def read(self, size):
        data = bytes(self.pending[:size])
        del self.pending[:size]
        return data


def exchange(port, kind, sequence, payload=b""):
    port.write(Frame(kind, sequence, payload).encode())
    return take_frame(bytearray(port.read(1000)))


@pytest.mark.parametrize("frame_bytes", [protocol.MIN_FRAME_BYTES, 64, 301])
def test_frame_size_bounds_both_directions_and_changes_no_figure(frame_bytes):
    image = fake_image(labels=1000, samples=2100)
    (clip,), (logits,) = clips_and_logits(1, labels=1000, samples=2100)
    sizes = []
    with open_port(image) as port:
        line = Line(port, lambda data: sizes.append(len(data)) or data)
        small = Link(line, frame_bytes).classify(clip)
        large = Link(port, protocol.MAX_FRAME_BYTES).classify(clip)
    assert frame_bytes - 1 <= max(sizes) <= frame_bytes
    assert small.logits.tolist() == large.logits.tolist() == logits.tolist()
    assert small.cycles == large.cycles


@pytest.mark.parametrize("frame_bytes", [64, protocol.MAX_FRAME_BYTES])
@pytest.mark.parametrize("seed", range(6))
def test_noise_changes_neither_logits_nor_cycles(seed, frame_bytes):
    rng = np.random.default_rng(seed)
    spoiled = []

    def spoil(data):
        spoiled.append(bool(data) and not any(spoiled[-4:]) and rng.random() < 0.4)
        if not spoiled[-1]:
            return data
        at = rng.integers(len(data))
        return [
            b"",
            data[:at],
            data[at:],
            data + data,
            data[:at] + data[at + 1 :],
            data[:at] + bytes([data[at] ^ 1 << rng.integers(8)]) + data[at + 1 :],
            data[:at] + rng.bytes(rng.integers(1, 40)) + data[at:],
            b"AT+GCAP\r" + data,
        ][rng.integers(8)]

    clips, logits = clips_and_logits(8)
    with open_port() as port:
        clean_cycles = Link(port, frame_bytes).classify(clips[0]).cycles
        link = Link(Line(port, spoil), frame_bytes)
        results = [link.classify(clip) for clip in clips]
    assert sum(spoiled) > 10
    assert [result.logits.tolist() for result in results] == logits.tolist()
    assert {result.cycles for result in results} == {clean_cycles}


def test_a_stored_clip_takes_the_cycles_of_one_that_is_sent():
    (clip,), (logits,) = clips_and_logits(1)
    with closing(EmulatedBoard()) as board:
        flashed = board.flash(fake_image(), [clip.tobytes()])
        with serial.serial_for_url(flashed.port, protocol.BAUD_RATE, timeout=0.2) as port:
            link = Link(port, 64)
            sent, stored = link.classify(clip), link.classify_stored(*flashed.clip_addresses)
    assert sent.logits.tolist() == stored.logits.tolist() == logits.tolist()
    assert sent.cycles == stored.cycles


def test_a_new_link_takes_over_from_one_that_stopped_inside_a_frame():
    (clip,), (logits,) = clips_and_logits(1)
    with open_port() as port:
        port.write(Frame(Kind.BEGIN, 1).encode() + Frame(Kind.PCM, 2, bytes(500)).encode()[:20])
        assert port.read(100)
        assert Link(port, protocol.MAX_FRAME_BYTES).classify(clip).logits.tolist() == list(logits)


def test_requests_out_of_order_or_out_of_range_are_refused():
    last_address = 2**20 - 2 * CLIP_SAMPLES
    requests = [
        (Kind.CLASSIFY, b"", Kind.REFUSED),
        (Kind.PCM, bytes(2), Kind.REFUSED),
        (Kind.BEGIN, b"", Kind.REPLY),
        (Kind.LOGITS, protocol.LOGITS_REQUEST.pack(0, 1), Kind.REFUSED),
        (Kind.PCM, bytes(3), Kind.REFUSED),
        (Kind.PCM, bytes(512), Kind.REPLY),
        (Kind.PCM, bytes(512), Kind.REPLY),
        (Kind.CLASSIFY, b"", Kind.REFUSED),
        (Kind.PCM, bytes(2 * CLIP_SAMPLES - 1022), Kind.REFUSED),
        (Kind.PCM, bytes(2 * CLIP_SAMPLES - 1024), Kind.REPLY),
        (Kind.CLASSIFY, b"", Kind.REPLY),
        (Kind.LOGITS, protocol.LOGITS_REQUEST.pack(1, 5), Kind.REFUSED),
        (Kind.LOGITS, protocol.LOGITS_REQUEST.pack(0, 5), Kind.REPLY),
        (0x33, b"", Kind.REFUSED),
        (Kind.RUN, bytes(3), Kind.REFUSED),
        (Kind.RUN, protocol.RUN_REQUEST.pack(last_address + 1), Kind.REFUSED),
        (Kind.RUN, protocol.RUN_REQUEST.pack(2**32 - 2), Kind.REFUSED),
        (Kind.RUN, protocol.RUN_REQUEST.pack(last_address), Kind.REPLY),
        (Kind.WINDOW, protocol.WINDOW_REQUEST.pack(last_address + 1, 1, 0), Kind.REFUSED),
        (Kind.WINDOW, protocol.WINDOW_REQUEST.pack(last_address, 1, 0), Kind.REPLY),
    ]
    with open_port() as port:
        for sequence, (kind, payload, expected) in enumerate(requests):
            assert exchange(port, kind, sequence, payload).kind == expected, sequence
        assert exchange(port, Kind.PCM, 99, bytes(514)) == protocol.FRAME_OVERHEAD_BYTES
        assert exchange(port, Kind.HELLO, 100).kind == Kind.REPLY


def test_a_fault_is_reported_again_to_every_request():
    with open_port(fake_image("__builtin_trap()")) as port:
        with pytest.raises(JobError, match="undefined instruction"):
            Link(port, 64).classify(clips_and_logits(1)[0][0])
        with pytest.raises(JobError, match="undefined instruction"):
            Link(port, 64)


def test_the_wrong_baud_rate_gets_no_answer():
    with open_port(baud_rate=115_200) as port, pytest.raises(JobError, match="no answer"):
        Link(port, 64)


def test_an_echo_is_not_taken_for_an_answer():
    port = serial.serial_for_url("loop://", timeout=0)
    with port, pytest.raises(JobError, match="no answer"):
        Link(port, 64)


def test_endless_noise_ends_in_a_fault():
    class Babble:
        timeout = 0.01
        write = staticmethod(len)
        read = staticmethod(np.random.default_rng(0).bytes)

    with pytest.raises(JobError, match="no answer"):
        Link(Babble(), 64)


@pytest.mark.parametrize(
    "frame_bytes", [protocol.MIN_FRAME_BYTES - 1, protocol.MAX_FRAME_BYTES + 1]
)
def test_an_impossible_frame_size_is_refused(frame_bytes):
    with pytest.raises(StapesError, match="frames must be"):
        Link(None, frame_bytes)
