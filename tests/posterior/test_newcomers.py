"""Users and items with no ratings, or a few, where all the known ones are active."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import bayestrust as bt

PRIORS = bt.Priors(rank=2, features=8)


@pytest.fixture(scope="module")
def ratings():
    """Busy users are harsher and popular items better, so zero activity would be an extreme."""
    rng = np.random.default_rng(0)
    busy, popular = rng.uniform(-1, 1, (2, 200))
    user, item = np.nonzero(rng.random((200, 200)) < 0.25 * np.exp(np.add.outer(busy, popular) / 2))
    biases = np.array([-0.7 * busy, 0.7 * popular]) + rng.normal(0, 0.3, (2, 200))
    mean = biases[0, user] + biases[1, item]
    cutpoints = np.array([-1.5, -0.5, 0.5, 1.5])
    rating = 1 + np.searchsorted(cutpoints, rng.normal(mean))
    expected = 1 + norm.sf(cutpoints, mean[:, None]).sum(axis=1)
    table = pd.DataFrame({"user": user, "item": item, "rating": rating, "expected": expected})
    return table.sample(frac=1, random_state=0)


def fitted(table, algorithm=None):
    data, priors = bt.Dataset(table.drop(columns="expected")), None if algorithm else PRIORS
    return bt.fit(data, algorithm, priors=priors, thin=3, progress=False)


def check(fit, test):
    """The mean error is within three standard errors of 0, and both intervals cover."""
    found = fit.predict(test)
    assert abs((found["mean"] - test["expected"]).mean()) < 0.15
    assert 0.8 < test["expected"].between(found["lower"], found["upper"]).mean() < 0.98
    held = test["rating"].between(found["rating_lower"], found["rating_upper"])
    assert held.mean() == pytest.approx(found["rating_mass"].mean(), abs=0.02)
    return np.sqrt(np.mean((found["mean"] - test["expected"]) ** 2))


@pytest.mark.parametrize("algorithm", [None, bt.recommend.UserCF()], ids=["default", "algorithm"])
def test_a_newcomer_is_like_the_known_ones(ratings, algorithm):
    new_user, new_item = ratings["user"] < 60, ratings["item"] < 60
    fit = fitted(ratings[~new_user & ~new_item], algorithm)
    for test in (ratings[new_user & ~new_item], ratings[new_item & ~new_user]):
        check(fit, test)
    why = fit.explain(0, 100)
    assert why.parts["contribution"].iloc[0] == pytest.approx(ratings["rating"].mean(), abs=0.15)
    assert abs(why.parts.set_index("part").loc["user", "contribution"]) < 0.15


@pytest.mark.parametrize("side", ["user", "item"])
def test_three_ratings_help_alike_in_a_fit_and_in_an_update(ratings, side):
    is_new = ratings[side] < 60
    is_given = is_new & (ratings.groupby(side).cumcount() < 3)
    test, without = ratings[is_new & ~is_given], fitted(ratings[~is_new])
    by_update = check(without.update(ratings[is_given].drop(columns="expected")), test)
    by_fit = check(fitted(ratings[~is_new | is_given]), test)
    assert max(by_update, by_fit) < 0.9 * check(without, test)


def test_a_newcomer_who_picks_an_item_is_like_its_other_raters():
    """Harsh users rate many items of one kind, and generous users few of another."""
    rng = np.random.default_rng(0)
    pairs = [(u, i) for u in range(40) for i in rng.choice(40, 30, replace=False)]
    pairs += [(u, 40 + i) for u in range(40, 160) for i in rng.choice(40, 10, replace=False)]
    pairs += [(u, 80 + i) for u in range(160) for i in range(5)]
    table = pd.DataFrame(pairs, columns=["user", "item"]).assign(expected=0)
    table["rating"] = np.rint(rng.normal(np.where(table["user"] < 40, 2, 4), 0.6)).clip(1, 5)
    found = fitted(table).predict(pd.DataFrame({"user": "new", "item": range(80)}))["mean"]
    assert found[:40].mean() == pytest.approx(2, abs=0.3)
    assert found[40:].mean() == pytest.approx(4, abs=0.3)


def test_the_rank_follows_the_density_and_the_fit_says_so():
    worlds = [bt.datasets.simulate(users=60, items=60, ratings=n, links=0) for n in (150, 2300)]
    with pytest.warns(bt.ConvergenceWarning):
        sparse, dense = (bt.fit(world, draws=8, thin=1) for world in worlds)
    assert sparse.options.priors.rank <= 7 and dense.options.priors.rank >= 12
    assert f"Rank {dense.options.priors.rank}," in repr(dense)
