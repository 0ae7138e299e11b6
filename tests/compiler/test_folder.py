"""What `write_network` leaves in a folder."""

import re
import shutil
import subprocess

import pytest

from compiler.graphs import GraphBuilder, branching_graph, typical_graph
from stapes_core.errors import StapesError
from stapes_firmware.compiler import write_network

needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="no system C compiler")


def run_test(folder, flags=""):
    command = f"cc {flags} *.c -o t && ./t"
    return subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@needs_cc
@pytest.mark.parametrize("seed", range(3))
def test_the_known_answers_pass_with_no_warning(tmp_path, seed):
    write_network(branching_graph(seed), tmp_path / "new" / "folder", "kws", least_ram=seed == 1)
    done = run_test(tmp_path / "new" / "folder", "-std=c99 -Wall -Wextra -Wpedantic")
    assert (done.returncode, done.stdout[:4], done.stderr) == (0, "PASS", "")


@needs_cc
def test_one_changed_weight_fails_the_known_answers(tmp_path):
    write_network(GraphBuilder((9, 1, 8)).conv(8, (3, 1)).flatten().dense(5).graph(), tmp_path)
    source = tmp_path / "stapes_network.c"
    pattern = r"(layer0_weights\[\d+\] = \{\s*)(-?\d+)"
    source.write_text(re.sub(pattern, lambda m: f"{m[1]}{int(m[2]) ^ 1}", source.read_text()))
    done = run_test(tmp_path)
    assert (done.returncode, done.stdout[:4]) == (1, "FAIL")


def test_its_own_files_are_replaced_and_others_are_left(tmp_path):
    write_network(typical_graph(0), tmp_path / "used")
    (tmp_path / "used" / "notes.txt").write_bytes(b"mine")
    write_network(typical_graph(1), tmp_path / "used")
    write_network(typical_graph(1), tmp_path / "fresh")
    assert contents(tmp_path / "used") == contents(tmp_path / "fresh") | {"notes.txt": b"mine"}


@pytest.mark.parametrize("name", ["README.md", "stapes_network.c", "known_answer_test.c"])
def test_nothing_is_written_if_another_file_is_in_the_way(tmp_path, name):
    (tmp_path / name).write_bytes(b"mine")
    with pytest.raises(StapesError, match=f"{name} is there already"):
        write_network(typical_graph(0), tmp_path)
    assert contents(tmp_path) == {name: b"mine"}


def test_a_folder_that_is_a_file_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StapesError, match="can't be written"):
        write_network(typical_graph(0), tmp_path / "file")


def test_a_model_that_would_run_for_minutes_is_refused(tmp_path):
    builder = GraphBuilder((100, 100, 4))
    for _ in range(40):
        builder.conv(4, (31, 31))
    with pytest.raises(StapesError, match="cycles; the limit is"):
        write_network(builder.graph(), tmp_path)


@pytest.mark.parametrize(
    ("builder", "memory"),
    [(GraphBuilder((1100,)).dense(1000), "flash"), (GraphBuilder((300, 300, 4)).conv(4), "RAM")],
)
def test_a_model_that_the_chip_cannot_hold_is_refused(tmp_path, builder, memory):
    with pytest.raises(StapesError, match=rf"bytes of {memory}; the nRF52840 has [\d,]+$"):
        write_network(builder.graph(), tmp_path)
    assert contents(tmp_path) == {}


def test_least_ram_is_suggested_where_it_fits(tmp_path):
    graph = GraphBuilder((4060, 1, 64)).conv(64).graph()
    with pytest.raises(StapesError, match=r"bytes of RAM.*fits with --least-ram"):
        write_network(graph, tmp_path)
    assert write_network(graph, tmp_path, least_ram=True).arena_bytes < 256 * 1024
