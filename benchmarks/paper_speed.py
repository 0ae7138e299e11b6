"""A whole default search beside the paper's method at 100 × 15, which is timed on a sample.

python benchmarks/paper_speed.py ../shared/data/arabic-commands
"""

import sys
import tempfile
from math import inf
from pathlib import Path

from search import run
from timeline import run_for

from stapes_core.config import SearchConfig

SAMPLE = 30


def main(data: Path) -> None:
    with tempfile.TemporaryDirectory() as home:
        _, paper = run_for(inf, data, Path(home), SAMPLE, preset="paper", population=SAMPLE)
    # From the first result on, so that starting TensorFlow is not counted 50 times.
    each_s = (paper[SAMPLE - 1].after_s - paper[0].after_s) / (SAMPLE - 1)
    paper_s = each_s * SearchConfig().population * SearchConfig().generations
    with tempfile.TemporaryDirectory() as scratch:
        default_s = run(["search", str(data)], Path(scratch))
    print(f"paper: {each_s:.2f} s a candidate, so {paper_s / 3600:.2f} h without its finalists")
    print(f"The default search is {paper_s / default_s:.1f}× faster.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
