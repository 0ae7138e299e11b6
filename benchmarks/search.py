"""Times a whole `stapes` command from an empty home and cache, and watches its memory.

python benchmarks/search.py search ../shared/data/arabic-commands
python benchmarks/search.py demo -o demo-bundle
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

SAMPLE_EVERY_S = 0.5


def tree_memory_bytes(root: psutil.Process) -> int:
    """Resident sizes, added up. Pages that processes share count in each, so this errs high."""
    total = 0
    with suppress(psutil.NoSuchProcess):
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
    return total


def run(arguments: list[str], scratch: Path) -> None:
    places = {"STAPES_HOME": str(scratch / "home"), "XDG_CACHE_HOME": str(scratch / "cache")}
    command = [sys.executable, "-P", "-m", "stapes", *arguments, "--json"]
    started, peak_bytes = time.perf_counter(), 0
    with (scratch / "result.json").open("w") as output:
        search = psutil.Popen(command, stdout=output, env=os.environ | places)
        while search.poll() is None:
            peak_bytes = max(peak_bytes, tree_memory_bytes(search))
            time.sleep(SAMPLE_EVERY_S)
    wall_s = time.perf_counter() - started
    if search.returncode:
        sys.exit(search.returncode)
    search_id = json.loads((scratch / "result.json").read_text())["id"]
    show = [sys.executable, "-P", "-m", "stapes", "show", search_id]
    subprocess.run(show, env=os.environ | places, check=True)
    print(f"\n{wall_s:.0f} s ({wall_s / 60:.1f} min) on {os.cpu_count()} cores")
    print(f"Peak memory of all processes: {peak_bytes / 1e9:.2f} GB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        run(sys.argv[1:], Path(folder))
