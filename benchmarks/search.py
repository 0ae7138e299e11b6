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

import numpy as np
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


def run(arguments: list[str], scratch: Path) -> float:
    """Gives the seconds that it took."""
    places = {"STAPES_HOME": str(scratch / "home"), "XDG_CACHE_HOME": str(scratch / "cache")}
    command = [sys.executable, "-P", "-m", "stapes", *arguments, "--json"]
    started, samples_bytes = time.perf_counter(), []
    with (scratch / "result.json").open("w") as output:
        search = psutil.Popen(command, stdout=output, env=os.environ | places)
        while search.poll() is None:
            samples_bytes.append(tree_memory_bytes(search))
            time.sleep(SAMPLE_EVERY_S)
    wall_s = time.perf_counter() - started
    if search.returncode:
        sys.exit(search.returncode)
    search_id = json.loads((scratch / "result.json").read_text())["id"]
    show = [sys.executable, "-P", "-m", "stapes", "show", search_id]
    subprocess.run(show, env=os.environ | places, check=True)
    print(f"\n{wall_s:.0f} s ({wall_s / 60:.1f} min) on {os.cpu_count()} cores")
    peaks = (f"{quarter.max() / 1e9:.2f}" for quarter in np.array_split(samples_bytes, 4))
    print(f"Peak memory of all processes, in each quarter of the run: {', '.join(peaks)} GB")
    return wall_s


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        run(sys.argv[1:], Path(folder))
