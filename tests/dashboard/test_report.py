"""`stapes report`."""

import json
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from dashboard.pages import downloaded_csv, listed_ids, play, plotted, region, visit
from dashboard.stage import LABELS
from stapes import report
from stapes_core.errors import StapesError


def test_it_opens_offline_and_asks_for_nothing(page, done, tmp_path):
    path = tmp_path / "تقرير.html"
    command = ["report", done.id, "-o", path, "--clips", "--json", "--url", done.url]
    printed = subprocess.check_output([sys.executable, "-m", "stapes", *command])
    assert json.loads(printed) == {"id": done.id, "report": str(path)}
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    visit(page, path.as_uri())
    expect(page.locator(".pick h2").first).to_have_text("Recommended")
    assert plotted(page)["across"] == "Energy (mJ, modelled)"
    assert [int(row["id"]) for row in downloaded_csv(page)][:12] == listed_ids(page)
    expect(region(page, "Genes").locator("td.heat").first).to_be_visible()
    expect(page.get_by_role("button", name="Download bundle")).to_have_count(0)

    region(page, "Recommended").get_by_role("link").click()
    expect(page.locator(".matrix tbody th")).to_have_text(LABELS)
    expect(region(page, "Learning curve").locator(".bk-Figure")).to_be_visible()
    play(page, page.locator(".play").first)
    assert [url for url in asked if not url.startswith(("data:", "blob:"))] == [path.as_uri()]


def test_it_holds_no_voice_unless_asked_and_replaces_only_a_report(done, tmp_path):
    path = report(done.id, tmp_path / "new" / "report.html", home=done.home, clips=True)
    assert "data:audio/wav" in path.read_text("utf-8")
    assert "data:audio/wav" not in report(done.id, path, url=done.url).read_text("utf-8")

    (tmp_path / "notes.html").write_text("mine")
    for search_id, output, cause in [
        (done.id, tmp_path / "notes.html", "is there already"),
        (done.id, tmp_path, "is a folder"),
        ("none", path, "There is no search"),
    ]:
        with pytest.raises(StapesError, match=cause):
            report(search_id, output, url=done.url)
    assert (tmp_path / "notes.html").read_text() == "mine"
