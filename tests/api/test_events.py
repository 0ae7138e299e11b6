import json
import threading
from contextlib import ExitStack

import httpx

from api.served import serve
from services import pretend
from stapes_services.api import events

STREAM = {"Accept": "text/event-stream"}


def parse(lines):
    blocks = filter(None, "\n".join(lines).strip().split("\n\n"))
    return [dict(line.split(": ", 1) for line in block.splitlines()) for block in blocks]


def test_a_stream_follows_a_search_to_its_end_and_can_be_taken_up(api, monkeypatch):
    monkeypatch.setattr(events, "KEEP_ALIVE_S", 0)
    monkeypatch.setattr(events, "EVENTS_AT_ONCE", 2)
    path = f"/searches/{pretend.start(api.controller)}/events"
    with api.http.stream("GET", path, headers=STREAM) as response:
        lines, early = response.iter_lines(), []
        while ": alive" not in early:
            early.append(next(lines))
        pretend.work(api.controller)
        *sent, last = parse([*early, *lines])
    stored = api.http.get(path).json()
    assert [json.loads(block["data"]) for block in sent if "id" in block] == stored
    assert last == {"event": "end", "data": '{"state": "done"}'}

    def after(event):
        return api.http.get(path, headers=STREAM | {"Last-Event-ID": str(event["id"])})

    again = parse(after(stored[1]).iter_lines())
    assert [int(block["id"]) for block in again if "id" in block] == [e["id"] for e in stored[2:]]
    assert after(stored[-1]).status_code == 204


def test_streams_hold_no_thread_and_end_with_the_controller(tmp_path):
    with ExitStack() as exits, httpx.Client(trust_env=False, timeout=120) as http:
        with serve(tmp_path) as api:
            url = f"{api.url}/searches/{pretend.start(api.controller)}/events"
            before = threading.active_count()
            streams = [
                exits.enter_context(http.stream("GET", url, headers=STREAM)) for _ in range(60)
            ]
            assert api.http.get("/searches").status_code == 200  # routes share 40 threads
            assert threading.active_count() <= before + 40
        for stream in streams:
            assert b"event: end" not in stream.read()  # a cut connection would raise
        exits.close()
