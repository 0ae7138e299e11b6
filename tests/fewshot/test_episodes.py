import numpy as np
import pytest
from scipy import stats

from stapes_core.episodes import draw_episodes, estimate, validation_episodes
from stapes_core.errors import StapesError


def spoken(classes=8, speakers=6, takes=5):
    labels, groups, _ = np.indices((classes, speakers, takes)).reshape(3, -1)
    return labels, groups.astype(str)


def recorded(rng):
    """Each source has clips of one class, and a few have many."""
    labels = np.repeat(np.arange(8), 40)
    return labels, labels * 100 + rng.geometric(0.1, len(labels))


def patchy(rng):
    labels, groups = spoken(speakers=12)
    kept = rng.random(len(labels)) < 0.6
    return labels[kept], groups[kept]


@pytest.mark.parametrize("make", [lambda _: spoken(), recorded, patchy])
@pytest.mark.parametrize(("ways", "shots"), [(2, 1), (6, 5)])
def test_no_query_shares_a_group_with_its_support_set(make, ways, shots):
    labels, groups = make(np.random.default_rng(ways))
    drawn = draw_episodes(labels, groups, ways, shots, count=40, unknown=7)
    assert drawn.support.shape == (40, ways, shots) and drawn.queries.shape == (40, ways, 15)
    for support, queries, unknown in zip(drawn.support, drawn.queries, drawn.unknown, strict=True):
        rows = np.hstack([support, queries])
        assert len(np.unique(rows)) == rows.size
        assert (labels[rows] == labels[rows[:, :1]]).all() and len(np.unique(labels[rows])) == ways
        assert not np.isin(groups[np.append(queries, unknown)], groups[support]).any()
        assert len(unknown) == 7 and not np.isin(labels[unknown], labels[support]).any()
    assert set(labels[drawn.support].flat) == set(labels)


def test_only_the_seed_changes_the_episodes():
    labels, groups = spoken()
    first = draw_episodes(labels, groups, 4, 5, count=10)
    renamed = [f"speaker {9 - int(name)}" for name in groups]
    again = draw_episodes(labels.tolist(), renamed, 4, 5, count=10, unknown=3)
    assert (first.support == again.support).all() and (first.queries == again.queries).all()
    assert (first.support != draw_episodes(labels, groups, 4, 5, count=10, seed=1).support).any()


def test_without_groups_speakers_recur():
    labels, groups = spoken(speakers=4)
    drawn = draw_episodes(labels, None, 4, 5, count=5)
    assert drawn.queries.shape[2] == 15
    assert np.isin(groups[drawn.queries[0]], groups[drawn.support[0]]).any()


def test_a_small_part_gives_fewer_queries_and_ways_or_a_reason():
    assert draw_episodes(*spoken(speakers=2), 3, 5, count=5).queries.shape == (5, 3, 5)
    assert validation_episodes(*spoken(classes=3), 6, 1, 4).support.shape == (4, 3, 1)
    with pytest.raises(StapesError, match=r"need 9 classes.*There are 8"):
        draw_episodes(*spoken(), 9, 1)
    with pytest.raises(StapesError, match="There are 0"):
        draw_episodes(*spoken(speakers=1), 2, 1)
    with pytest.raises(StapesError, match="no clips of unknown classes"):
        draw_episodes(*spoken(), 8, 1, count=1, unknown=1)
    with pytest.raises(StapesError, match="too few speakers"):
        draw_episodes([0, 0, 1, 1, 2, 2], list("abbcca"), 3, 1)


def test_accuracies_and_their_interval():
    drawn = draw_episodes(*spoken(), 2, 1, queries=2, count=2)
    scores = np.eye(2)[[[0, 0, 1, 1], [0, 1, 0, 0]]]
    assert drawn.accuracies(scores).tolist() == [1, 0.25]
    values = np.random.default_rng(0).random(600)
    found = estimate(values)
    expected = stats.norm.interval(0.95, values.mean(), stats.sem(values))
    assert (found.mean - found.margin, found.mean + found.margin) == pytest.approx(expected)
