import io
import shutil
import threading
import zipfile

import httpx

from end_to_end.commands import SEARCH, document, run, started, wait_for, wait_until_gone


def test_a_search_over_rest_with_a_separate_agent(finished, recordings, tmp_path):
    archive = shutil.make_archive(tmp_path / "numbers", "zip", recordings)
    with started("stapes", "serve", "--port", 0, "--boards", 0, "--home", tmp_path / "a") as server:
        url = server.stderr.readline().split()[2]
        assert url.startswith("http://127.0.0.1:")
        threading.Thread(target=server.stderr.read, daemon=True).start()  # or its log would block
        http = httpx.Client(base_url=url, trust_env=False, timeout=60)
        assert http.get("/healthz").json() == {"status": "ok"}
        with open(archive, "rb") as file:  # noqa: PTH123
            dataset = http.post("/datasets", files={"file": file}).json()
        assert (dataset["name"], dataset["inspection"]["clips"]) == ("numbers", 216)
        search_id = http.post("/searches", json={"dataset": dataset["id"], **SEARCH}).json()["id"]
        path = f"/searches/{search_id}"
        wait_for(lambda: "board" in (http.get(path).json()["progress"]["waiting_for"] or ""))
        assert http.get(f"{path}/export").status_code == 409

        with started(
            "device-agent", "--emulate", 2, "--url", url, "--home", tmp_path / "b"
        ) as agent:
            result = document("resume", search_id, "--url", url)
            assert len(http.get("/devices").json()) == 2
            children = agent.children(recursive=True)
            agent.terminate()
            assert agent.wait() == 0
        assert result == http.get(path).json()
        assert (result["front"], result["picks"]) == (finished["front"], finished["picks"])
        assert http.get(f"{path}/front").json() == result["front"]
        everyone = http.get(f"{path}/candidates").json()
        counts = result["counts"]
        assert len(everyone) == counts["proposed"] - counts["screened"] + counts["finalists"]
        assert http.get(f"{path}/candidates?offset=3&limit=2").json() == everyone[3:5]
        kinds = [event["kind"] for event in http.get(f"{path}/events").json()]
        assert (kinds[0], kinds.count("generation"), kinds[-1]) == ("created", 3, "done")
        names = zipfile.ZipFile(io.BytesIO(http.get(f"{path}/export").content)).namelist()
        assert {"model.tflite", "firmware.hex", "model.json"} <= set(names)
        assert http.get("/workers").json()
        assert 'stapes_searches{state="done"} 1.0' in http.get("/metrics").text

        with started("stapes", "search", recordings, "--url", url) as remote:
            second = wait_for(lambda: http.get("/searches").json()[1:])[0]["id"]
            assert http.post(f"/searches/{second}/cancel").json()["state"] == "cancelled"
            assert remote.wait() == 1

        assert "in use" in run("serve", "--port", url.rpartition(":")[2], "--home", tmp_path).stderr
        children += server.children(recursive=True)
        server.terminate()
        assert server.wait() == 0
    wait_until_gone(children)
