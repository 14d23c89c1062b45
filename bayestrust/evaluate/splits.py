"""Ways to hold ratings out: at random, by time, or by whole users."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayestrust.core.checks import check_choice, check_count
from bayestrust.core.errors import InputError
from bayestrust.data.dataset import Dataset, check_data
from bayestrust.data.links import Links
from bayestrust.data.scale import Scale

SPLITS = ("random", "time", "users")
COLD = 5  # a user with fewer training ratings than this is cold


@dataclass(frozen=True, eq=False, repr=False)
class Split:
    """One fold: `train` is a Dataset, and `test` a table of user, item and rating."""

    data: Dataset
    rows: np.ndarray  # the positions of the test ratings in `data`
    start: np.generic | None = None  # by time: nothing from this moment on is known

    @cached_property
    def train(self) -> Dataset:
        data = self.data
        if self.start is None or data.time is None:
            train = data.without(self.rows)
        else:
            train = data.select(data.time < self.start).replaced(
                links=_before(data.links, self.start)
            )
        if not data.scale.continuous:
            return train
        # The bins of a continuous scale are learned too.
        return train.replaced(scale=Scale.infer(train.rating, (data.scale.low, data.scale.high)))

    @cached_property
    def test(self) -> pd.DataFrame:
        return self.data.select(self.rows).ratings

    @cached_property
    def cold_users(self) -> np.ndarray:
        """A mask over the user codes."""
        return np.bincount(self.train.user, minlength=len(self.data.users)) < COLD

    def __repr__(self) -> str:
        return f"Split({len(self.train):,} ratings to train on, {len(self.rows):,} to test on)"


def split(data: Dataset, by: str = "random", folds: int = 5, seed: int = 0) -> list[Split]:
    """Cut the ratings into folds. Every training set keeps all ids, and the links.

    "random" gives row r to fold `default_rng(seed).permutation(n)[r] % folds`, and "users" deals
    out whole users in the same way. "time" cuts `folds + 1` periods of equal counts, and tests each
    but the first on what came before it, dated links included.

    >>> import bayestrust as bt
    >>> split(bt.datasets.simulate(seed=0))[0]
    Split(9,600 ratings to train on, 2,400 to test on)
    """
    check_data(data)
    data.links.refuse_learned("Learn it inside each fold, in a function of the training Dataset")
    check_choice(by, SPLITS, "by")
    check_count(folds, "folds", 1 if by == "time" else 2)
    check_count(seed, "seed", 0)
    if by == "time":
        return _by_time(data, folds)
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
    # Ratings of one moment stay in one period, and every period has a moment of its own.
    moments, steps = np.unique(times), np.arange(1, folds + 1)
    if len(moments) <= folds:
        raise InputError(
            f"{folds:,} folds by time need {folds + 1:,} distinct times; "
            f"the data has {len(moments):,}"
        )
    wanted = np.searchsorted(moments, times[steps * len(times) // (folds + 1)])
    slack = np.maximum.accumulate(wanted - steps).clip(0, len(moments) - 1 - folds)
    starts = moments[steps + slack]
    period = np.searchsorted(starts, data.time, side="right") - 1
    return [Split(data, np.flatnonzero(period == k), start) for k, start in enumerate(starts)]


def _before(links: Links, moment: np.generic) -> Links:
    if links.time is None:
        return links
    if (links.time.dtype.kind == "M") != (moment.dtype.kind == "M"):
        raise InputError("time holds dates in one of ratings and trust, and numbers in the other")
    return links.select(links.time < moment)
