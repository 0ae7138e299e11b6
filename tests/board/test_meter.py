"""The PPK2's driver, on ppk2lab's simulator."""

from contextlib import closing

import numpy as np
import pytest
from pydantic import ValidationError

from stapes_agent.faults import BoardError
from stapes_agent.hardware import ppk2
from stapes_agent.hardware.setup import BoardSetup

SAMPLE_S = 1e-5


@pytest.fixture
def bench(rig):
    simulated = rig.add_meter()
    with closing(ppk2.Ppk2Meter(simulated.serial, supply_v=3.3)) as meter:
        yield meter, simulated


def energies_mj(bench, *traces_ua):
    meter, simulated = bench
    return meter.energies_mj(
        lambda: [simulated.play(trace) or len(trace) * SAMPLE_S for trace in traces_ua]
    )


def test_a_trace_of_known_area_is_within_one_percent(bench):
    time_s = np.arange(8000) * SAMPLE_S
    ramp = 1000 + 11_000 * time_s / 0.08  # through two of the meter's ranges
    ripple = 4000 + 3000 * np.sin(2 * np.pi * 1000 * time_s[:3000])
    bursts = np.tile([60_000] * 2 + [400] * 18, 50)
    areas_uc = [6500 * 0.08, 4000 * 0.03, 6360 * 0.01]
    found = energies_mj(bench, ramp, ripple, bursts)
    assert found == pytest.approx([3.3 * area / 1000 for area in areas_uc], rel=0.01)


def test_windows_with_lost_samples_are_taken_again(bench):
    bench[1].losses.extend([1, 64, 512])  # the samples' counter shows only the first
    assert energies_mj(bench, [4000] * 2000) == [pytest.approx(3.3 * 4 * 0.02, rel=0.001)]
    assert bench[1].recordings == 4


@pytest.mark.parametrize(
    ("fault", "current_ua", "message"),
    [
        (lambda meter: meter.losses.extend([3] * 9), 4000, "lost samples"),
        (lambda meter: setattr(meter, "marker_wired", False), 4000, "0 times, not 1. Wire"),
        (lambda meter: setattr(meter, "sample", lambda _: (4000, 1)), 4000, "high before any"),
        (lambda meter: None, 2, "only 2 µA, so something else powers it"),
    ],
)
def test_a_bad_reading_never_becomes_a_figure(bench, monkeypatch, fault, current_ua, message):
    monkeypatch.setattr(ppk2, "_TRIES", 1)
    monkeypatch.setattr(ppk2, "_LAG_S", 0.1)  # counted in samples, so load does not matter
    fault(bench[1])
    with pytest.raises(BoardError, match=message):
        energies_mj(bench, [current_ua] * 500)


def test_unplugging_in_a_window_is_a_fault_that_passes(bench):
    meter, simulated = bench
    with pytest.raises(BoardError, match="the meter failed"):
        meter.energies_mj(lambda: simulated.unplug() or [0.01])
    simulated.plug_in()
    assert energies_mj(bench, [1000] * 1000) == [pytest.approx(0.033, rel=0.01)]


def test_the_output_is_never_above_what_the_chip_takes(rig):
    simulated = rig.add_meter()  # its last user left it at 5 V
    with pytest.raises(ValidationError):
        BoardSetup(probe_serial="1", supply_v=3.7)
    with pytest.raises(BoardError, match="ceiling of 3600 mV"):
        ppk2.Ppk2Meter(simulated.serial, supply_v=3.7).power_on()
    assert simulated.highest_output_mv == 0


@pytest.mark.parametrize("reply", ["VDD: 5000\nmode: 2\nEND\n", "mode: 2\nEND\n"])
def test_the_output_stays_off_unless_the_meter_itself_names_the_voltage(bench, reply):
    meter, simulated = bench
    simulated.simulator.metadata_text = lambda: reply
    with pytest.raises(BoardError, match="did not confirm 3300 mV"):
        meter.power_on()
    assert simulated.highest_output_mv == 0
