import hashlib

import httpx
import pytest

from stapes_core.blobs import BlobStore
from stapes_core.client import Client
from stapes_core.errors import StapesError
from stapes_core.settings import Settings
from stapes_services.server import running_controller


@pytest.fixture
def http(tmp_path):
    with (
        running_controller(Settings.load(tmp_path)) as url,
        httpx.Client(base_url=url, trust_env=False) as client,
    ):
        yield client


@pytest.mark.parametrize(
    ("method", "path", "options", "status", "told"),
    [
        ("GET", "/searches/nope", {}, 404, "no search 'nope'"),
        ("GET", f"/searches/{'n' * 999}", {}, 404, "no search"),
        ("GET", "/searches/a%00b/front", {}, 404, "no search"),
        ("POST", "/searches/nope/cancel", {}, 404, "no search"),
        ("POST", "/searches", {"json": {"dataset": "0" * 64}}, 404, "no dataset"),
        ("POST", "/searches", {"json": {"dataset": "/etc"}}, 422, "dataset"),
        ("POST", "/searches", {"json": {"dataset": "0" * 64, "population": 0}}, 422, "population"),
        ("POST", "/searches", {"json": {"dataset": "0" * 64, "populaton": 9}}, 422, "populaton"),
        ("POST", "/searches", {"content": b" " * 17_000_000}, 413, ""),
        ("POST", "/datasets", {"files": {"file": ("a.zip", b"not a zip")}}, 422, "zip"),
        ("POST", "/jobs/7/renew", {"json": {"token": "x"}}, 404, "no job"),
        ("PUT", f"/blobs/{'0' * 64}", {"content": b"other"}, 422, "SHA-256"),
        ("GET", "/blobs/stapes.db", {}, 422, "digest"),
        ("GET", "/searches", {"headers": {"Origin": "http://example.org"}}, 403, "another origin"),
        ("GET", "/searches", {"headers": {"Host": "example.org"}}, 403, "this machine"),
    ],
)
def test_bad_requests_are_told_why(http, method, path, options, status, told):
    response = http.request(method, path, **options)
    assert response.status_code == status
    assert told in response.text


def test_an_upload_can_not_name_the_controllers_own_files(http, tmp_path):
    manifest = f"path,label\n{tmp_path}/stapes.db,yes\n".encode()
    response = http.post("/datasets", files={"file": ("clips.csv", manifest)})
    assert response.status_code == 422
    assert str(tmp_path) not in response.text


def test_files_move_by_content_hash(http, tmp_path):
    here, there, content = BlobStore(tmp_path / "a"), BlobStore(tmp_path / "b"), b"x" * 3_000_000
    digest, client = here.add(content), Client(str(http.base_url))
    assert digest == hashlib.sha256(content).hexdigest()
    client.upload([digest], here)
    client.download([digest], there)
    client.close()
    assert there.path(digest).read_bytes() == content


def test_the_design_s_names_are_all_in_the_schema(http):
    below = {
        f"/searches/{{search_id}}{end}"
        for end in ("", "/candidates", "/front", "/events", "/export", "/cancel")
    }
    top = {"/datasets", "/searches", "/workers", "/devices", "/healthz", "/metrics"}
    assert below | top <= set(http.get("/openapi.json").json()["paths"])


def test_a_token_is_demanded_once_set(tmp_path):
    settings = Settings.load(tmp_path).model_copy(update={"token": "a-long-enough-secret"})
    with running_controller(settings) as url:
        assert Client(url, "a-long-enough-secret").searches() == []
        for wrong in (None, "guess"):
            with pytest.raises(StapesError, match="STAPES_TOKEN"):
                Client(url, wrong).searches()


def test_there_is_no_listening_beyond_loopback_without_a_token(tmp_path):
    settings = Settings.load(tmp_path)
    with pytest.raises(StapesError, match="STAPES_TOKEN"), running_controller(settings, "0.0.0.0"):
        pass
