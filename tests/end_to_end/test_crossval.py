"""`stapes crossval`, with real trainings and an emulated board."""

import pytest

from end_to_end.commands import document, run

pytest.importorskip("kapre", reason="the extra `paper` is not installed")


def test_a_table_of_baselines_and_a_nested_search(recordings, tmp_path):
    small = "population = 2\ngenerations = 1\nepochs = 1\nfinal_epochs = 3\nfinalists = 1\n"
    (config := tmp_path / "small.toml").write_text(small)
    home = "--home", tmp_path / "home"
    options = "--models", "cnn-2d,published-fastest,search", "--epochs", "1,cnn-2d=8"
    options += "--config", config, "--folds", 3, "--first-folds", 1, "--workers", 1, *home
    table = document("crossval", recordings, *options)
    rows = {(row["model"], row["precision"]): row for row in table["rows"]}
    cnn, tiny = rows["cnn-2d", "float"], rows["published-fastest", "int8"]
    assert (cnn["parameters"], cnn["fits"]) == (1_891_972, False) and cnn["accuracy"] > 0.5
    assert (tiny["parameters"], tiny["origin"]) == (6_495, "modelled") and tiny["latency_ms"] > 5
    (search,) = document("list", *home)
    assert search["dataset"]["clips"]["test"] == 6 * 4 * 3
    picked = search["picks"]["recommended"]["test_accuracy"]
    assert rows["search-recommended", "int8"]["accuracy"] == picked
    shown = run("show", table["id"], *home).stdout
    assert "does not fit" in shown and "the first 1 of the 3 folds" in shown
    assert document("resume", table["id"], *home) == table
    assert run("delete", table["id"], *home).returncode == 0
    assert not list((tmp_path / "home" / "artifacts").glob("*/*"))
