import hashlib
import re
import sys

import httpx
import pytest

import stapes
from api.served import TOKENS, serve
from end_to_end.commands import document, run, wait_for
from services import pretend
from stapes import farm
from stapes_core.client import Client
from stapes_core.errors import AccessError, ConflictError, StapesError
from stapes_core.settings import Settings
from stapes_services.api import blobs, credentials

PUBLIC = {"GET /healthz", "POST /session", "DELETE /session"}


def every_call(api):
    for path, operations in api.http.get("/openapi.json").json()["paths"].items():
        for method in operations:
            yield method.upper(), re.sub("{.*?}", "1", path)


def test_every_route_is_closed_to_all_but_its_roles(guarded):
    for method, path in every_call(guarded):
        call = f"{method} {path}"
        if call in PUBLIC:
            continue
        assert guarded.http.request(method, path).status_code == 401, call
        assert guarded.call("a-wrong-guess", method, path).status_code == 401, call
        assert guarded.call("user", method, path).status_code not in (401, 403), call
        agents = call.startswith(("POST /jobs/", "GET /blobs/", "GET /session"))
        for role, allowed in (("agent", agents), ("worker", agents or "/blobs/" in call)):
            assert (guarded.call(role, method, path).status_code != 403) == allowed, (role, call)


def test_a_caller_is_refused_before_its_body_is_read(guarded):
    form = {"Content-Length": 10**6, "Content-Type": "multipart/form-data; boundary=b"}
    assert guarded.answer_before_body("POST", "/datasets", form) == 401
    worker = {"Authorization": f"Bearer {TOKENS['worker']}"}
    assert guarded.answer_before_body("POST", "/datasets", form | worker) == 403


def test_a_role_claims_only_its_own_jobs(guarded):
    pretend.start(guarded.controller)
    for role, claimed, status in (
        ("agent", "worker", 403),
        ("worker", "device", 403),
        ("agent", "device", 200),
        ("worker", "worker", 200),
    ):
        claim = {"name": role, "role": claimed}
        assert guarded.call(role, "POST", "/jobs/claim", json=claim).status_code == status
        local = guarded.call(role, "POST", "/jobs/claim", json=claim | {"local": True})
        assert local.status_code == 403
    with pytest.raises(AccessError, match="with the role worker"):
        Client(guarded.url, TOKENS["agent"]).check("worker")


def test_workers_and_agents_read_only_what_their_running_jobs_name(guarded):
    controller = guarded.controller
    with controller.read(pretend.start(controller)) as search:
        dataset = search.dataset

    def readers(digest):
        return {role for role in TOKENS if guarded.call(role, "GET", f"/blobs/{digest}").is_success}

    assert readers(dataset.train.audio) == {"user"}
    training = pretend.claim(controller)
    assert readers(dataset.train.audio) == {"user", "worker"}
    assert readers(dataset.test.audio) == {"user"}
    pretend.complete(controller, training)
    controller.tick()
    assert readers(pretend.claim(controller, "device").job.model) == {"user", "agent"}
    assert readers(dataset.train.audio) == {"user"}


def test_a_worker_stores_only_so_much_and_only_during_a_job(guarded, monkeypatch):
    def put(content):
        path = f"/blobs/{hashlib.sha256(content).hexdigest()}"
        return guarded.call("worker", "PUT", path, content=content).status_code

    monkeypatch.setattr(blobs, "MOST_RESULT_BYTES", 1000)
    pretend.start(guarded.controller)
    assert put(b"a" * 400) == 409
    pretend.claim(guarded.controller)
    assert [put(letter * 400) for letter in (b"a", b"b", b"c")] == [204, 204, 413]
    monkeypatch.setattr(blobs, "MOST_JOBS_REMEMBERED", 0)
    assert put(b"c" * 400) == 413
    pretend.claim(guarded.controller)
    assert put(b"c" * 400) == 204


def test_tokens_from_the_command_line_and_over_rest(tmp_path):
    home = tmp_path / "home"
    token = run("token", "create", "ann", "--role", "user", "--home", home).stdout.strip()
    with serve(home) as api:
        assert api.http.get("/searches").status_code == 401
        assert api.call(token, "GET", "/session").json() == {"name": "ann", "role": "user"}
        shelf = api.call(token, "POST", "/tokens", json={"name": "shelf", "role": "agent"}).json()
        listed = document("token", "list", "--home", home)
        assert listed == api.call(token, "GET", "/tokens").json()
        assert [row["name"] for row in listed] == ["ann", "shelf"]
        with pytest.raises(ConflictError, match="already a token"):
            stapes.create_token("ann", "agent", home=home)
        Client(api.url, f"{shelf['token']}\r\n").check("agent")
        assert api.call(token, "DELETE", "/tokens/shelf").status_code == 204
        assert api.call(shelf["token"], "GET", "/session").status_code == 401
        stapes.revoke_token("ann", home=home)
        wait_for(lambda: api.call(token, "GET", "/searches").status_code == 401)
        assert api.http.get("/searches").status_code == 401  # the last one's end opens no door
        stored = b"".join(path.read_bytes() for path in home.glob("stapes.db*"))
    assert hashlib.sha256(token.encode()).hexdigest().encode() in stored
    assert token.encode() not in stored


def test_the_controller_s_own_pool_outlasts_the_first_token(tmp_path):
    settings = Settings.load(tmp_path)
    with farm.host(settings) as hosted:
        stapes.create_token("ann", "user", url=hosted.settings.url)
        assert Client(hosted.settings.url, hosted.settings.token).searches() == []
        with pytest.raises(AccessError, match="STAPES_TOKEN"):
            stapes.list_searches(url=hosted.settings.url)
    assert settings.token is None


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"host": "0.0.0.0"}, "stapes token create NAME --role user"),
        ({"host": "0.0.0.0", "worker_token": "w" * 16}, "a user needs a token"),
        ({"token": "hunter2"}, "STAPES_TOKEN is too short"),
        ({"agent_token": "hunter2 is my password"}, "STAPES_AGENT_TOKEN may hold only"),
        (dict.fromkeys(("token", "worker_token"), "hunter2" * 3), "STAPES_WORKER_TOKEN are equal"),
    ],
)
def test_an_unsafe_start_is_refused(open_api, options, told):
    with pytest.raises(StapesError, match=told) as raised:
        open_api(**options)
    assert "hunter2" not in str(raised.value)


def test_a_worker_s_token_in_the_environment_does_not_become_a_user_s(open_api, tmp_path):
    issued = stapes.create_token("gpu", "worker", home=tmp_path / "home")
    with pytest.raises(StapesError, match="holds the worker token 'gpu'"):
        open_api(token=issued.token)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has 127.0.0.2")
def test_a_stored_user_s_token_allows_another_address(open_api, tmp_path):
    token = stapes.create_token("ann", "user", home=tmp_path / "home").token
    api = open_api(host="127.0.0.2")
    assert api.call(token, "GET", "/searches").json() == []
    assert api.http.get("/searches", headers={"Host": "localhost"}).status_code == 401


def test_a_private_controller_prints_an_address_with_its_own_token(clips, tmp_path, monkeypatch):
    stored = stapes.create_token("ann", "user", home=tmp_path).token
    monkeypatch.setenv("STAPES_TOKEN", stored)

    def visit(address):
        assert stored not in address
        url = httpx.URL(address)
        with httpx.Client(trust_env=False, follow_redirects=True, timeout=120) as browser:
            assert browser.get(url.join(url.fragment)).status_code == 401
            assert "<html" in browser.get(url).text
            assert browser.get(url.join(url.fragment)).json()["config"]["boards"] == "emulated"
        raise StapesError("seen")

    with pytest.raises(StapesError, match="seen"):
        stapes.search(clips, home=tmp_path, boards="emulated", on_dashboard=visit)


FOREIGN = [
    {"Origin": "http://elsewhere.test"},
    {"Origin": "http://127.0.0.1:1"},
    {"Origin": "null"},
    {"Sec-Fetch-Site": "same-site"},
    {"Sec-Fetch-Site": "cross-site"},
]


def test_without_a_token_no_other_origin_or_name_gets_in(api):
    rebound = {"Host": "elsewhere.test", "Origin": "http://elsewhere.test"}
    relayed = {"X-Forwarded-For": "192.0.2.1"}
    for headers in (*FOREIGN, relayed, rebound, rebound | {"Authorization": "Bearer guess"}):
        for method, path in set(every_call(api)) - {tuple(call.split()) for call in PUBLIC}:
            assert api.http.request(method, path, headers=headers).status_code == 403, headers
    assert api.http.get("/searches", headers={"Origin": api.url}).status_code == 200


def test_a_cookie_stands_in_for_a_user_s_token_from_our_own_pages(guarded):
    http = guarded.http
    assert http.post("/session", json={"token": "guess"}).status_code == 401
    assert http.post("/session", json={"token": TOKENS["worker"]}).status_code == 403
    assert http.get("/", params={"token": TOKENS["agent"]}).headers["Location"] == "/"
    assert not http.cookies
    cookie = http.get("/", params={"token": TOKENS["user"]}).headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie and "secret" not in cookie
    assert http.get("/searches").status_code == 200
    assert http.post("/tokens", json={"name": "more", "role": "user"}).status_code == 403
    for headers in FOREIGN:
        for method, path in (("GET", "/searches"), ("POST", "/searches"), ("DELETE", "/session")):
            assert http.request(method, path, headers=headers).status_code == 403
    assert http.delete("/session").status_code == 204
    assert http.get("/searches", headers={"Cookie": cookie.split(";")[0]}).status_code == 401


def test_a_session_ends_with_its_token_or_its_time(guarded, monkeypatch):
    ann = guarded.call("user", "POST", "/tokens", json={"name": "ann", "role": "user"}).json()
    guarded.http.post("/session", json={"token": ann["token"]})
    assert guarded.http.get("/session").json()["name"] == "ann"
    guarded.call("user", "DELETE", "/tokens/ann")
    assert guarded.http.get("/session").status_code == 401
    monkeypatch.setattr(credentials, "SESSION_S", -1)
    assert guarded.http.post("/session", json={"token": TOKENS["user"]}).cookies
    assert guarded.http.get("/session").status_code == 401


def test_every_answer_has_the_security_headers(guarded):
    for path in ("/", "/docs", "/healthz", "/searches"):
        headers = guarded.http.get(path).headers
        assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
        assert headers["X-Content-Type-Options"] == "nosniff"
