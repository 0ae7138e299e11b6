"""From a zip to a bundle in the browser, with a real worker and the emulated board."""

import json
import zipfile

from playwright.sync_api import expect

from dashboard.pages import downloaded, play, refused, region, visit
from data.recordings import names, write_set, zip_folder
from stapes.farm import host
from stapes_core.settings import Settings

LABELS = ["<img src=x onerror=alert(1)>", "افتح"]
SPEAKERS = "alice bob carol dave erin frank grace heidi ivan judy karl lena".split()  # noqa: SIM905


def recordings(folder):
    write_set(folder / "words", names("{label}/{speaker}_{take}.wav", LABELS, SPEAKERS, takes=3))
    (folder / "words" / LABELS[1] / "<i>broken_1.wav").write_text("not a recording")
    return zip_folder(folder / "words", folder / "words.zip")


def test_upload_search_and_download(page, tmp_path):
    with host(Settings.load(tmp_path / "home"), adopt_all=True) as farm:
        visit(page, farm.client.url)
        expect(page.get_by_text("No searches yet")).to_be_visible()
        page.get_by_role("main").get_by_role("link", name="New search").click()
        page.get_by_label("Upload a zip").set_input_files(recordings(tmp_path))
        found = page.locator(".found")
        for text in (*LABELS, "heidi", "Validation", "<i>broken_1.wav"):
            expect(found).to_contain_text(text)
        play(page, found.locator(".play").first)

        page.get_by_text("More settings").click()
        small = {"Population": 2, "Generations": 1, "Epochs": 1, "Final epochs": 1, "Finalists": 1}
        for name, value in (small | {"Max latency (ms)": 5, "α": 0.7}).items():
            page.get_by_label(name, exact=True).fill(str(value))
        page.get_by_role("button", name="Start the search").click()
        expect(region(page, "Progress")).to_contain_text("Waiting for")
        farm.start_pool(workers=1)

        pick = region(page, "Recommended")
        pick.wait_for(timeout=600_000)
        bundle = downloaded(page, pick.get_by_role("button", name="Download bundle"))
        [search] = farm.client.searches()
        assert (search.config.max_latency_ms, search.config.alpha) == (5, 0.7)
        with zipfile.ZipFile(bundle) as archive:
            assert {"model.tflite", "firmware.hex"} <= set(archive.namelist())
            assert sorted(json.loads(archive.read("model.json"))["labels"]) == sorted(LABELS)

        with page.expect_popup() as opened:
            pick.get_by_role("link", name="Try it").click()
        expect(opened.value.get_by_role("button", name="Record")).to_be_enabled()
        expect(region(opened.value, "It knows")).to_contain_text(LABELS[0])
        opened.value.close()

        pick.get_by_role("link", name="#").click()
        expect(region(page, "Learning curve").locator(".bk-Figure")).to_be_visible()
        expect(region(page, "Confusion matrix")).to_contain_text(LABELS[0])
        page.get_by_role("link", name="Farm").click()
        expect(region(page, "Boards")).to_contain_text("emulated")
        page.goto("about:blank")


def test_errors_appear_beside_their_fields(page, stage, errors, tmp_path):
    def complaint(label):
        return page.locator(".field", has=page.get_by_label(label, exact=True)).get_by_role("alert")

    stage.dataset()
    visit(page, stage.url, "new")
    start = page.get_by_role("button", name="Start the search")
    start.click()
    expect(complaint("Upload a zip")).to_contain_text("choose a stored set")
    (tmp_path / "notes.zip").write_text("not a zip")
    page.get_by_label("Upload a zip").set_input_files(tmp_path / "notes.zip")
    expect(complaint("Upload a zip")).to_contain_text("zip")

    page.get_by_label("Or choose a stored set").select_option(index=1)
    expect(page.locator(".found")).to_contain_text("افتح الباب")
    page.get_by_label("Population").fill("1")
    start.click()
    expect(complaint("Population")).to_contain_text("2")
    expect(page.get_by_label("Population")).to_be_focused()
    page.get_by_label("Population").fill("4")

    page.get_by_label("Max flash (kB)").fill("0")  # only the controller refuses this
    start.click()
    expect(complaint("Max flash (kB)")).to_contain_text("greater than 0")
    page.get_by_label("Max flash (kB)").fill("1")
    start.click()
    expect(page.get_by_role("group", name="Limits")).to_contain_text("Not even the smallest")
    assert stage.get("searches").json() == []
    refused(errors, 422)
