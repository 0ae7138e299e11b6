"""The `device-agent` command, on the rig."""

import io
import json
import signal
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import pytest

from board.candidates import Candidate
from board.rig.usb import setup_of
from end_to_end.commands import started, wait_for, wait_until_gone
from services import pretend
from stapes_agent import calibrate, cli
from stapes_agent.hardware import health, usb
from stapes_agent.hardware.wear import WearLedger
from stapes_core.jobs import Probe, Trained
from stapes_core.settings import Settings
from stapes_firmware.tflite_file import write_tflite
from stapes_services.controller import Controller
from stapes_services.server import serving


@pytest.fixture
def agent(monkeypatch, capsys):
    """Gives the exit status, and all that was printed."""

    def run(*words, typed=""):
        monkeypatch.setattr(sys, "argv", ["device-agent", *map(str, words)])
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        handler = signal.getsignal(signal.SIGTERM)
        try:
            status = cli.main()
        except SystemExit as ended:
            status = ended.code
        finally:
            signal.signal(signal.SIGTERM, handler)
        printed = capsys.readouterr()
        if isinstance(status, str):
            return 1, status
        return int(status or 0), printed.err if status == 2 else printed.out

    return run


def findings(agent, *words):
    status, printed = agent("doctor", "--json", *words)
    found = {each["check"]: each for each in json.loads(printed)["findings"]}
    assert status == any(each["state"] == "failed" for each in found.values())
    return {check: f"{each['state']}: {each['detail']}" for check, each in found.items()}


def untrained(controller, job):
    candidate, clips = Candidate.of(job.genome, job.label_count), io.BytesIO()
    np.save(clips, candidate.clips[:1])
    return Trained(
        model=controller.blobs.add(write_tflite(candidate.graph)),
        val_accuracy=0.5,
        float_val_accuracy=0.5,
        probe=Probe(
            clips=controller.blobs.add(clips.getvalue()), logits=candidate.logits[:1].tolist()
        ),
    )


def test_one_agent_lends_two_boards_and_outlasts_the_loss_of_one(rig, tmp_path):
    lost, kept = rig.add_kit(metered=True), rig.add_kit(metered=True)
    names = [setup_of(kit).name for kit in (lost, kept)]
    words = [w for kit in (lost, kept) for w in ("--port", *kit.ports, "--meter", kit.meter.serial)]
    settings = Settings.load(tmp_path / "controller")
    controller = Controller(settings)
    with (
        serving(controller, settings) as url,
        started("device-agent", *words, "--url", url, "--home", tmp_path) as process,
        closing(httpx.Client(base_url=url, trust_env=False, timeout=60)) as http,
    ):

        def members():
            assert process.poll() is None, process.stderr.read()
            return {member["name"]: member for member in http.get("/devices").json()}

        def measured():
            controller.tick()
            return [each for each in pretend.candidates(controller, search_id) if each.cycles]

        wait_for(lambda: len(members()) == 2)
        assert {member["reason"] for member in members().values()} == {None}
        lost.spoil = lambda data: lost.unplug() or data
        search_id = pretend.start(controller, population=2, generations=1)
        trained = 0
        while lease := pretend.claim(controller):
            pretend.complete(controller, lease, untrained(controller, lease.job))
            trained += 1
        wait_for(lambda: len(measured()) == trained)
        assert {each.origin.energy for each in measured()} == {"measured"}
        lost.unplug()  # if no job has done it
        assert "unplugged" in wait_for(lambda: members()[names[0]]["reason"])
        # Whether a page is erased twice depends on which job the lost board took first.
        assert members()[names[1]]["wear"]["most_erases"] == kept.erases.max() > 0
        assert members()[names[1]]["benches"]["compiled"]["board"] == "nRF52840 with PPK2 at 3 V"

        lost.spoil = bytes
        lost.plug_in()
        wait_for(lambda: members()[names[0]]["state"] == "idle")
        children = process.children(recursive=True)
        process.terminate()
        assert process.wait() == 0
    controller.stop()
    wait_until_gone(children)
    wait_for(lambda: not kept.powered)


def test_health_follows_faults_and_wear_and_spares_a_sick_board(rig, monkeypatch):
    kit = rig.add_kit(locked=True)
    watch = health.HealthWatch(setup := setup_of(kit, erase_budget=2))
    clock = SimpleNamespace(monotonic=lambda: 100)
    monkeypatch.setattr(health, "time", clock)
    assert "locked" in watch.health().trouble
    kit.locked = False
    assert "locked" in watch.health().trouble
    clock.monotonic = lambda: 100 + health.FIRST_RETEST_AFTER_S
    assert watch.health().trouble is None
    resets = kit.tally["resets"]
    assert watch.health().wear.most_erases == 1
    assert kit.tally["resets"] == resets
    health.note_fault(setup)
    assert watch.health().trouble is None
    assert kit.tally["resets"] > resets
    for _ in range(2):
        WearLedger(kit.device_id, 9).count_erases(range(0, 256, 8))
    assert "worn out" in watch.health().trouble


def test_doctor_finds_each_fault_and_overwrites_nothing_unasked(rig, agent):
    assert "no nRF52840 DK is plugged in" in findings(agent)["boards"]
    kit = rig.add_kit(metered=True)
    options = "--port", *kit.ports, "--meter"
    rig.library_installed = False
    found = findings(agent)
    assert "add `--meter PPK1`" in found["meter"]
    assert found["probe"].startswith("failed: SEGGER's J-Link library is missing. Install")
    assert found["lock"] == "skipped: put the probe right first"
    assert kit.meter.highest_output_mv == 0
    rig.library_installed = True
    assert findings(agent, *options)["serial line"].startswith("skipped")
    assert not kit.erases.any()
    found = findings(agent, *options, "--overwrite")
    assert found.pop("meter's wiring") == "ok: the running chip draws 4.00 mA"
    assert all(text.startswith(("ok", "note")) for text in found.values())


def test_doctor_names_the_group_that_may_use_the_port(rig, agent, monkeypatch):
    kit = rig.add_kit()
    monkeypatch.setattr("os.access", lambda path, *_, **__: path not in kit.ports)
    assert "sudo usermod -aG" in findings(agent)["permissions"]


def test_recover_erases_only_a_locked_chip_and_only_when_confirmed(rig, agent):
    kit = rig.add_kit(metered=True, locked=True)
    kit.probe.refuses_blocks = True  # the second try must not cut the power, or it locks again
    options = "--port", *kit.ports, "--meter"
    assert agent("recover", *options, typed="yes\n") == (
        1,
        "Error: Not confirmed, so nothing was erased.",
    )
    assert not kit.erases.any()
    assert agent("recover", *options, typed=f"{setup_of(kit).name}\n")[0] == 0
    wait_for(lambda: not kit.powered)
    assert "not locked" in agent("recover", *options, "--yes")[1]
    assert kit.erases.min() == 1
    assert WearLedger(kit.device_id, 1).erases.tolist() == kit.erases.tolist()
    assert "only at the second try" in findings(agent, *options)["serial line"]


def test_calibrate_prints_the_models_error(rig, agent, monkeypatch):
    monkeypatch.setattr(calibrate, "MODELS", {"dense": calibrate.MODELS["dense"]})
    kit = rig.add_kit(metered=True)
    status, printed = agent("calibrate", "--port", *kit.ports, "--meter")
    _, _, _, spread, cycles_error, _, _, energy_error = printed.splitlines()[2].split()
    assert (status, spread, cycles_error) == (0, "0.00%", "+0.0%")
    assert float(energy_error[:-1]) == pytest.approx(100 * (3.3 / 4 - 1), abs=1)
    assert "held the board for" in printed


def test_boards_and_meters_must_be_named_beyond_doubt(rig, agent, tmp_path):
    first, second = (rig.add_kit(metered=True).ports[0] for _ in range(2))
    (link := tmp_path / "by-id").symlink_to(first)
    for words, message in [
        (("--meter", "PPK1", "--port", first), "must follow the --port"),
        (("--port", first, "--meter"), "Plugged in: PPK1, PPK2"),
        (("--port", first, "--meter", "PPK1", "--port", second, "--meter", "PPK1"), "twice"),
        (("--port", first, "--port", link), "twice"),
        (("--port", rig.meters[0].port), f"These are: {first}, {second}"),
        (("--port", first, "--meter", "PPK1", "--supply-v", "5"), "1.7 to 3.6 V"),
        (("--port", first, "--meter", "PPK1", "--supply-v", "nan"), "1.7 to 3.6 V"),
        (("--port", first, "--supply-v", "2"), "needs a --meter"),
        (("--port", first, "--erase-budget", "10001"), "the chip's rating"),
        (("--port", first, "--yes"), "--yes goes with the command recover"),
    ]:
        status, printed = agent("doctor", *words)
        assert status and message in printed, words
    assert "give --port" in agent()[1]
    with usb.reserved(setup_of(rig.kits[0])):
        assert "Another device-agent" in agent("calibrate", "--port", link)[1]
    assert not list(Path(tempfile.gettempdir()).glob(f"stapes-*{rig.kits[0].serial}.lock"))
    assert not any(meter.highest_output_mv for meter in rig.meters)
