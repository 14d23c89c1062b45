import numpy as np
import pandas as pd
import pytest

import bayestrust as bt
from bayestrust.evaluate import Split, split

DATA = bt.datasets.simulate(seed=1, users=30)
ROWS = np.arange(len(DATA))


def scores(**options):
    return bt.cross_validate(DATA, "baseline", list_users=5, **options)


@pytest.mark.parametrize(
    "form",
    [
        lambda fold: fold,
        lambda fold: fold.rows[::-1].tolist(),
        lambda fold: pd.Series(np.isin(ROWS, fold.rows)),
        lambda fold: fold.test.sample(frac=1, random_state=0),
        lambda fold: (np.setdiff1d(ROWS, fold.rows), fold.rows),
        lambda fold: [fold.train.ratings, fold.test],
    ],
)
def test_every_form_of_a_split_gives_the_scores_of_the_built_in_one(form):
    result = scores(splits=map(form, split(DATA, folds=2)))
    pd.testing.assert_frame_equal(result.table, scores(folds=2).table)
    assert "in 2 given splits" in repr(result)


def test_a_fold_trains_on_its_training_part_and_on_no_later_link():
    ratings = pd.DataFrame({"user": range(12), "item": 0, "rating": [1, 2] * 6, "time": range(12)})
    links = pd.DataFrame({"source": range(11), "target": 11, "time": range(11)})
    seen = []

    def spy(train):
        seen.append((train.time.tolist(), len(train.links)))
        return lambda pairs: np.ones(len(pairs))

    folds = [([3, 4, 5], [8, 9]), ([3, 4, 10], [8, 9])]
    bt.cross_validate(bt.Dataset(ratings, links), spy, splits=folds, n_jobs=1)
    assert seen == [([3, 4, 5], 8), ([3, 4, 10], 11)]


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        ([], "splits is empty"),
        (5, "an entry for each fold"),
        (DATA.ratings, "an entry for each fold"),
        ((ROWS[:9], ROWS[9:]), "an entry for each fold"),
        (ROWS[:9], r"one fold is \[test\]"),
        ([[0.5]], "list of positions"),
        ([[]], "holds no ratings"),
        ([ROWS], "no rating to train on"),
        ([[-1]], "the position -1"),
        ([[0], [len(DATA)]], r"splits\[1\] holds the position"),
        ([[True, False, True]], "a mask of 3 rows"),
        ([(ROWS[:9], ROWS[8:])], "trains and tests on row 8"),
        ([Split(DATA, ROWS[:9], DATA.time[20])], "trains and tests on row 0"),
        ([DATA.ratings[:2].assign(user="nobody")], "no rating by that user"),
        (split(bt.Dataset(DATA.ratings)), "another Dataset"),
    ],
)
def test_bad_splits_are_refused(splits, message):
    with pytest.raises(bt.InputError, match=message):
        scores(splits=splits)


def test_own_splits_exclude_the_options_that_make_splits():
    with pytest.raises(bt.InputError, match="leave out by"):
        scores(splits=[[0]], by="time")
