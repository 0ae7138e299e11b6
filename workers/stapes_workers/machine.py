"""The cores and memory that this process may use, within its container's or service's limits."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

MEMBERSHIPS = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")

# The files of cgroups v2, and then of v1. Where there is no limit, they say `max` or -1.
_QUOTA_AND_PERIOD = (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
_LIMIT_USE_AND_CACHE = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1]
    for group in _groups("cpu"):
        for names in _QUOTA_AND_PERIOD:
            with suppress(OSError, ValueError):
                words = " ".join((group / name).read_text() for name in names).split()
                quota_us, period_us = map(int, words)
                if quota_us > 0:
                    limits.append(math.ceil(quota_us / period_us))
    return min(limits)


def free_memory_bytes() -> int:
    """Cached files count as free, since the system drops them when memory is wanted."""
    free = [psutil.virtual_memory().available]
    for group in _groups("memory"):
        for limit, use, cache in _LIMIT_USE_AND_CACHE:
            with suppress(OSError, ValueError):
                left_bytes = int((group / limit).read_text()) - int((group / use).read_text())
                counts = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                free.append(left_bytes + int(counts.get(cache, 0)))
    return max(min(free), 0)


def _groups(resource: str) -> Iterator[Path]:
    """Its own and all above it, whose limits hold too. A container has its own as the top."""
    for line in MEMBERSHIPS.read_text().splitlines() if MEMBERSHIPS.exists() else ():
        _, resources, own = line.split(":", 2)
        if not resources or resource in resources.split(","):
            below_top = Path(own.lstrip("/"))
            yield from (CGROUPS / resources / path for path in (below_top, *below_top.parents))
