"""The paper's method beside the default, in one run.

python benchmarks/paper_recipe.py ../shared/data/arabic-commands

Runs `--preset paper` for an hour. Its pace gives the time of its 1,500 candidates, and its best
validation accuracy is what the default search then has to reach.
"""

import argparse
import tempfile
from pathlib import Path

from timeline import run_for

from stapes_core.config import SearchConfig


def main(data: Path, paper_s: float, default_s: float) -> None:
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        _, paper = run_for(paper_s, data, Path(first), preset="paper")
        _, default = run_for(default_s, data, Path(second))
    config, each_s = SearchConfig(), paper[-1].after_s / len(paper)
    hours = each_s * config.population * config.generations / 3600
    print(f"paper: {len(paper)} candidates in {paper_s:g} s, so {each_s:.1f} s each")
    print(f"       and {hours:.1f} h for {config.population} × {config.generations}")
    for kind in ("float_val_accuracy", "val_accuracy"):
        best = max(paper, key=lambda arrival: getattr(arrival.candidate, kind))
        goal = getattr(best.candidate, kind)
        print(f"Its best {kind} is {goal:.2%}, after {best.after_s:.0f} s.", end=" ")
        if reached := [a.after_s for a in default if a.candidate.val_accuracy >= goal]:
            print(f"The default had that in int8 after {reached[0]:.0f} s.")
        else:
            print(f"The default did not reach that in {default_s:g} s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--paper-s", type=float, default=3600)
    parser.add_argument("--default-s", type=float, default=240)
    main(**vars(parser.parse_args()))
