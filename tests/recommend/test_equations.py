"""Each equation on numbers that can be checked by hand."""

import math

import numpy as np
import pandas as pd
import pytest

import bayestrust as bt
from bayestrust import recommend as rec

PAIR = pd.DataFrame({"user": ["a"], "item": ["k"]})


def dataset(ratings, links=None):
    rows = [(user, item, r) for user, rated in ratings.items() for item, r in rated.items()]
    trust = links and pd.DataFrame(
        [(*ends, weight) for ends, weight in links.items()], columns=["source", "target", "weight"]
    )
    return bt.Dataset(pd.DataFrame(rows, columns=["user", "item", "rating"]), trust, scale=(1, 5))


def rated_k(**ratings):
    return {user: {"k": rating} for user, rating in ratings.items()}


def asked(data, baselines=None):
    """The arguments for (a, k), with the given user baselines and 3 for every item."""
    user = [[(baselines or {}).get(name, 0)] for name in data.users.labels]
    inputs = rec.Inputs(data, data.links.weight[:, None], user, np.full((len(data.items), 1), 3))
    return inputs, data.users.code("a"), data.items.code("k")


def estimate(algorithm, data, baselines=None):
    inputs, user, item = asked(data, baselines)
    return rec.Estimate(*np.ravel(algorithm.estimate(inputs, [user], [item])))


# Pearson with a: b has 1, c has 0.5, d has -1. The item's raters e and f share nothing with a.
TASTES = {
    "a": {"x": 1, "y": 2, "z": 3},
    "b": {"x": 2, "y": 3, "z": 4, "k": 5},
    "c": {"x": 1, "y": 3, "z": 2, "k": 2},
    "d": {"x": 3, "y": 2, "z": 1, "k": 1},
    **rated_k(e=4, f=5),
}
BASELINES = {"a": -0.5, "b": 0.5, "c": 0.25, "e": 1}  # so r - b is 1.5, -1.25 and 0; b_ak is 2.5


@pytest.mark.parametrize(
    ("algorithm", "links", "expected"),
    [
        (rec.UserCF(), None, 2.5 + (1.5 - 0.5 * 1.25) / 1.5),
        (rec.UserCF(neighbours=1), None, 2.5 + 1.5),
        (rec.UserCF(min_common=4), None, math.nan),
        (rec.UserCF(similarity="msd", neighbours=2), None, 2.5 + (0.5 * 1.5 - 0.6 * 1.25) / 1.1),
        (rec.DistrustFiltered(), {"ab": -0.1}, 2.5 - 1.25),
        (rec.DistrustFiltered(eta=0.7), {"ab": 0.7, "ac": 0.6}, 2.5 + 1.5),
        (rec.DistrustFiltered(weighted=True), {"ab": 0.8}, 2.5 + (1.2 - 0.25 * 1.25) / 1.05),
        # Eq. 8 gives (0.6 * 4 + 0.3 * 3) / 0.9, and alpha = 1.5 / 2.4.
        (rec.Combinatorial(), {"ae": 0.6, "af": -0.3}, (1.5 * 2.5 + 0.875 + 3.3) / 2.4),
        # c is distrusted: out of the similar users, and mirrored about 4 to 5 (clipped).
        (rec.Combinatorial(), {"ae": 0.6, "ac": -0.4}, 0.5 * 4 + 0.5 * (2.4 + 2)),
        # m = (0.6 * 4 + 0.2 * 5) / 0.8 = 4.25, so f is mirrored to 3.5. b counts by the link.
        (
            rec.Composite(),
            {"ae": 0.6, "ab": 0.2, "af": -0.3},
            2.5 + (0.6 * 0 + 0.2 * 1.5 + 0.3 * 0.5 - 0.5 * 1.25) / 1.6,
        ),
    ],
)
def test_eqs_1_5_13_and_14(algorithm, links, expected):
    value = estimate(algorithm, dataset(TASTES, links), BASELINES).value
    assert value == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(("enemy", "mirrored", "expected"), [(5, 3, 6.6 / 1.8), (1, 5, 7.8 / 1.8)])
def test_eqs_6_to_8(enemy, mirrored, expected):
    data = dataset(rated_k(b=5, c=2, d=enemy), {"ab": 0.8, "ac": 0.4, "ad": -0.6})
    assert rec.TrustWeighted().predict(data, PAIR) == pytest.approx([expected])
    rows = rec.TrustWeighted().contributions(*asked(data))
    assert data.users.labels[rows.person].tolist() == ["b", "d", "c"]
    assert rows.mirrored.tolist() == [False, True, False]
    assert rows.value[:, 0] == pytest.approx([5, mirrored, 2])
    assert rows.share[:, 0] == pytest.approx(np.array([0.8, 0.6, 0.4]) / 1.8)


def test_eqs_9_to_11():
    # Centred, p and q rate k, x and y alike, so both similarities are 1 / (1 + e^-1).
    ratings = {"p": {"k": 5, "x": 5, "y": 5, "z": 1}, "q": {"k": 1, "x": 1, "y": 1, "z": 5}}
    data = dataset({**ratings, "a": {"x": 2, "y": 3, "z": 5}}, {"ap": 0.5})
    theta = 0.5 / (1 + math.exp(-1))
    assert estimate(rec.RandomPropagation(), data).value == pytest.approx(5 - theta * 2.5)
    assert (1 - theta) * 0.5 == pytest.approx(0.317, abs=1e-3)
    assert estimate(rec.RandomPropagation(gamma=0.31), data).value > 4
    assert estimate(rec.RandomPropagation(gamma=0.32), data) == pytest.approx((2.5, 2, 0.25))


@pytest.mark.parametrize(
    ("ratings", "links", "depth", "expected"),
    [
        (rated_k(c=4), {"ab": 1, "bc": 0.1}, 1, math.nan),
        (rated_k(c=4), {"ab": 1, "bc": 0.1}, 2, 4),
        (rated_k(b=2, c=4), {"ab": 1, "bc": 1}, 2, 2),  # a rater asks nobody
        (rated_k(b=2), {"ab": -1}, 2, math.nan),  # no trusted mean to mirror about
        (rated_k(b=2, d=5), {"ab": 1, "ac": -1, "cd": 1}, 3, 2),  # an enemy's friend is unheard
        (rated_k(a=5), {"ab": 1, "ba": 1}, 4, math.nan),  # the user's rating never returns
        (rated_k(b=2), {"ba": 1}, 2, math.nan),  # links have a direction
    ],
)
def test_whose_ratings_count(ratings, links, depth, expected):
    value = rec.TrustWeighted(depth).predict(dataset(ratings, links), PAIR)
    assert value == pytest.approx([expected], nan_ok=True)


def test_one_rater_heard_along_many_paths_counts_once():
    links = {"ab": 1, "ac": 0.5, "ad": 0.5, "bz": 1, "cz": 1, "dz": 1}
    data = dataset(rated_k(z=4), links)
    assert estimate(rec.TrustWeighted(), data) == pytest.approx((4, 1, 0))
    (path,) = rec.TrustWeighted().contributions(*asked(data)).path
    assert data.users.labels[path].tolist() == ["a", "b", "z"]
    data = dataset(rated_k(z=4, y=2), links | {"ay": 2 / 3})
    assert estimate(rec.TrustWeighted(), data) == pytest.approx((3.5, 1.6, 0.75))


def test_the_neighbour_limit_keeps_ties():
    data = dataset(rated_k(b=5, c=2, d=3, e=1), {"ab": 1, "ac": 0.5, "ad": 0.5, "ae": 0.25})
    assert estimate(rec.TrustWeighted(neighbours=2), data).value == pytest.approx(7.5 / 2)


def test_a_hub_and_a_crowd_of_bystanders():
    people = np.arange(1, 100_001)
    ratings = pd.DataFrame({"user": people, "item": people > 5000, "rating": 1 + people % 5})
    data = bt.Dataset(ratings, pd.DataFrame({"source": 0, "target": people[:5000]}))
    pairs = pd.DataFrame({"user": 0, "item": [False, True]})
    for algorithm in rec.TrustWeighted(), rec.RandomPropagation(), rec.Combinatorial():
        assert algorithm.predict(data, pairs) == pytest.approx([3, math.nan], nan_ok=True)


@pytest.mark.parametrize("measure", ["pearson", "msd"])
def test_eq_1_equals_surprise(measure):
    surprise = pytest.importorskip("surprise")
    rng = np.random.default_rng(0)
    user, item = np.nonzero(rng.random((60, 40)) < 0.5)
    table = pd.DataFrame({"user": user, "item": item, "rating": rng.uniform(1, 5, len(user))})
    test, train = table[::5], table.drop(table.index[::5])
    options = {"name": measure, "min_support": 3}
    peer = surprise.KNNBaseline(k=5, sim_options=options, verbose=False)
    peer.fit(surprise.Dataset.load_from_df(train, surprise.Reader()).build_full_trainset())
    expected = [peer.predict(*pair).est for pair in zip(test.user, test.item, strict=True)]
    ours = rec.UserCF(neighbours=5, similarity=measure, min_common=3)
    assert ours.predict(bt.Dataset(train, scale=(1, 5)), test) == pytest.approx(expected, abs=1e-5)
