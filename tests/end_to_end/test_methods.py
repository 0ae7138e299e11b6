"""Other ways to search, from the command line to a bundle."""

import re
import tomllib
from pathlib import Path

import pytest

from end_to_end.commands import document, run

PAGE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text(encoding="utf-8")


def fenced(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.S)


def exported(search, home, recordings):
    bundle = home / "bundle"
    document("export", search["id"], "-o", bundle, "--home", home)
    return document("evaluate", bundle, recordings)


def test_the_docs_strategy_and_block_with_a_refit(recordings, tmp_path, monkeypatch):
    blocks, strategy = fenced("python")
    block_entry, space, strategy_entry = fenced("toml")
    (tmp_path / "my_blocks.py").write_text(blocks)
    (tmp_path / "my_strategy.py").write_text(strategy)
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    groups = tomllib.loads(block_entry + strategy_entry)["project"]["entry-points"]
    lines = (
        f"[{group}]\n{name} = {to}\n" for group in groups for name, to in groups[group].items()
    )
    (info / "entry_points.txt").write_text("".join(lines))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    small = "population = 4\ngenerations = 2\nepochs = 3\nfinal_epochs = 12\nfinalists = 1\n"
    (config := tmp_path / "mine.toml").write_text(f"{small}{space}channels = [8, 16]\n")
    home = tmp_path / "home"

    options = "--config", config, "--strategy", "ageing", "--refit", "--home", home
    search = document("search", recordings, *options)
    assert search["counts"]["failed"] == 0
    assert any("two_scales" in candidate["description"] for candidate in search["front"])
    refit, tested = search["picks"]["recommended"], search["picks"]["before_refit"]
    assert refit["test_accuracy"] is None
    assert refit["model"] != tested["model"]
    assert set(tested["test"]["at_gains_db"]) == {"-20", "20"}
    assert tested["test"]["at_gains_db"]["-20"] > 0.8
    assert exported(search, home, recordings)["accuracy"] > 0.9
    assert "on every clip" in run("show", search["id"], "--home", home).stdout
    assert run("report", search["id"], "-o", tmp_path / "r.html", "--home", home).returncode == 0


def test_the_paper_preset_shows_float_beside_int8_and_its_departures(recordings, tmp_path):
    pytest.importorskip("kapre")
    small = "population = 2\ngenerations = 1\nepochs = 1\nfinal_epochs = 2\nfinalists = 1\n"
    (config := tmp_path / "small.toml").write_text(small)
    options = "--config", config, "--preset", "paper", "--workers", 1, "--home", tmp_path
    search = document("search", recordings, *options)
    pick = search["picks"]["recommended"]
    assert pick["genome"]["chain"] and search["counts"]["measured"] == 2
    shown = run("show", search["id"], "--home", tmp_path).stdout
    assert re.search(r"Float +Int8", shown) and "Unlike the paper" in shown
    speakers = exported(search, tmp_path, recordings)["per_speaker"]
    for name, accuracy in pick["test"]["speakers"].items():
        assert speakers[name]["accuracy"] == pytest.approx(accuracy)
