"""The exported listener, under AddressSanitizer and UndefinedBehaviorSanitizer."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from bundle.models import build_and_run
from listening.tones import events_of, stream
from stapes_datasets.audio import at_rate
from stapes_firmware.bundle import Bundle
from stapes_firmware.listening.host import event_of

FLAGS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-pthread"]
STRICT = ["-std=gnu99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
TONES = [(1, 0), (3, 1), (5, 3), (7, 0)]
KEYWORD, OVERRUN = 0, 1


@pytest.fixture(scope="module", params=["classifier", "enrolled"])
def built(request, bundles, tmp_path_factory):
    """The bundle, and a function that runs its C on a stream."""
    folder = tmp_path_factory.mktemp("stress")
    (folder / "probe.c").write_text("int main(void) { return 0; }\n")
    if not shutil.which("cc"):
        pytest.skip("this machine has no C compiler of its own")
    try:
        assert build_and_run(folder, ["cc", *FLAGS]).returncode == 0
    except AssertionError:
        pytest.skip("this machine's compiler has no working sanitizers")
    library = bundles / request.param / "c"
    files = [Path(__file__).with_name("stress.c"), *library.glob("stapes_*.c")]
    subprocess.run(["cc", *FLAGS, *STRICT, "-I", library, *files, "-o", folder / "t"], check=True)
    bundle = Bundle.load(bundles / request.param)

    def run(pcm, mode, rate_hz=16000, status=0):
        done = subprocess.run(
            [folder / "t", str(rate_hz), mode],
            input=pcm.tobytes(),
            capture_output=True,
            env=os.environ | {"ASAN_OPTIONS": "detect_leaks=0"},
        )
        assert (done.returncode, done.stderr) == (status, b"")
        return [tuple(map(int, line.split())) for line in done.stdout.splitlines()]

    return bundle, run


def tones_for(bundle):
    return stream(8, TONES, bundle.manifest.front_end.sample_rate_hz)


@pytest.mark.parametrize("mode", ["waits", "threads"])
def test_it_gives_the_hosts_events_in_pushes_of_any_size(built, mode):
    bundle, run = built
    extremes = np.random.default_rng(0).choice(np.array([-32768, 32767], np.int16), 9000)
    pcm = np.concatenate([tones_for(bundle), extremes, np.full(9000, -32768, np.int16)])
    events = [event_of(at, bundle.labels[n], score) for _, at, n, score in run(pcm, mode)]
    assert len(events) >= 3
    assert events == events_of(bundle.listener(), pcm)


def test_every_lost_sample_is_reported_and_later_events_keep_their_time(built):
    bundle, run = built
    printed = run(tones_for(bundle), "bursts")
    overruns_s = [at / 16000 for kind, at, *_ in printed if kind == OVERRUN]
    keywords = [(at / 16000, label) for kind, at, label, _ in printed if kind == KEYWORD]
    assert overruns_s == pytest.approx([0.1, 2.1, 4.1, 6.1], abs=0.1)
    assert [label for _, label in keywords] == [0, 1, 0]
    assert [time_s for time_s, _ in keywords] == pytest.approx([1, 3, 7], abs=0.15)


def test_only_an_8_khz_model_takes_8_khz(built):
    bundle, run = built
    pcm = at_rate(tones_for(bundle), 8000)
    run(pcm[:10], "waits", 44100, status=2)
    if bundle.manifest.front_end.sample_rate_hz == 16000:
        run(pcm[:10], "waits", 8000, status=2)
    else:
        times_s = [at / 8000 for _, at, *_ in run(pcm, "waits", 8000)]
        assert times_s == pytest.approx([1, 3, 7], abs=0.15)
