"""An encoder's real image on the emulated board."""

import itertools
from contextlib import closing, contextmanager, suppress

import numpy as np
import pytest

from board.fake_model import clips_and_logits, fake_image
from compiler.graphs import GraphBuilder
from enrollment.encoders import DONE_SHARES, build, calibration, change, changed, held
from front_end.signals import make_spec, voice
from stapes_agent.boards import EmulatedBoard
from stapes_agent.enroll import board_classes, enroll_on
from stapes_agent.faults import CrashError
from stapes_agent.measure import measure, measure_image
from stapes_core.build import DEFAULT_BUILD
from stapes_core.errors import JobError
from stapes_firmware import classifier
from stapes_firmware.enrollment.changes import Change
from stapes_firmware.enrollment.host import HostClasses
from stapes_firmware.enrollment.layout import Encoder, EnrollmentError
from stapes_firmware.image import build_image, estimate_image, protocol
from stapes_firmware.image.intel_hex import read_hex
from stapes_firmware.image.protocol import Frame, Kind
from stapes_firmware.image.registers import register_addresses
from stapes_firmware.nor_flash import NorFlash
from stapes_firmware.tflite_file import write_tflite

SPEC = make_spec(clip_samples=256, fft_size=128, hop_samples=128, mel_bands=6)
GRAPH = GraphBuilder((SPEC.frames, 1, SPEC.mel_bands)).flatten().dense(6).graph()
BUILD = build(most_classes=3, calibration=calibration(lambda shots, _: 16385 - 35 * (shots == 1)))
ENCODER = Encoder.of(SPEC, GRAPH, BUILD.enrollment, write_tflite(GRAPH))
CLIPS = np.stack(
    [
        voice(np.random.default_rng(0), 256, 9000),
        *(np.random.default_rng(1).normal(size=(3, 256)) * [[9000], [300], [3]]).astype(np.int16),
    ]
)
EMBEDDINGS = classifier.logits(SPEC, GRAPH, CLIPS)
CLIP_CYCLES = 100_000


class Bench:
    def __init__(self, board, image):
        self.board, self.image = board, image
        self.flashed = board.flash(image, [clip.tobytes() for clip in CLIPS])
        self.flash = board.chip.nvmc.flash
        self.span = slice(image.storage_offset, image.storage_offset + len(image.storage))

    @contextmanager
    def booted(self):
        self.board.chip.power_up()
        with board_classes(self.board, self.image, self.flashed, CLIP_CYCLES) as self.classes:
            yield self.classes

    def hear(self, clip):
        self.classes.link.classify_stored(self.flashed.clip_addresses[clip])

    def change(self, name, clip=None):
        if clip is None:
            self.classes.remove(name)
        else:
            self.hear(clip)
            self.classes.add(name)

    def on_host(self):
        """Over a copy of the chip's storage."""
        return HostClasses(ENCODER, NorFlash(bytearray(self.flash.content[self.span]))).open()


@pytest.fixture(scope="module")
def image():
    return build_image(SPEC, GRAPH, BUILD)


@pytest.fixture
def bench(image):
    with closing(EmulatedBoard(frame_bytes=protocol.MIN_FRAME_BYTES)) as board:
        yield Bench(board, image)


def test_the_chip_stores_and_matches_as_the_host_does(bench):
    flash = NorFlash(bytearray(bench.image.storage))
    host, long_name = HostClasses(ENCODER, flash).open(), "ن" * 31 + "!"
    whole = bytes(bench.flash.content)
    with bench.booted() as classes:
        for name, clip in [(long_name, 0), ("b", 2), *[("c", 1)] * 45, ("b", None)]:
            bench.change(name, clip)
            change(host, name, None if clip is None else EMBEDDINGS[clip])
        assert classes.storage() == flash.content
        with pytest.raises(EnrollmentError, match="no such class"):
            classes.remove("b")
    with bench.booted() as classes:
        matches = [bench.hear(clip) or classes.match() for clip in range(len(CLIPS))]
    assert matches == [host.match(embedding)[0] for embedding in EMBEDDINGS]
    assert [match.accepted for match in matches[:2]] == [True, False]  # by their examples
    assert min(match.score for match in matches[:2]) > 16350
    assert sorted(bench.flash.erases.values()) == sorted(flash.erases.values()) == [1, 2]
    bench.flash.content[bench.span] = bench.image.storage
    assert bytes(bench.flash.content) == whole


@pytest.mark.parametrize(("name", "clip"), [("a", 2), ("b", None)], ids=["add", "remove"])
def test_a_cut_at_any_step_leaves_the_change_whole_or_absent(bench, name, clip):
    for earlier in (("a", 0), ("b", 1)):  # a boot each, so that both banks are in use
        with bench.booted():
            bench.change(*earlier)
    start, before = bench.flash.content[bench.span], held(bench.on_host())
    after = changed(ENCODER, before, name, None if clip is None else EMBEDDINGS[clip])
    rng, outcomes = np.random.default_rng(0), []
    erase_cuts = ((0, share) for share in DONE_SHARES)
    for step, done_share in itertools.chain(erase_cuts, enumerate(itertools.cycle([0.5, 1]), 1)):
        bench.flash.content[bench.span] = start
        with bench.booted(), suppress(CrashError):
            bench.flash.cut_power(step, done_share, rng)
            bench.change(name, clip)
        if bench.flash.powered:
            break
        host = bench.on_host()
        outcomes.append(held(host))
        assert outcomes[-1] in (before, after)
        with bench.booted() as classes:
            bench.hear(3)
            assert classes.match() == host.match(EMBEDDINGS[3])[0]
            classes.add("c")
        assert held(bench.on_host()) == changed(ENCODER, outcomes[-1], "c", EMBEDDINGS[3])
    assert len(outcomes) > 40
    assert (outcomes[0], held(bench.on_host())) == (before, after)


def test_a_request_that_is_sent_again_is_enrolled_once(bench):
    with bench.booted() as classes:
        bench.change("a", 0)
        for _ in range(2):
            bench.board.chip.line_in += Frame(Kind.ENROLL, 200, b"").encode()
            bench.board.chip.run(10**8)
        classes.match()
    assert held(bench.on_host())["a"][0] == 2


@pytest.mark.parametrize(
    ("kind", "payload"),
    [
        (Kind.ENROLL, b""),  # with no clip
        (Kind.MATCH, b""),
        (Kind.NAME, b""),
        (Kind.NAME, bytes([60]) + b"four"),
        (Kind.STORAGE, protocol.STORAGE_REQUEST.pack(8190, 4)),
        (Kind.STORAGE, protocol.STORAGE_REQUEST.pack(0, 513)),
    ],
)
def test_requests_out_of_order_or_range_are_refused(bench, kind, payload):
    with bench.booted() as classes, pytest.raises(CrashError, match="refused"):
        classes.link.request(kind, payload)


@pytest.mark.parametrize(
    ("embedding", "cause"), [(EMBEDDINGS[1], "host"), (EMBEDDINGS[0], "stored classes differ")]
)
def test_a_board_that_differs_from_the_host_is_caught(bench, embedding, cause):
    image, changes = bench.image, [Change("a", CLIPS[0], embedding)]
    with pytest.raises(JobError, match=cause) as raised:
        enroll_on(bench.board, image, bench.flashed, CLIP_CYCLES, changes, image.storage)
    assert raised.value.kind == "output_mismatch"


def test_the_figures_cover_enrollment_and_are_estimated(bench):
    plain, found = (
        measure(bench.board, SPEC, write_tflite(GRAPH), CLIPS, EMBEDDINGS, each)
        for each in (DEFAULT_BUILD, BUILD)
    )
    estimated = estimate_image(SPEC, GRAPH, BUILD)
    assert found.cycles == pytest.approx(plain.cycles, rel=0.01)
    assert found.flash_bytes > plain.flash_bytes + 8192
    assert found.flash_bytes == pytest.approx(estimated.flash_bytes, abs=256)
    assert found.ram_bytes == pytest.approx(estimated.ram_bytes, abs=32)
    assert read_hex(bench.image.hex) == bench.image.moved_to(0)


@pytest.mark.parametrize(
    ("statements", "cause"),
    [
        ("WORD(0x80000) = 0", "faulted"),
        ("CONFIG = 1; *(volatile char *)0x80000 = 0", "faulted"),
        ("CONFIG = 1; for (int n = 0; n < 3; n++) { WORD(0x80000) = 0; READY; }", "faulted"),
        ("CONFIG = 1; WORD(0x80000) = 0; CONFIG = 0", "without waiting"),
        ("CONFIG = 3", "at once"),
        ("ERASEPAGE = 0x80000", "before enabling"),
        ("CONFIG = 2; ERASEPAGE = 0x80004", "no page starts"),
    ],
)
def test_the_emulator_holds_firmware_to_the_flash_controllers_rules(statements, cause):
    for name in ("CONFIG", "READY", "ERASEPAGE"):
        statements = statements.replace(name, f"WORD({register_addresses()[f'NVMC_{name}']})")
    image = fake_image(statements.replace("WORD", "*(volatile unsigned *)"))
    with closing(EmulatedBoard()) as board, pytest.raises(CrashError, match=cause):
        measure_image(board, image, *clips_and_logits(), expected_cycles=1)
