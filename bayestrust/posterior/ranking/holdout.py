"""Splits of the data into picks that the ranker knows and picks that it learns to predict."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bayestrust.data.dataset import Dataset
from bayestrust.data.sparse import Rows

_MAX_USERS = 4000  # with ratings, and as many without, in one random split
_MAX_ROUNDS = 3  # data with few users is split at random several times
_COLD_START_SHARE = 0.1  # the share of users whose ratings are all held out
_HELD_OUT_SHARE = 0.2  # the share of another user's ratings that is held out

_HORIZON = 0.05  # the share of all picks that is predicted from one cut in time
_FEWEST_CUTS, _MOST_CUTS = 2, 10
_PICKS_IN_ALL_CUTS = 1_200_000  # larger data is cut less often
_MIN_KNOWN_SHARE = 0.25  # of all picks, before a cut
_MIN_LATER_PICKS = 50
_MAX_LATER_USERS = 7000, 4000  # without ratings and with some, over all cuts
_STARTER_SHARE = 0.3  # of the users who arrive after a cut, these have their first picks known
_MAX_STARTING_PICKS = 10


class PickSplit(NamedTuple):
    """Known picks, and the hidden picks of some users."""

    known: Dataset
    hidden: Rows  # by user
    groups: tuple[np.ndarray, ...]  # the users to predict: without known picks, and with some


def random_holdouts(data: Dataset, rng: np.random.Generator) -> Iterator[PickSplit]:
    """Hide all the picks of some users, and a share of the picks of others."""
    count = np.diff(data.by_user.start)
    chance_of_split = (1 - _HELD_OUT_SHARE**count - (1 - _HELD_OUT_SHARE) ** count).clip(0)
    for _ in range(int(np.clip(2 * _MAX_USERS // max(chance_of_split.sum(), 1), 1, _MAX_ROUNDS))):
        raters = rng.permutation(np.flatnonzero(count))
        cold, others = np.split(raters, [min(int(_COLD_START_SHARE * len(raters)), _MAX_USERS)])
        chance = np.zeros(len(data.users), np.float32)
        chance[cold] = 1
        chance[others[chance_of_split[others].cumsum() <= _MAX_USERS]] = _HELD_OUT_SHARE
        is_hidden = rng.random(len(data), np.float32) < chance[data.user]
        yield _holdout(data.select(~is_hidden), data.select(is_hidden))


def has_later_picks(data: Dataset) -> bool:
    """Whether the data has times, and enough picks after the cuts to learn from."""
    return data.time is not None and len(data) - _cuts(np.sort(data.time))[-1] >= _MIN_LATER_PICKS


def later_holdouts(data: Dataset, rng: np.random.Generator) -> Iterator[PickSplit]:
    """Cut the data at several times, the latest first, and hide the picks that come next."""
    assert data.time is not None
    order = np.argsort(data.time, kind="stable")
    time = data.time[order]
    periods = list(pairwise(_cuts(time)))
    for end, cut in periods:
        earlier, later = order[:cut], order[cut:end]
        is_start = _starting_picks(data.user[later], data.user[earlier], rng)
        known = data.select(np.r_[earlier, later[is_start]])
        known = known.replaced(time=np.r_[time[:cut], np.full(is_start.sum(), time[cut - 1])])
        # A list cannot hold an item that nobody has picked yet.
        is_hidden = ~is_start & np.isin(data.item[later], data.item[earlier], kind="table")
        holdout = _holdout(known, data.select(later[is_hidden]))
        limits = zip(holdout.groups, _MAX_LATER_USERS, strict=True)
        groups = (rng.permutation(users)[: most // len(periods)] for users, most in limits)
        yield holdout._replace(groups=tuple(groups))


def _cuts(time: np.ndarray) -> list[int]:
    """Falling positions in sorted times, from their end. None parts two picks of one moment."""
    cuts, step = [len(time)], math.ceil(_HORIZON * len(time))
    for _ in range(np.clip(_PICKS_IN_ALL_CUTS // max(len(time), 1), _FEWEST_CUTS, _MOST_CUTS)):
        cut = int(np.searchsorted(time, time[max(cuts[-1] - step, 0)]))
        if cut < _MIN_KNOWN_SHARE * len(time):
            break
        cuts.append(cut)
    return cuts


def _starting_picks(user: np.ndarray, earlier: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A mask of the first few picks of some new users, of picks that are in time order.

    A cut seldom falls within a user's first visit, and yet lists are often wanted just then.
    """
    users, index, count = np.unique(user, return_inverse=True, return_counts=True)
    is_starter = ~np.isin(users, earlier, kind="table") & (rng.random(len(users)) < _STARTER_SHARE)
    shown = is_starter * np.ceil(rng.random(len(users)) * (count - 1).clip(0, _MAX_STARTING_PICKS))
    place = np.argsort(np.argsort(index, kind="stable")) - (count.cumsum() - count)[index]
    return place < shown[index]


def _holdout(known: Dataset, hidden: Dataset) -> PickSplit:
    has_known, has_hidden = (np.diff(part.by_user.start) > 0 for part in (known, hidden))
    groups = (np.flatnonzero(has_hidden & in_group) for in_group in (~has_known, has_known))
    return PickSplit(known, hidden.by_user, tuple(users.astype(np.int32) for users in groups))
