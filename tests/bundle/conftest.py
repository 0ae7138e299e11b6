import shutil

import pytest

from bundle.models import COMPILERS, export, pitch_graph, random_graph


def _copy_of(original, tmp_path):
    return shutil.copytree(original, tmp_path / "bundle")


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    root = tmp_path_factory.mktemp("bundles")
    export(root / "random", random_graph())
    export(root / "pitch", pitch_graph(), labels=("Low", "médio", "高"))
    return root


@pytest.fixture
def folder(originals, tmp_path):
    return _copy_of(originals / "random", tmp_path)


@pytest.fixture
def pitch_folder(originals, tmp_path):
    return _copy_of(originals / "pitch", tmp_path)


@pytest.fixture(params=COMPILERS)
def cc(request):
    command = COMPILERS[request.param]
    if not shutil.which(command[0]):
        pytest.skip("this machine has no C compiler of its own")
    return command
