"""How many wrong labels `stapes data analyze` finds when 3% of a set's labels are changed.

python benchmarks/wrong_labels.py DATA
"""

import sys
from pathlib import Path

import numpy as np

from stapes_datasets.analysis.findings import find_faults
from stapes_datasets.analysis.study import measure_all
from stapes_datasets.layouts.detect import open_listing

CHANGED_SHARE = 0.03


def main(source):
    rng = np.random.default_rng(0)
    with open_listing(source) as listing:
        entries, changed = listing.entries, set()
        labels = {entry.label for entry in entries}
        for index in rng.choice(len(entries), round(CHANGED_SHARE * len(entries)), replace=False):
            entries[index].label = str(rng.choice(sorted(labels - {entries[index].label})))
            changed.add(entries[index].file.name)
        findings, unchecked = find_faults(measure_all(entries, seed=0)[0], seed=0)
    accused = {finding.paths[0] for finding in findings if finding.kind == "wrong label"}
    print(
        f"Not checked: {unchecked}"
        if unchecked
        else f"Found {len(accused & changed)} of {len(changed)} changed labels, "
        f"and accused {len(accused - changed)} of the other {len(entries) - len(changed)} clips"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
