"""A test accuracy, and how far it could be off for other speakers."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stapes_core.dataset import Dataset
from stapes_core.jobs import Tally
from stapes_core.scoring import accuracy
from stapes_core.views import TestReport

RESAMPLES = 2000
Z_95 = 1.96

Counts = NDArray[np.int64]


def caveats(dataset: Dataset) -> list[str]:
    if dataset.test:
        return dataset.caveats
    in_turn = (
        "There are too few speakers for a test set. Each test figure is of the pick's design, "
        "trained again without that speaker. The search chose the design with those speakers' "
        "clips, so the figures may be a little high."
    )
    return [*dataset.caveats, in_turn]


def summarize(tallies: Sequence[Tally], dataset: Dataset) -> TestReport:
    tallies = sorted(tallies, key=lambda tally: (tally.group, tally.label))
    by_label, by_speaker = defaultdict(list), defaultdict(list)
    for tally in tallies:
        by_label[tally.label].append(tally)
        if dataset.grouped_by == "speaker":
            by_speaker[tally.group].append(tally)

    def score(some: Sequence[Tally]) -> float:
        return accuracy(*_columns(some), equal_labels=dataset.unequal_labels)

    return TestReport(
        method="test_set" if dataset.test else "each_speaker_held_out",
        accuracy=score(tallies),
        interval=interval(tallies, dataset.unequal_labels),
        clips=sum(tally.clips for tally in tallies),
        speakers={name: score(some) for name, some in by_speaker.items()},
        labels={dataset.labels[label]: score(by_label[label]) for label in sorted(by_label)},
    )


def interval(tallies: Sequence[Tally], equal_labels: bool = False) -> tuple[float, float]:
    """95%: resamples speakers, then each one's clips.

    A resample never holds an error that was not seen, so the interval is widened to Wilson's.
    """
    labels, correct, clips = _columns(tallies)
    names, groups = np.unique([tally.group for tally in tallies], return_inverse=True)
    rng = np.random.default_rng(0)
    accuracies = []
    for _ in range(RESAMPLES):
        times_drawn = np.bincount(rng.integers(len(names), size=len(names)), minlength=len(names))
        drawn = clips * times_drawn[groups]
        right = rng.binomial(drawn, correct / clips)
        accuracies.append(accuracy(labels, right, drawn, equal_labels))
    low, high = np.quantile(accuracies, (0.025, 0.975))
    share, total = accuracy(labels, correct, clips, equal_labels), clips.sum()
    if equal_labels:  # a mean over labels is only as sure as its rarest ones allow
        each = np.bincount(labels, clips)[np.unique(labels)]
        total = len(each) ** 2 / (1 / each).sum()
    centre = (share * total + Z_95**2 / 2) / (total + Z_95**2)
    reach = Z_95 * (share * (1 - share) * total + Z_95**2 / 4) ** 0.5 / (total + Z_95**2)
    return max(float(min(low, centre - reach)), 0), min(float(max(high, centre + reach)), 1)


def _columns(tallies: Sequence[Tally]) -> tuple[Counts, Counts, Counts]:
    labels, correct, clips = np.array([(t.label, t.correct, t.clips) for t in tallies]).T
    return labels, correct, clips
