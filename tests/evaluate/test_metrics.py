import numpy as np
import pandas as pd
import pytest

import bayestrust as bt
from bayestrust.evaluate import Split, score_lists, score_ratings, split, summarise

DATA = bt.datasets.simulate(seed=1, users=60)


def dataset(rows, **options):
    return bt.Dataset(pd.DataFrame(rows, columns=["user", "item", "rating"]), **options)


def test_rating_scores_by_hand():
    rows = [("warm", k, 2) for k in range(5)] + [("warm", 9, 3), ("new", 9, 1)]
    fold = Split(dataset(rows), np.array([5, 6]))
    scores = score_ratings(fold, [2.5, 2.5], [[0.1, 0.3, 0.6]] * 2, prob=0.8)
    value = summarise(scores)["value"]
    assert value["all"].to_dict() == pytest.approx(
        {
            "reach": 1,
            "rmse": np.sqrt((0.25 + 2.25) / 2),
            "mae": 1,
            "log_loss": -np.log(0.6 * 0.1) / 2,
            "rps": (0.1**2 + 0.4**2 + 0.9**2 + 0.6**2) / 4,
            "coverage": 0.5,
            "mass": 0.9,
            "width": 1,
        }
    )
    assert value["cold", "rmse"] == 1.5


def test_differences_are_taken_where_both_answer():
    fold = split(DATA)[0]
    rating, odd = fold.test["rating"].to_numpy(), np.arange(len(fold.rows)) % 2 == 1
    gaps = score_ratings(fold, np.where(odd, rating + 1, np.nan))
    table = summarise(score_ratings(fold, rating + np.where(odd, 0.25, 3)), gaps).loc["all"]
    assert table["diff"].to_dict() == pytest.approx(
        {"reach": 1 - odd.mean(), "rmse": -0.75, "mae": -0.75}
    )
    with pytest.raises(bt.InputError, match="same rows"):
        summarise(gaps, gaps[::-1])


def test_errors_cover_when_a_users_ratings_go_together():
    rng, held = np.random.default_rng(0), []
    user = np.arange(150).repeat(rng.integers(1, 20, 150))
    for _ in range(200):
        errors = rng.normal(size=150)[user] * [[1], [0.9]] + rng.normal(size=(2, len(user)))
        first, second = (
            pd.DataFrame({"user": user, "cold": False, "squared_error": e**2}) for e in errors
        )
        row = summarise(first, second).loc["all", "rmse"]
        misses = row["value"] - 2**0.5, row["diff"] - (2**0.5 - 1.81**0.5)
        held.append(np.abs(misses) < 1.645 * row[["se", "diff_se"]].to_numpy(float))
    assert np.mean(held, axis=0) == pytest.approx([0.9, 0.9], abs=0.05)


def test_list_scores_by_hand():
    rows = [
        ("a", "x", 5),
        ("a", "y", 4),
        ("a", "z", 5),
        ("a", "w", 1),
        ("b", "x", 1),
        ("c", "x", 5),
    ]
    fold = Split(dataset([*rows, ("d", "x", 3)]), np.arange(6))
    lists = pd.DataFrame({"user": list("aaaab"), "item": list("wwyxx")})
    scores = score_lists(fold, lists, n=2, users=["a", "b", "c"])
    second = 1 / np.log2(3)
    assert scores["recall"].tolist() == pytest.approx([0.5, np.nan, 0], nan_ok=True)
    assert scores["ndcg"][0] == pytest.approx(second / (1 + second))
    assert summarise(scores).loc[("all", "recall"), ["value", "n"]].tolist() == [0.25, 2]


@pytest.mark.parametrize(
    ("mean", "probabilities", "message"),
    [
        ([1], None, "shape"),
        ([1, np.inf], None, "infinite in row 1"),
        (["a", "b"], None, "must be numbers"),
        ([1, 1], [[0.5, 0.5], [0.5, 0.9]], "row 1"),
        ([1, 1], [[np.nan, 1], [0.5, 0.5]], "row 0"),
    ],
)
def test_bad_predictions_are_refused(mean, probabilities, message):
    fold = Split(dataset([("a", "x", 1), ("a", "y", 2), ("b", "x", 2)]), np.arange(2))
    with pytest.raises(bt.InputError, match=message):
        score_ratings(fold, mean, probabilities)
