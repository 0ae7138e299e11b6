"""A test accuracy, and how far it could be off for other speakers."""

from collections.abc import Mapping

import numpy as np

from stapes_core.dataset import Dataset
from stapes_core.jobs import Tally
from stapes_core.views import TestReport

RESAMPLES = 2000
Z_95 = 1.96


def caveats(dataset: Dataset) -> list[str]:
    if dataset.test:
        return dataset.caveats
    in_turn = (
        "There are too few speakers for a test set. Each test figure is of the pick's design, "
        "trained again without that speaker. The search chose the design with those speakers' "
        "clips, so the figures may be a little high."
    )
    return [*dataset.caveats, in_turn]


def summarize(tallies: Mapping[str, Tally], dataset: Dataset) -> TestReport:
    names = sorted(tallies)
    clips = sum(tally.clips for tally in tallies.values())
    each = {name: tallies[name].correct / tallies[name].clips for name in names}
    return TestReport(
        method="test_set" if dataset.test else "each_speaker_held_out",
        accuracy=sum(tally.correct for tally in tallies.values()) / clips,
        interval=interval([tallies[name] for name in names]),
        clips=clips,
        speakers=each if dataset.grouped_by == "speaker" else {},
    )


def interval(tallies: list[Tally]) -> tuple[float, float]:
    """95%: resamples speakers, then each one's clips.

    A resample never holds an error that was not seen, so the interval is widened to Wilson's.
    """
    correct, clips = np.array([(tally.correct, tally.clips) for tally in tallies]).T
    rng = np.random.default_rng(0)
    accuracies = []
    for _ in range(RESAMPLES):
        drawn = rng.integers(len(clips), size=len(clips))
        right = rng.binomial(clips[drawn], correct[drawn] / clips[drawn])
        accuracies.append(right.sum() / clips[drawn].sum())
    low, high = np.quantile(accuracies, (0.025, 0.975))
    right, total = correct.sum(), clips.sum()
    centre = (right + Z_95**2 / 2) / (total + Z_95**2)
    reach = Z_95 * (right * (total - right) / total + Z_95**2 / 4) ** 0.5 / (total + Z_95**2)
    return max(float(min(low, centre - reach)), 0), min(float(max(high, centre + reach)), 1)
