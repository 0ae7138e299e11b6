"""Any audio file as mono 16-bit samples at the stored rate."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import av
import numpy as np
import soxr
from numpy.typing import NDArray

from stapes_core.dataset import STORED_RATE_HZ
from stapes_core.errors import StapesError
from stapes_datasets.window import Pcm, cut_window

Samples = NDArray[np.float32]
"""With full scale at 1."""

FULL_SCALE = 32768
MAX_CLIP_S = 600
MAX_DECODED_VALUES = 1 << 26  # ten minutes of 48 kHz stereo fit
RATES_HZ = range(1_000, 768_001)

# FFmpeg goes by content, and would follow a playlist named `x.wav` to other files and hosts.
_OPEN_OPTIONS = {
    "format_whitelist": "wav,w64,flac,ogg,mp3,mov,aac,aiff,caf,au,matroska,asf,amr",
    "protocol_whitelist": "none",
    "max_probe_packets": "1",  # else most of a WAV's time goes on looking for DTS inside it
}
_LEAST_OFFSET = 0.002  # of full scale; below it, 16 kHz mono files keep their very samples
_DEAD_CHANNEL_POWER = 0.01  # of the loudest channel's
_INVERTED_CORRELATION = -0.5
_WHOLE_SHARE = 0.9  # of the length that a header promises
_MIXED_AT_ONCE = 1 << 18
_HEAD_BYTES = 1024
_MAX_OGG_PAGE_BYTES = 65_307
_MP3_PADDING = 2_304  # samples that the tag counts and the decoder drops
_UNKNOWN_RIFF_BYTES = 0x7FFF0000  # recorders that stream write this or more


class UnreadableError(StapesError):
    """A file holds no usable audio. The message gives the reason but not the file's name."""


@dataclass(frozen=True)
class Audio:
    pcm: Pcm
    recorded_rate_hz: int


def decode(file: IO[bytes]) -> Audio:
    """The first audio stream of a seekable file. Raises `UnreadableError`."""
    channels, rate_hz = decode_channels(file)
    return to_stored(mix(channels), rate_hz)


def decode_channels(file: IO[bytes]) -> tuple[Samples, int]:
    """[channels, samples] as recorded, and their rate. Raises `UnreadableError`."""
    blocks = []
    rate_hz = values = 0
    for block, rate_hz in read_blocks(file):
        blocks.append(block)
        values += block.size
        if values > min(MAX_DECODED_VALUES, MAX_CLIP_S * rate_hz * len(block)):
            raise UnreadableError(
                f"too long: the limit is {MAX_CLIP_S // 60} minutes of 48 kHz stereo"
            )
    channels = np.concatenate(blocks, axis=1)
    channels /= np.float32(full_scale(float(np.abs(channels).max())))
    return channels, rate_hz


def full_scale(peak: float) -> float:
    """Floats may be on an integer's scale; lossy codecs overshoot 1 by less."""
    if not np.isfinite(peak):
        raise UnreadableError("some samples are not numbers (NaN or infinite)")
    return peak if peak > 2 else 1


def to_stored(mono: Samples, rate_hz: int) -> Audio:
    offset = mono.mean(dtype=np.float64)
    if abs(offset) > _LEAST_OFFSET:
        mono = mono - np.float32(offset)
    pcm = to_pcm(resample(mono, rate_hz, STORED_RATE_HZ) * FULL_SCALE)
    if not pcm.size:
        raise UnreadableError("no samples")
    return Audio(pcm, rate_hz)


def load_audio(path: Path) -> Audio:
    with open_audio(path) as file:
        return decode(file)


@contextmanager
def open_audio(path: Path) -> Iterator[IO[bytes]]:
    """Errors within the block get the file's name."""
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise StapesError(f"Cannot read {path}: {error.strerror}.") from error
    except UnreadableError as error:
        raise StapesError(f"Cannot read {path}: {error}.") from error


def load_window(path: Path, window_ms: int) -> Pcm:
    """The samples that training would see for this file."""
    return cut_window(load_audio(path).pcm, window_ms)


def at_rate(pcm: Pcm, rate_hz: int) -> Pcm:
    """Stored clips (time on the last axis) at another rate. Rows don't affect each other."""
    if rate_hz == STORED_RATE_HZ:
        return pcm
    result = np.zeros((*pcm.shape[:-1], pcm.shape[-1] * rate_hz // STORED_RATE_HZ), np.int16)
    for row in np.ndindex(pcm.shape[:-1]):
        samples = to_pcm(resample(pcm[row].astype(np.float32), STORED_RATE_HZ, rate_hz))
        result[row][: len(samples)] = samples[: result.shape[-1]]
    return result


def resample(samples: Samples, from_hz: float, to_hz: int) -> Samples:
    """In floats, because soxr dithers integer output at random."""
    return samples if from_hz == to_hz else np.asarray(soxr.resample(samples, from_hz, to_hz))


def to_pcm(samples: NDArray[np.floating]) -> Pcm:
    return np.asarray(np.rint(samples).clip(-FULL_SCALE, FULL_SCALE - 1), np.int16)


def _check_size(file: IO[bytes]) -> bytes:
    """FFmpeg reads half a WAV or Ogg file without a word. Returns the file's first bytes."""
    head = file.read(_HEAD_BYTES)
    size = file.seek(0, io.SEEK_END)
    if not size:
        raise UnreadableError("the file is empty")
    if head[:4] == b"RIFF" and head[8:12] == b"WAVE":
        (promised,) = struct.unpack("<I", head[4:8])
        if size < _WHOLE_SHARE * promised and promised < _UNKNOWN_RIFF_BYTES:
            raise UnreadableError(f"cut short: {size} of {promised + 8} bytes are there")
    if head[:4] == b"OggS":
        file.seek(max(0, size - _MAX_OGG_PAGE_BYTES))
        page = file.read().rpartition(b"OggS\0")[2]
        # After those 5 bytes come 21 of header, the count of segments and each one's length.
        if len(page) < 22 or len(page) < 22 + page[21] + sum(page[22 : 22 + page[21]]):
            raise UnreadableError("cut short")
    file.seek(0)
    return head


def read_blocks(file: IO[bytes]) -> Iterator[tuple[Samples, int]]:
    """[channels, samples] and their rate, a moment at a time. Raises `UnreadableError`."""
    file.seek(0)
    head = _check_size(file)
    try:
        yield from _read_blocks(file, head)
    except (av.FFmpegError, ValueError, OSError) as error:
        raise UnreadableError("not audio in a known format, or damaged") from error


def read_chunks(file: IO[bytes], least_samples: int) -> Iterator[tuple[Samples, int]]:
    """As `read_blocks`, but all save the last are at least that long."""
    blocks, samples, rate_hz = [], 0, 0
    for block, rate_hz in read_blocks(file):
        blocks.append(block)
        samples += block.shape[1]
        if samples >= least_samples:
            yield np.concatenate(blocks, axis=1), rate_hz
            blocks, samples = [], 0
    if blocks:
        yield np.concatenate(blocks, axis=1), rate_hz


def _read_blocks(file: IO[bytes], head: bytes) -> Iterator[tuple[Samples, int]]:
    with av.open(file, "r", options=_OPEN_OPTIONS, metadata_errors="ignore") as container:
        if not container.streams.audio:
            raise UnreadableError("no audio stream")
        stream = container.streams.audio[0]
        if not stream.codec_context:
            raise UnreadableError("its codec is unknown")
        stream.codec_context.thread_count = 1  # starting threads costs more than a clip does
        rate_hz = channels = samples = bad_packets = 0
        for packet in container.demux(stream):
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                bad_packets += 1
                continue
            for frame in frames:
                assert isinstance(frame, av.AudioFrame)
                if frame.sample_rate not in RATES_HZ:
                    raise UnreadableError(f"its header gives a rate of {frame.sample_rate} Hz")
                if rate_hz not in (0, frame.sample_rate):
                    raise UnreadableError("the sample rate changes midway")
                block = _frame_samples(frame)
                if channels not in (0, len(block)):
                    raise UnreadableError("the number of channels changes midway")
                rate_hz, channels = frame.sample_rate, len(block)
                samples += block.shape[1]
                yield block, rate_hz
        if not samples:
            raise UnreadableError("no samples, or not audio at all")
        # A tag at the end of an MP3 arrives as one bad packet.
        if bad_packets > (container.format.name == "mp3"):
            raise UnreadableError("damaged or cut short")
        # An MP3's length is only FFmpeg's guess, unless the encoder left a tag.
        tagged = container.format.name == "mp3" and (b"Xing" in head or b"Info" in head)
        if (
            (tagged or container.format.name in ("flac", "aiff"))
            and stream.duration
            and stream.time_base
        ):
            promised_s = float(stream.duration * stream.time_base)
            if samples < _WHOLE_SHARE * promised_s * rate_hz - tagged * _MP3_PADDING:
                raise UnreadableError(f"cut short: its header promises {promised_s:.2f} s")


def _frame_samples(frame: av.AudioFrame) -> Samples:
    raw = frame.to_ndarray()
    if not frame.format.is_planar:
        raw = raw.reshape(frame.samples, -1).T
    with np.errstate(all="ignore"):  # doubles out of range become infinite, and are refused
        samples = raw.astype(np.float32)
    if raw.dtype.kind == "u":
        samples -= 128
    if raw.dtype.kind != "f":
        samples /= 1 << (8 * raw.itemsize - 1)
    return samples


def mix(channels: Samples) -> Samples:
    if len(channels) == 1:
        return np.ascontiguousarray(channels[0])
    moments = Moments()
    pieces = np.array_split(channels, 1 + channels.shape[1] // _MIXED_AT_ONCE, axis=1)
    for piece in pieces:
        moments.add(piece)
    return np.concatenate([moments.mix(piece) for piece in pieces])


class Moments:
    """What must be known of all of a recording's channels before any part of it is mixed."""

    def __init__(self) -> None:
        self._count = 0
        self._sums = self._products = np.zeros(1)

    def add(self, channels: Samples) -> None:
        exact = channels.astype(np.float64)
        self._count += exact.shape[1]
        self._sums = self._sums + exact.sum(axis=1)
        self._products = self._products + np.einsum("at,bt->ab", exact, exact)

    def mix(self, channels: Samples) -> Samples:
        """The mean of the live channels, turned so that they don't cancel."""
        means = self._sums / self._count
        covariance = self._products / self._count - np.outer(means, means)
        power = covariance.diagonal().clip(0)
        live = np.flatnonzero(power >= _DEAD_CHANNEL_POWER * power.max())
        inverted = covariance[live[0]] < _INVERTED_CORRELATION * np.sqrt(power[live[0]] * power)
        total = np.zeros(channels.shape[1], np.float64)
        for index in live:
            total += -channels[index] if inverted[index] else channels[index]
        return (total / len(live)).astype(np.float32)
