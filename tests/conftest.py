from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_addoption(parser):
    parser.addoption(
        "--board-port",
        help="also run tests/board/test_contract.py on the nRF52840 DK at this serial port, "
        "which overwrites its flash",
    )
    parser.addoption("--board-meter", help="the serial number of the PPK2 that powers that board")


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_users_own_searches(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STAPES_HOME", str(tmp_path_factory.mktemp("default-home")))
        for name in ("STAPES_URL", "STAPES_TOKEN", "STAPES_DATABASE_URL", "STAPES_BROKER_URL"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public recordings in ../shared/data are absent")
    return SHARED_DATA
