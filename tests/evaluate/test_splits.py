import numpy as np
import pandas as pd
import pytest

import bayestrust as bt
from bayestrust.evaluate import split

DATA = bt.datasets.simulate(seed=1, users=60)


def dataset(rows, **options):
    return bt.Dataset(pd.DataFrame(rows, columns=["user", "item", "rating"]), **options)


def test_the_default_split_is_the_stated_permutation():
    fold = np.random.default_rng(0).permutation(len(DATA)) % 5
    for number, part in enumerate(split(DATA)):
        assert part.test.equals(DATA.ratings[fold == number].reset_index(drop=True))
        assert part.train.ratings.equals(DATA.ratings[fold != number].reset_index(drop=True))
        assert not hasattr(part.train, "truth")


def test_whole_users_are_held_out_and_keep_their_links():
    parts = split(DATA, "users", 3)
    assert sorted(np.concatenate([part.rows for part in parts])) == list(range(len(DATA)))
    for part in parts:
        assert not set(part.test["user"]) & set(part.train.ratings["user"])
        assert len(part.train.links) == len(DATA.links)


@pytest.mark.parametrize("times", [range(12), [0] * 9 + [1, 2, 3], [0, 1, 2] + [3] * 9])
def test_a_split_by_time_knows_nothing_of_the_future(times):
    ratings = pd.DataFrame({"user": range(12), "item": 0, "rating": [1, 2] * 6, "time": times})
    links = pd.DataFrame({"source": range(11), "target": 11, "time": range(11)})
    parts = split(bt.Dataset(ratings[::-1], links), "time", 3)
    assert len(parts) == 3
    for part in parts:
        start = part.test["time"].min()
        assert len(part.train) == (ratings["time"] < start).sum() > 0
        assert len(part.train.links) == start


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "time"}, "time column"),
        ({"by": "item"}, "by must be"),
        ({"folds": 1}, "at least 2"),
        ({"by": "users", "folds": 3}, "the data has 2"),
    ],
)
def test_impossible_splits_are_refused(options, message):
    with pytest.raises(bt.InputError, match=message):
        split(dataset([("a", "x", 1), ("a", "y", 2), ("b", "x", 3)]), **options)
