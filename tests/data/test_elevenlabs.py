"""Against a server on this machine that answers as ElevenLabs' API is documented to."""

import json
import logging
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from data.recordings import word, write_encoded
from stapes import data
from stapes_core.errors import StapesError
from stapes_datasets.records import ClipRecord
from stapes_datasets.synthesis import elevenlabs

KEY = "made-up-key-123"
VOICES = [("Zoe - Calm", "female"), ("Adam", "male"), ("Bill", "male"), ("../Eve", "female")]


def refusal(code, status, **headers):
    return code, {"detail": {"status": status, "message": f"Sorry, {KEY}"}}, headers


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        page = int(parse_qs(urlsplit(self.path).query).get("next_page_token", [0])[0])
        voices = [
            {"voice_id": f"id{name[-3:]}", "name": name, "labels": {"gender": sex}}
            for name, sex in self.server.voices[page : page + 2]
        ]
        more = page + 2 < len(self.server.voices)
        self.answer(200, {"voices": voices, "has_more": more, "next_page_token": str(page + 2)}, {})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        server = self.server
        with server.lock:
            server.requests += 1
            scripted = server.script.pop(0) if server.script else None
            if not scripted:
                server.spoken.append((self.path, body))
        if scripted != "hang up":
            self.answer(*scripted or (200, server.mp3, {}))

    def answer(self, code, body, headers):
        if self.headers["xi-api-key"] != KEY:
            code, body = 401, {"detail": {"status": "invalid_api_key", "message": "Invalid"}}
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(code)
        for name, value in {"content-length": len(content), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(tmp_path_factory, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        path = tmp_path_factory.mktemp("answer") / "a.mp3"
        server.mp3 = write_encoded(path, word("a", 0.3, 44_100), 44_100, "libmp3lame").read_bytes()
        server.voices, server.script, server.spoken = list(VOICES), [], []
        server.requests, server.lock = 0, threading.Lock()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("ELEVENLABS_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("ELEVENLABS_API_KEY", KEY)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(elevenlabs, "FIRST_WAIT_S", 0)
        yield server
        server.shutdown()


def synth(folder, **options):
    return data.synth(folder, engine="elevenlabs", numbers="21,80", languages=["fr"], **options)


def test_voices_of_both_sexes_say_the_number_words(server, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    made = synth(tmp_path, voices=3)
    assert list(made.speakers) == ["../Eve", "Adam", "Zoe"]
    assert Counter(body["text"] for _, body in server.spoken) == {
        "vingt et un": 3,
        "quatre-vingts": 3,
    }
    assert "/v1/text-to-speech/iddam?output_format=mp3_44100_128" in dict(server.spoken)
    assert {body["model_id"] for _, body in server.spoken} == {"eleven_multilingual_v2"}
    assert data.inspect(tmp_path).speakers == made.speakers
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert KEY not in caplog.text + made.model_dump_json() + stored.decode("latin-1")


def test_passing_faults_are_retried_with_longer_waits(server, monkeypatch):
    waits_s = []

    class Stop(threading.Event):
        def wait(self, timeout=None):
            waits_s.append(timeout)
            return False

    monkeypatch.setattr(elevenlabs, "FIRST_WAIT_S", 1)
    server.script = [
        refusal(429, "too_many_concurrent_requests"),
        (503, b"<html>", {}),
        "hang up",
        refusal(429, "system_busy", retry_after=17),
    ]
    engine = elevenlabs.ElevenLabs(["adam"], 1, [], None, None, Stop())
    settings = {"voice_id": "iddam", "model_id": "m", "seed": 1}
    clip = ClipRecord(made_by="elevenlabs", path="a.wav", label="a", text="a", settings=settings)
    ((_, rate_hz),) = engine.speak([clip])
    engine.client.close()
    assert rate_hz == 44_100
    assert all(2**n <= wait_s <= 1.25 * 2**n for n, wait_s in enumerate(waits_s[:3]))
    assert waits_s[3:] == [17]


def test_a_spent_quota_stops_it_and_nothing_is_paid_for_twice(server, tmp_path):
    server.script = [None] * 3 + [refusal(401, "quota_exceeded")] * 5
    with pytest.raises(StapesError, match=r"quota_exceeded.* 3 of 4 clips") as error:
        synth(tmp_path, voices=2)
    assert KEY not in str(error.value)
    assert server.requests == 4
    server.script, server.voices = [], [("Aaron", "male"), *VOICES]
    assert synth(tmp_path, voices=2).made == 1
    assert len({(path, body["text"]) for path, body in server.spoken}) == len(server.spoken) == 4


@pytest.mark.parametrize(
    ("answer", "requests", "message"),
    [
        (refusal(429, "system_busy"), elevenlabs.ATTEMPTS, "429: system_busy"),
        ((422, {"detail": [{"msg": "bad model"}]}, {}), 1, "bad model"),
        ((307, b"", {"location": "/elsewhere"}), 1, "answered 307"),
        ((200, b"not audio", {}), 1, "answer for french_numbers/Adam/21.wav"),
    ],
)
def test_lasting_faults(server, tmp_path, answer, requests, message):
    server.script = [answer] * 20
    with pytest.raises(StapesError, match=message):
        synth(tmp_path, voice_names=["Adam"], concurrency=1)
    assert server.requests == requests
    assert not list(tmp_path.rglob("*.wav"))


@pytest.mark.parametrize(
    ("key", "message"),
    [("", "ELEVENLABS_API_KEY"), ("two\nlines", "ELEVENLABS_API_KEY"), ("x1", "invalid_api_key")],
)
def test_bad_keys(server, tmp_path, monkeypatch, key, message):
    monkeypatch.setenv("ELEVENLABS_API_KEY", key)
    with pytest.raises(StapesError, match=message):
        synth(tmp_path)
    assert not server.requests


def test_a_dry_run_counts_characters_and_says_nothing(server, tmp_path):
    plan = synth(tmp_path, dry_run=True)
    assert (plan.missing, plan.characters, server.requests) == (8, 4 * 24, 0)
    assert plan.notes == ["There are only 4 voices, not 32."]


def test_the_key_goes_only_over_https_or_plain_http_to_this_machine(server, tmp_path, monkeypatch):
    monkeypatch.setenv("ELEVENLABS_BASE_URL", f"ftp://127.0.0.1:{server.server_port}")
    with pytest.raises(StapesError, match="must start with https"):
        synth(tmp_path)
