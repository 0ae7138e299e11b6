"""Against folders that are laid out as the kernel's cgroups are."""

from types import SimpleNamespace

import pytest

from stapes_core.settings import Settings
from stapes_workers import machine
from stapes_workers.runners import plan_slots

GB = 10**9
UNLIMITED_V1 = 2**63 - 4096


def memory_v2(limit, used=0, cached=0):
    stat = f"anon 1\ninactive_file {cached}"
    return {"memory.max": limit, "memory.current": used, "memory.stat": stat}


def memory_v1(limit):
    files = {"limit_in_bytes": limit, "usage_in_bytes": GB, "stat": "total_inactive_file 0"}
    return {f"memory/memory.{name}": text for name, text in files.items()}


def cpu_v1(quota):
    return {"cpu,cpuacct/cpu.cfs_quota_us": quota, "cpu,cpuacct/cpu.cfs_period_us": 100_000}


DOCKER_V1 = "4:memory:/docker/ab12\n3:cpu,cpuacct:/docker/ab12\n1:name=systemd:/docker/ab12"


@pytest.mark.parametrize(
    ("memberships", "files", "slots"),
    [
        (None, {}, 64),
        ("0::/", {"cpu.max": "max 100000", **memory_v2("max")}, 64),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", memory_v2(8 * GB, used=7 * GB, cached=5 * GB), 4),
        ("0::/", memory_v2(GB, used=2 * GB), 1),
        ("0::/lab/w", {"lab/cpu.max": "500000 100000", "lab/w/cpu.max": "max 100000"}, 5),
        (DOCKER_V1, cpu_v1(-1) | memory_v1(UNLIMITED_V1), 64),
        (DOCKER_V1, cpu_v1(200_000) | memory_v1(UNLIMITED_V1), 2),
        (DOCKER_V1, cpu_v1(-1) | memory_v1(10 * GB), 6),
    ],
)
def test_the_default_slots_keep_within_the_limits(tmp_path, monkeypatch, memberships, files, slots):
    for name, text in (files | ({"memberships": memberships} if memberships else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda _: range(64), raising=False)
    host = SimpleNamespace(available=500 * GB)
    monkeypatch.setattr(machine.psutil, "virtual_memory", lambda: host)
    assert len(plan_slots(Settings(gpu=False))) == slots
