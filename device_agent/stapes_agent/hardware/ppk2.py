"""Nordic's Power Profiler Kit II, which powers the chip and measures its current."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np
from ppk2lab import PPK2, SAMPLE_RATE_HZ, GapEvent, Mode, Ppk2labError
from ppk2lab.protocol.samples import SampleBlock

from stapes_agent.faults import BoardError
from stapes_agent.hardware.usb import rescanning
from stapes_core.chip import NRF52840

_TRIES = 4
_POWER_UP_S = 0.3
_LAG_S = 1.0  # the longest that a sample may take to reach the host
# The samples' own counter misses a loss of 64, or a multiple. The window's true length shows it.
_LENGTH_TOLERANCE = 0.003
_LENGTH_SLACK_SAMPLES = 4
_LEAST_RUNNING_UA = 500
_WIRING = "Wire the meter's D0 to P0.03, its logic VCC to VDD and its GND to GND"


class _SpoiledError(Exception):
    """These windows are no good, but the next may be."""


@dataclass
class _Pulse:
    samples: int = 0
    total_ua: float = 0


class Ppk2Meter:
    """Its output drops when its port closes, so it stays open from image to image."""

    def __init__(self, serial: str, supply_v: float) -> None:
        self._serial = serial
        self._supply_mv = round(supply_v * 1000)
        self._device: PPK2 | None = None

    def power_on(self) -> None:
        if self._device:
            with suppress(BoardError), self._closed_on_failure():
                self._device.stop_measuring()  # fails if it has been unplugged meanwhile
                return
        most_mv = round(NRF52840.supply_range_v[1] * 1000)
        with self._closed_on_failure():
            self._device = device = rescanning(
                lambda: PPK2.open(
                    serial_number=self._serial, simulate=False, max_voltage_mv=most_mv
                )
            )
            # It keeps its last user's voltage, which may be up to 5 V.
            device.set_dut_power(False)
            device.set_source_voltage_mv(self._supply_mv)
            device.set_mode(Mode.SOURCE)
            told = device.refresh_metadata()  # `state` would only repeat what was asked for
            if (told.mode, told.vdd_mv) != (Mode.SOURCE, self._supply_mv):
                self.close()
                raise BoardError(
                    f"the meter did not confirm {self._supply_mv} mV, so its output is off. Update "
                    "its firmware with Nordic's Power Profiler app"
                )
            device.set_dut_power(True)
        time.sleep(_POWER_UP_S)

    def energies_mj(self, run_windows: Callable[[], Sequence[float]]) -> list[float]:
        self.power_on()
        for _ in range(_TRIES):
            try:
                with self._closed_on_failure():
                    return self._integrate(*self._record(run_windows))
            except _SpoiledError as error:
                reason = error
        raise BoardError(f"the meter failed {_TRIES} times in a row: {reason}")

    def close(self) -> None:
        """Turns the chip off."""
        device, self._device = self._device, None
        if device:
            with suppress(Ppk2labError, OSError):
                device.close()

    @contextmanager
    def _closed_on_failure(self) -> Iterator[None]:
        try:
            yield
        except Ppk2labError as error:
            self.close()
            raise BoardError(f"the meter failed: {error}. {error.remediation}") from error

    def _record(
        self, run_windows: Callable[[], Sequence[float]]
    ) -> tuple[list[_Pulse], Sequence[float]]:
        assert self._device
        pulses: list[_Pulse] = []
        high, last_sample = False, math.inf
        with self._device.stream() as events, ThreadPoolExecutor(1) as pool:
            first = next(events)
            if isinstance(first, SampleBlock) and first.logic[0] & 1:
                raise _SpoiledError(f"its marker input is high before any window. {_WIRING}")
            started_s = time.monotonic()
            windows = pool.submit(run_windows)
            for event in events:
                if isinstance(event, GapEvent):
                    if high or event.missing is None:
                        windows.result()
                        raise _SpoiledError("it lost samples. Give it a USB port of its own")
                    continue
                high = self._add(event, pulses, high)
                if windows.done():
                    lengths_s = windows.result()
                    until_s = time.monotonic() - started_s + sum(lengths_s) + _LAG_S
                    last_sample = min(last_sample, until_s * SAMPLE_RATE_HZ)
                    complete = len(pulses) >= len(lengths_s) and not high
                    if complete or event.end_index > last_sample:
                        break
            return pulses, windows.result()

    def _add(self, block: SampleBlock, pulses: list[_Pulse], high: bool) -> bool:
        """`high` is the marker before the block. Gives the marker after it."""
        assert self._device and self._device.calibration
        marker = np.frombuffer(block.logic, np.uint8) & 1
        if marker.any():
            currents_ua = self._device.calibration.convert_block(block, self._supply_mv)
            edges = np.flatnonzero(np.diff(marker, prepend=0, append=0))
            for start, end in edges.reshape(-1, 2):
                if start or not high:
                    pulses.append(_Pulse())
                pulses[-1].samples += end - start
                pulses[-1].total_ua += sum(currents_ua[start:end])
        return bool(marker[-1])

    def _integrate(self, pulses: list[_Pulse], lengths_s: Sequence[float]) -> list[float]:
        if len(pulses) != len(lengths_s):
            raise _SpoiledError(
                f"it saw the marker rise {len(pulses)} times, not {len(lengths_s)}. {_WIRING}, "
                "and check that --meter names the meter of this board"
            )
        energies_mj = []
        for pulse, length_s in zip(pulses, lengths_s, strict=True):
            due = length_s * SAMPLE_RATE_HZ
            if abs(pulse.samples - due) > _LENGTH_TOLERANCE * due + _LENGTH_SLACK_SAMPLES:
                raise _SpoiledError(f"it lost samples: a window of {due:.0f} had {pulse.samples}")
            mean_ua = pulse.total_ua / pulse.samples
            if math.isnan(mean_ua):
                raise _SpoiledError("it has no calibration for this current")
            if mean_ua < _LEAST_RUNNING_UA:
                raise _SpoiledError(
                    f"it gave the running chip only {mean_ua:.0f} µA, so something else powers "
                    "it. Check the switches and VOUT"
                )
            energies_mj.append(self._supply_mv * mean_ua * length_s * 1e-6)
        return energies_mj
