"""Ways to hold ratings out: at random, by time, or by whole users."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayestrust.core.checks import check_choice, check_count, check_seed
from bayestrust.core.errors import InputError
from bayestrust.data.dataset import Dataset, check_data
from bayestrust.data.links import Links
from bayestrust.data.scale import Scale

SPLITS = ("random", "time", "users")
COLD = 5  # a user with fewer training ratings than this is cold


@dataclass(frozen=True, eq=False, repr=False)
class Split:
    """One fold of a data set: `train` is a Dataset, and `test` a table of ratings.

    Attributes
    ----------
    data : Dataset
        The whole data set.
    rows : ndarray
        The positions of the test ratings in `data`.
    start : number, date or None
        In a split by time, the first moment that `train` knows nothing of.
    """

    data: Dataset
    rows: np.ndarray
    start: np.generic | None = None

    @cached_property
    def train(self) -> Dataset:
        """The ratings and links to train on, with all the ids of the whole data set."""
        data = self.data
        if self.start is None or data.time is None:
            train = data.without(self.rows)
        else:
            train = data.select(data.time < self.start).replaced(
                links=_links_before(data.links, self.start)
            )
        if not data.scale.continuous:
            return train
        # The bins of a continuous scale are learned too.
        return train.replaced(scale=Scale.infer(train.rating, (data.scale.low, data.scale.high)))

    @cached_property
    def test(self) -> pd.DataFrame:
        """The held-out ratings: a table of user, item and rating."""
        return self.data.select(self.rows).ratings

    @cached_property
    def cold_users(self) -> np.ndarray:
        """For each user code, whether the user has fewer than five training ratings."""
        return np.bincount(self.train.user, minlength=len(self.data.users)) < COLD

    def __repr__(self) -> str:
        return f"Split({len(self.train):,} ratings to train on, {len(self.rows):,} to test on)"


def split(data: Dataset, by: str = "random", folds: int = 5, seed: int = 0) -> list[Split]:
    """Cut the ratings into folds. Every training set keeps all the ids, and the links.

    Parameters
    ----------
    data : Dataset
        The ratings, and any links.
    by : {"random", "time", "users"}
        "random" gives row r to fold `default_rng(seed).permutation(n)[r] % folds`, and "users"
        deals out whole users in the same way. "time" cuts `folds + 1` periods with equal numbers
        of ratings. Each period but the first is tested on the ratings and dated links before it.
    folds : int
        Number of folds.
    seed : int
        Seed of the random numbers.

    Returns
    -------
    list of Split
        Each has a `train` Dataset and a `test` table.

    Examples
    --------
    >>> import bayestrust as bt
    >>> split(bt.datasets.simulate(seed=0))[0]
    Split(9,600 ratings to train on, 2,400 to test on)
    """
    check_data(data)
    data.links.refuse_learned("Learn it inside each fold, in a function of the training Dataset")
    check_choice(by, SPLITS, "by")
    check_count(folds, "folds", 1 if by == "time" else 2)
    check_seed(seed)
    if by == "time":
        return _by_time(data, folds)
    # What is dealt into the folds: single ratings, or users with all of their ratings.
    unit = np.arange(len(data)) if by == "random" else pd.factorize(data.user)[0]
    units = int(unit.max(initial=-1)) + 1
    if units < folds:
        what = "ratings" if by == "random" else "users who rate"
        raise InputError(f"{folds:,} folds need as many {what}; the data has {units:,}")
    fold = deal(units, folds, seed)[unit]
    return [Split(data, np.flatnonzero(fold == k)) for k in range(folds)]


def deal(count: int, folds: int = 5, seed: int = 0) -> np.ndarray:
    """The fold of each of `count` things."""
    return np.random.default_rng(seed).permutation(count) % folds


def _by_time(data: Dataset, folds: int) -> list[Split]:
    if data.time is None:
        raise InputError("a split by time needs ratings with a time column")
    times = np.sort(data.time)
    # Periods start at distinct times, so that ratings of one time stay in one period.
    moments, steps = np.unique(times), np.arange(1, folds + 1)
    if len(moments) <= folds:
        raise InputError(
            f"{folds:,} folds by time need {folds + 1:,} distinct times; "
            f"the data has {len(moments):,}"
        )
    wanted = np.searchsorted(moments, times[steps * len(times) // (folds + 1)])
    # Where tied times would give two periods one start, later starts move up to the next times.
    offset = np.maximum.accumulate(wanted - steps).clip(0, len(moments) - 1 - folds)
    starts = moments[steps + offset]
    period = np.searchsorted(starts, data.time, side="right") - 1
    return [Split(data, np.flatnonzero(period == k), start) for k, start in enumerate(starts)]


def _links_before(links: Links, moment: np.generic) -> Links:
    if links.time is None:
        return links
    if (links.time.dtype.kind == "M") != (moment.dtype.kind == "M"):
        raise InputError("time holds dates in one of ratings and trust, and numbers in the other")
    return links.select(links.time < moment)
