"""Recommendations from similar users: eqs. 1 and 5 of Gao, Baras and Golbeck (2015)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayestrust.core.checks import check_choice, check_count, check_range
from bayestrust.core.compiled import kernel
from bayestrust.core.errors import InputError
from bayestrust.data import similarity as sim
from bayestrust.data.search import Matches, find_entries, top_k_threshold
from bayestrust.data.sparse import Rows
from bayestrust.recommend.base import Algorithm
from bayestrust.recommend.inputs import Inputs
from bayestrust.recommend.limits import check_neighbours, neighbour_limit
from bayestrust.recommend.votes import Votes

_MEASURES = {"pearson": sim.PEARSON, "msd": sim.MSD}


class _SimilarityRule(NamedTuple):
    measure: int
    min_common: int
    max_neighbours: int


class _SimilarityBuffers(NamedTuple):
    """Working space for comparing one user with others. The first two are 0 between users."""

    sums: np.ndarray  # (users, N_SUMS)
    similarity: np.ndarray  # per user
    touched: np.ndarray  # the users whose sums are in use
    matches: Matches


@dataclass(frozen=True, kw_only=True)
class UserCF(Algorithm):
    """User-based collaborative filtering with baselines (eq. 1 of Gao et al.).

    The prediction for user i and item k is b_ik + sum s_ij (r_jk - b_jk) / sum s_ij, where b is
    the baseline and s the similarity. The sums run over the item's raters j who are most similar
    to the user and have s > 0.

    Parameters
    ----------
    neighbours : int or None, default 40
        How many of the most similar raters count; None means all. Ties for the last place are kept.
    similarity : {"pearson", "msd"}, default "pearson"
        Pearson's correlation over the common items, or 1 / (1 + mean squared difference).
    min_common : int, default 1
        The number of items that a rater must share with the user.

    References
    ----------
    P. Gao, J. S. Baras and J. Golbeck (2015). Trust-aware Social Recommender System Design.
    ICISSP 2015 Doctoral Consortium.

    Examples
    --------
    Users b and c rate as a does, and gave 4 and 2 to k.

    >>> import pandas as pd
    >>> import bayestrust as bt
    >>> ratings = pd.DataFrame(
    ...     {"user": list("aabbbccc"), "item": list("xyxykxyk"), "rating": [1, 5, 1, 5, 4, 1, 5, 2]}
    ... )
    >>> pairs = pd.DataFrame({"user": ["a"], "item": ["k"]})
    >>> bt.recommend.UserCF().predict(bt.Dataset(ratings, scale=(1, 5)), pairs).round(2)
    array([3.])
    """

    neighbours: int | None = 40
    similarity: str = "pearson"
    min_common: int = 1

    def __post_init__(self) -> None:
        check_neighbours(self.neighbours)
        check_choice(self.similarity, _MEASURES, "similarity")
        check_count(self.min_common, "min_common")

    def _votes(self, inputs: Inputs, user: np.ndarray, item: np.ndarray) -> Votes:
        data = inputs.data
        limit = neighbour_limit(self.neighbours)
        rule = _SimilarityRule(_MEASURES[self.similarity], int(self.min_common), limit)
        # NumPy's zeros cost nothing until they are touched; a kernel's would be written out.
        buffers = _SimilarityBuffers(
            sums=np.zeros((len(data.users), sim.N_SUMS)),
            similarity=np.zeros(len(data.users)),
            touched=np.empty(len(data.users) + 1, np.int32),
            matches=Matches.room_for(data.by_user, user),
        )
        pair, at, weight = _nearest_raters(data.by_user, data.by_item, user, item, rule, buffers)
        person = data.by_item.column[at]
        ratings = data.by_item.value[at].astype(np.float32)[:, None]
        weights = np.repeat(weight[:, None], inputs.draws, axis=1)
        value = shift_to_user(inputs, ratings, person, user[pair])
        return Votes.single(pair, person, item[pair], weights, value)


@dataclass(frozen=True, kw_only=True)
class DistrustFiltered(UserCF):
    """User-based collaborative filtering without the distrusted neighbours (eq. 5 of Gao et al.).

    The neighbours are chosen as in `UserCF`, and then filtered by the user's direct links. A
    neighbour to whom the user has no link passes the filter.

    Parameters
    ----------
    neighbours : int or None, default 40
        How many of the most similar raters count; None means all. Ties for the last place are kept.
    similarity : {"pearson", "msd"}, default "pearson"
        Pearson's correlation over the common items, or 1 / (1 + mean squared difference).
    min_common : int, default 1
        The number of items that a rater must share with the user.
    eta : float, default 0
        A similar rater to whom the user's link weighs less than this is left out. From -1 to 1.
    weighted : bool, default False
        Whether a neighbour counts by link weight times similarity, instead of similarity alone.
    neutral : float, default 0.5
        With `weighted`, the weight that stands in for a missing link. From 0 to 1.

    References
    ----------
    P. Gao, J. S. Baras and J. Golbeck (2015). Trust-aware Social Recommender System Design.
    ICISSP 2015 Doctoral Consortium.

    Examples
    --------
    Users b and c rate as a does, and gave 4 and 2 to k, but a distrusts c.

    >>> import pandas as pd
    >>> import bayestrust as bt
    >>> ratings = pd.DataFrame(
    ...     {"user": list("aabbbccc"), "item": list("xyxykxyk"), "rating": [1, 5, 1, 5, 4, 1, 5, 2]}
    ... )
    >>> pairs = pd.DataFrame({"user": ["a"], "item": ["k"]})
    >>> links = pd.DataFrame({"source": ["a"], "target": ["c"], "weight": [-1]})
    >>> data = bt.Dataset(ratings, links, scale=(1, 5))
    >>> bt.recommend.DistrustFiltered().predict(data, pairs).round(2)
    array([3.94])
    """

    eta: float = 0.0
    weighted: bool = False
    neutral: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self.eta, "eta", -1, 1)
        check_range(self.neutral, "neutral", 0, 1)
        if not isinstance(self.weighted, bool):
            raise InputError(f"weighted must be True or False; got {self.weighted!r}")

    def _votes(self, inputs: Inputs, user: np.ndarray, item: np.ndarray) -> Votes:
        votes = super()._votes(inputs, user, item)
        link = find_entries(inputs.data.links.outgoing, user[votes.pair], votes.person)
        linked = link >= 0
        trust = inputs.weights[link[linked]]
        factor = (trust >= np.float32(self.eta)) * (trust.clip(0) if self.weighted else 1)
        if self.weighted:
            votes.weight[~linked] *= self.neutral
        votes.weight[linked] *= factor
        return votes._replace(links=link[:, None])


def shift_to_user(
    inputs: Inputs, rating: np.ndarray, rater: np.ndarray, user: np.ndarray
) -> np.ndarray:
    """Rater j's rating on user i's baseline: b_ik + r_jk - b_jk, where the item's bias cancels."""
    value = inputs.user_baseline.take(user, axis=0)
    value -= inputs.user_baseline.take(rater, axis=0)
    value += rating
    return value


@kernel
def _nearest_raters(
    by_user: Rows,
    by_item: Rows,
    user: np.ndarray,
    item: np.ndarray,
    rule: _SimilarityRule,
    buffers: _SimilarityBuffers,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The set S(k; i) of eq. 1 for each pair, as (pair, position in `by_item`, similarity).

    Consecutive pairs with the same user share one computation of the similarities.
    """
    sums, similarity = buffers.sums, buffers.similarity
    capacity = 0
    for asked in item:
        capacity += by_item.start[asked + 1] - by_item.start[asked]
    pairs, positions = np.empty(capacity, np.int32), np.empty(capacity, np.int64)
    weights, score = np.empty(capacity, np.float32), np.empty(len(similarity))
    size = first = 0
    while first < len(user):
        current, last = user[first], first
        while last < len(user) and user[last] == current:
            last += 1
        count = _overlap_with_raters(by_user, by_item, current, item[first:last], buffers)
        others = buffers.touched[:count]
        for other in others:
            if other != current and sums[other, sim.COUNT] >= rule.min_common:
                similarity[other] = sim.similarity(sums, other, rule.measure)
            sim.clear(sums, other)
        for pair in range(first, last):
            start = by_item.start[item[pair]]
            raters = by_item.column[start : by_item.start[item[pair] + 1]]
            for n in range(len(raters)):
                score[n] = similarity[raters[n]]
            threshold = top_k_threshold(score[: len(raters)], rule.max_neighbours)
            threshold = max(threshold, 1e-300)  # only positive similarities count
            for n in range(len(raters)):
                if score[n] >= threshold:
                    pairs[size], positions[size], weights[size] = pair, start + n, score[n]
                    size += 1
        for other in others:
            similarity[other] = 0.0
        first = last
    return pairs[:size], positions[:size], weights[:size]


@kernel
def _overlap_with_raters(
    by_user: Rows, by_item: Rows, user: int, items: np.ndarray, buffers: _SimilarityBuffers
) -> int:
    """Fill the user's sums with the raters of `items`, or with everyone if that is quicker.

    Returns how many users are listed in `buffers.touched`.
    """
    sums, touched, matches = buffers.sums, buffers.touched, buffers.matches
    budget = sim.cost_of_overlap_with_all(by_user, by_item, user)
    own_length = by_user.start[user + 1] - by_user.start[user]
    for item in items:
        for rater in by_item.column[by_item.start[item] : by_item.start[item + 1]]:
            budget -= own_length + by_user.start[rater + 1] - by_user.start[rater]
            if budget < 0:
                return sim.overlap_with_all(by_user, by_item, user, sums, touched)
    count = 0
    for item in items:
        for rater in by_item.column[by_item.start[item] : by_item.start[item + 1]]:
            if sums[rater, sim.COUNT] == 0:
                sim.overlap_with_one(by_user, user, rater, sums, rater, matches)
                touched[count] = rater
                count += sums[rater, sim.COUNT] > 0
    return count
