"""Any audio file as mono 16-bit samples at the stored rate."""

import io
import struct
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

MAX_CLIP_S = 600
MAX_DECODED_VALUES = 1 << 26  # ten minutes of 48 kHz stereo fit
RATES_HZ = range(1_000, 768_001)

# FFmpeg goes by content, and would follow a playlist named `x.wav` to other files and hosts.
_OPEN_OPTIONS = {
    "format_whitelist": "wav,w64,flac,ogg,mp3,mov,aac,aiff,caf,au,matroska,asf,amr",
    "protocol_whitelist": "none",
    "max_probe_packets": "1",  # else most of a WAV's time goes on looking for DTS inside it
}
_FULL_SCALE = 32768
_LEAST_OFFSET = 0.002  # of full scale; below it, 16 kHz mono files keep their very samples
_DEAD_CHANNEL_POWER = 0.01  # of the loudest channel's
_INVERTED_CORRELATION = -0.5
_WHOLE_SHARE = 0.9  # of the length that a header promises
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
    head = _check_size(file)
    try:
        channels, rate_hz = _read_channels(file, head)
    except (av.FFmpegError, ValueError, OSError) as error:
        raise UnreadableError("not audio in a known format, or damaged") from error
    if not np.isfinite(channels).all():
        raise UnreadableError("some samples are not numbers (NaN or infinite)")
    peak = np.abs(channels).max()
    if peak > 2:  # floats on an integer's scale; lossy codecs overshoot 1 by less
        channels /= peak
    mono = _mix(channels)
    offset = mono.mean(dtype=np.float64)
    if abs(offset) > _LEAST_OFFSET:
        mono -= np.float32(offset)
    pcm = _to_pcm(_resample(mono, rate_hz, STORED_RATE_HZ) * _FULL_SCALE)
    if not pcm.size:
        raise UnreadableError("no samples")
    return Audio(pcm, rate_hz)


def load_audio(path: Path) -> Audio:
    try:
        with path.open("rb") as file:
            return decode(file)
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
        samples = _to_pcm(_resample(pcm[row].astype(np.float32), STORED_RATE_HZ, rate_hz))
        result[row][: len(samples)] = samples[: result.shape[-1]]
    return result


def _resample(samples: NDArray[np.float32], from_hz: int, to_hz: int) -> NDArray[np.float32]:
    """In floats, because soxr dithers integer output at random."""
    return samples if from_hz == to_hz else np.asarray(soxr.resample(samples, from_hz, to_hz))


def _to_pcm(samples: NDArray[np.floating]) -> Pcm:
    return np.asarray(np.rint(samples).clip(-_FULL_SCALE, _FULL_SCALE - 1), np.int16)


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


def _read_channels(file: IO[bytes], head: bytes) -> tuple[NDArray[np.float32], int]:
    """float32 [channels, samples] with full scale at 1, and their rate."""
    with av.open(file, "r", options=_OPEN_OPTIONS, metadata_errors="ignore") as container:
        if not container.streams.audio:
            raise UnreadableError("no audio stream")
        stream = container.streams.audio[0]
        if not stream.codec_context:
            raise UnreadableError("its codec is unknown")
        stream.codec_context.thread_count = 1  # starting threads costs more than a clip does
        blocks: list[NDArray[np.float32]] = []
        rate_hz = values = bad_packets = 0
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
                rate_hz = frame.sample_rate
                blocks.append(_frame_samples(frame))
                values += blocks[-1].size
                if values > min(MAX_DECODED_VALUES, MAX_CLIP_S * rate_hz * len(blocks[-1])):
                    raise UnreadableError(
                        f"too long: the limit is {MAX_CLIP_S // 60} minutes of 48 kHz stereo"
                    )
        if not values:
            raise UnreadableError("no samples, or not audio at all")
        # A tag at the end of an MP3 arrives as one bad packet.
        if bad_packets > (container.format.name == "mp3"):
            raise UnreadableError("damaged or cut short")
        channels = np.concatenate(blocks, axis=1)
        # An MP3's length is only FFmpeg's guess, unless the encoder left a tag.
        tagged = container.format.name == "mp3" and (b"Xing" in head or b"Info" in head)
        if (
            (tagged or container.format.name in ("flac", "aiff"))
            and stream.duration
            and stream.time_base
        ):
            promised_s = float(stream.duration * stream.time_base)
            if channels.shape[1] < _WHOLE_SHARE * promised_s * rate_hz - tagged * _MP3_PADDING:
                raise UnreadableError(f"cut short: its header promises {promised_s:.2f} s")
    return channels, rate_hz


def _frame_samples(frame: av.AudioFrame) -> NDArray[np.float32]:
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


def _mix(channels: NDArray[np.float32]) -> NDArray[np.float32]:
    """The mean of the live channels, turned so that they don't cancel."""
    if len(channels) == 1:
        return np.ascontiguousarray(channels[0])
    power = np.array([channel.var(dtype=np.float64) for channel in channels])
    live = np.flatnonzero(power >= _DEAD_CHANNEL_POWER * power.max())
    first = channels[live[0]] - channels[live[0]].mean()
    total = np.zeros(channels.shape[1], np.float64)
    for index in live:
        covariance = (first * channels[index]).mean(dtype=np.float64)
        inverted = covariance < _INVERTED_CORRELATION * np.sqrt(power[live[0]] * power[index])
        total += -channels[index] if inverted else channels[index]
    return (total / len(live)).astype(np.float32)
