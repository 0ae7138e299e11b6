"""What the engine says, and can still do, when it is not set up."""

import os
import shutil
import subprocess

import pytest

from bundle.models import SPEC, export, random_graph
from stapes_agent.profile import profile
from stapes_core.errors import StapesError
from stapes_firmware import tflm
from stapes_firmware.image import estimate_image
from stapes_firmware.library import library_sources
from stapes_firmware.tflite_file import write_tflite
from stapes_firmware.tflm.installation import find_installation
from tflm.setups import TFLM, needs_library, tool


@pytest.fixture
def unset(monkeypatch):
    for name in ("LIBRARY", "INCLUDE", "TOOLCHAIN"):
        monkeypatch.delenv(f"STAPES_TFLM_{name}", raising=False)


def problems():
    with pytest.raises(StapesError) as caught:
        tflm.check()
    assert not tflm.available()
    return str(caught.value).split("\n- ")[1:]


def test_all_that_is_missing_is_named_at_once(unset, monkeypatch, tmp_path):
    monkeypatch.setenv("STAPES_TFLM_TOOLCHAIN", str(tmp_path / "arm-"))
    library, headers, compiler = problems()
    assert library.startswith("STAPES_TFLM_LIBRARY is not set")
    assert headers.startswith("STAPES_TFLM_INCLUDE is not set")
    assert compiler.startswith(f"{tmp_path}/arm-g++ was not found")


def test_a_wrong_path_and_each_absent_header_are_named(unset, monkeypatch, tmp_path):
    (tmp_path / "flatbuffers").mkdir()
    (tmp_path / "flatbuffers/flatbuffers.h").touch()
    monkeypatch.setenv("STAPES_TFLM_LIBRARY", str(tmp_path / "none.a"))
    monkeypatch.setenv("STAPES_TFLM_INCLUDE", f"{tmp_path / 'none'}{os.pathsep}{tmp_path}")
    library, interpreter, fixed_point, *_ = problems()
    assert "none.a, which is not a file" in library
    assert "micro_interpreter.h" in interpreter
    assert "gemmlowp" in fixed_point


def test_using_the_engine_says_the_same(unset, tmp_path):
    with pytest.raises(StapesError, match="STAPES_TFLM_LIBRARY is not set"):
        profile(write_tflite(random_graph()), TFLM)
    with pytest.raises(StapesError, match="STAPES_TFLM_LIBRARY is not set"):
        export(tmp_path, random_graph(), build=TFLM.model_copy(update={"arena_bytes": 4096}))
    assert not list(tmp_path.iterdir())


def test_the_estimate_needs_no_library(unset):
    graph = random_graph()
    compiled, interpreted = estimate_image(SPEC, graph), estimate_image(SPEC, graph, TFLM)
    assert interpreted.flash_bytes > compiled.flash_bytes + 20_000
    assert interpreted.cycles > compiled.cycles


def test_a_library_needs_the_arenas_size_and_a_plain_prefix():
    with pytest.raises(StapesError, match="arena's size"):
        library_sources(SPEC, random_graph(), build=TFLM)
    with pytest.raises(StapesError, match="prefix"):
        library_sources(SPEC, random_graph(), "a b", TFLM.model_copy(update={"arena_bytes": 64}))


@needs_library
def test_a_file_that_is_not_the_library_is_refused(monkeypatch):
    monkeypatch.setenv("STAPES_TFLM_LIBRARY", str(find_installation().system_libraries[0]))
    assert "not a static library with the interpreter" in problems()[0]


@needs_library
def test_a_library_of_another_float_abi_is_refused(monkeypatch, tmp_path):
    found = find_installation()
    (tmp_path / "soft.cc").write_text(
        "namespace tflite { struct MicroInterpreter { int Invoke(); };"
        "int MicroInterpreter::Invoke() { return 0; } }"
    )
    subprocess.run([found.compiler, "-mcpu=cortex-m4", "-c", "soft.cc"], cwd=tmp_path, check=True)
    subprocess.run([tool("ar"), "qcs", "soft.a", "soft.o"], cwd=tmp_path, check=True)
    monkeypatch.setenv("STAPES_TFLM_LIBRARY", str(tmp_path / "soft.a"))
    with pytest.raises(StapesError, match="hard-float ABI"):
        tflm.check()


@needs_library
def test_the_library_may_move_but_not_change(monkeypatch, tmp_path):
    found = find_installation()
    moved = shutil.copy(found.library, tmp_path / "a library, moved.a")
    monkeypatch.setenv("STAPES_TFLM_LIBRARY", str(moved))
    tflm.check(found.library_sha256)
    with pytest.raises(StapesError, match=f"SHA-256 is {'0' * 64}"):
        tflm.check("0" * 64)
