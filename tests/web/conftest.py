from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import needs
from bundle.models import export, pitch_graph, random_graph
from dashboard.conftest import PATIENCE_MS, QUIET_BROWSER, errors, page  # noqa: F401
from data.recordings import write_wav
from enrollment.encoders import build, calibration
from web.sounds import LABELS, RATE_HZ, WIDE_SPEC, room


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """`asked` has the path of each request."""
    root, asked = tmp_path_factory.mktemp("site"), []
    export(root / "clips", random_graph(WIDE_SPEC), LABELS, WIDE_SPEC, web=True)
    export(root / "listener", pitch_graph(), (LABELS[0], "_unknown_", "high"), web=True)
    encoder = build(
        calibration=calibration(lambda _, ways: 15000 if ways == 2 else 0), most_classes=2
    )
    export(root / "encoder", pitch_graph(), (), build=encoder, web=True)

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=root)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield SimpleNamespace(root=root, url=f"http://127.0.0.1:{server.server_port}", asked=asked)
        server.shutdown()


@pytest.fixture(scope="module")
def microphone(tmp_path_factory):
    """Sets what it hears, in a loop, from the next time that it is opened."""
    path = tmp_path_factory.mktemp("microphone") / "sound.wav"

    def play(samples):
        write_wav(path, np.asarray(samples), RATE_HZ)

    play(room(1))
    play.path = path
    return play


@pytest.fixture(scope="module")
def browser(microphone):
    expect.set_options(timeout=PATIENCE_MS)
    wav_as_microphone = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={microphone.path}",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=needs.program("chromium"), args=[*QUIET_BROWSER, *wav_as_microphone]
        )
