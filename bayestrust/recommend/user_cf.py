"""Recommendations from similar users: eqs. 1 and 5 of Gao, Baras and Golbeck (2015)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayestrust.core.checks import check_choice, check_count
from bayestrust.core.compiled import kernel
from bayestrust.core.errors import InputError
from bayestrust.data import similarity as sim
from bayestrust.data.search import find_entries, top_k_threshold
from bayestrust.data.sparse import Rows
from bayestrust.recommend.base import Algorithm, as_limit, check_neighbours, check_range
from bayestrust.recommend.inputs import Inputs
from bayestrust.recommend.votes import Votes

_MEASURES = {"pearson": sim.PEARSON, "msd": sim.MSD}


@dataclass(frozen=True, kw_only=True)
class UserCF(Algorithm):
    """User-based collaborative filtering (eq. 1): b_ik + sum s_ij (r_jk - b_jk) / sum s_ij.

    The sums run over the `neighbours` raters most similar to the user, among those who share
    `min_common` items with her and have s > 0. `similarity` is "pearson", or "msd" for
    1 / (1 + mean squared difference).
    """

    neighbours: int | None = 40
    similarity: str = "pearson"
    min_common: int = 1

    def __post_init__(self) -> None:
        check_neighbours(self.neighbours, "neighbours")
        check_choice(self.similarity, _MEASURES, "similarity")
        check_count(self.min_common, "min_common")

    def votes(self, inputs: Inputs, user: np.ndarray, item: np.ndarray) -> Votes:
        data = inputs.data
        rule = _MEASURES[self.similarity], int(self.min_common), as_limit(self.neighbours)
        # NumPy's zeros cost nothing until they are touched; a kernel's would be written out.
        blank = np.zeros((len(data.users), sim.N_SUMS)), np.zeros(len(data.users))
        pair, at, weight = _most_similar(data.by_user, data.by_item, user, item, rule, blank)
        person = data.by_item.column[at]
        ratings = data.by_item.value[at].astype(np.float32)[:, None]
        weights = np.repeat(weight[:, None], inputs.draws, axis=1)
        value = rebased(inputs, ratings, person, user[pair])
        return Votes.single(pair, person, item[pair], weights, value)


@dataclass(frozen=True, kw_only=True)
class DistrustFiltered(UserCF):
    """Eq. 1 without the neighbours whom the user trusts less than `eta` (eq. 5).

    If `weighted`, the others count by w_ij s_ij instead of s_ij, with w_ij = `neutral` for
    someone to whom the user has no link.
    """

    eta: float = 0.0
    weighted: bool = False
    neutral: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self.eta, "eta", low=-1)
        check_range(self.neutral, "neutral")
        if not isinstance(self.weighted, bool):
            raise InputError(f"weighted must be True or False; got {self.weighted!r}")

    def votes(self, inputs: Inputs, user: np.ndarray, item: np.ndarray) -> Votes:
        votes = super().votes(inputs, user, item)
        link = find_entries(inputs.data.links.outgoing, user[votes.pair], votes.person)
        linked = link >= 0
        trust = inputs.weights[link[linked]]
        factor = (trust >= np.float32(self.eta)) * (trust.clip(0) if self.weighted else 1)
        if self.weighted:
            votes.weight[~linked] *= self.neutral
        votes.weight[linked] *= factor
        return votes._replace(links=link[:, None])


def rebased(inputs: Inputs, rating: np.ndarray, rater: np.ndarray, user: np.ndarray) -> np.ndarray:
    """b_ik + r_jk - b_jk, in which the item's baseline cancels."""
    value = inputs.user_baseline.take(user, axis=0)
    value -= inputs.user_baseline.take(rater, axis=0)
    value += rating
    return value


@kernel
def _most_similar(
    by_user: Rows,
    by_item: Rows,
    user: np.ndarray,
    item: np.ndarray,
    rule: tuple[int, int, int],
    blank: tuple[np.ndarray, np.ndarray],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """S(k; i) of each pair, as (pair, position in `by_item`, similarity)."""
    measure, min_common, limit = rule
    sums, alike = blank
    room = 0
    for k in item:
        room += by_item.start[k + 1] - by_item.start[k]
    pairs, found = np.empty(room, np.int32), np.empty(room, np.int64)
    weights = np.empty(room, np.float32)
    touched, score = np.empty(len(sums) + 1, np.int32), np.empty(len(sums))
    size = first = 0
    while first < len(user):
        i, last = user[first], first
        while last < len(user) and user[last] == i:
            last += 1
        met = touched[: _overlap(by_user, by_item, i, item[first:last], sums, touched)]
        for j in met:
            if j != i and sums[j, 0] >= min_common:
                alike[j] = sim.similarity(sums, j, measure)
            sim.clear(sums, j)
        for pair in range(first, last):
            start = by_item.start[item[pair]]
            raters = by_item.column[start : by_item.start[item[pair] + 1]]
            for n in range(len(raters)):
                score[n] = alike[raters[n]]
            least = max(top_k_threshold(score[: len(raters)], limit), 1e-300)
            for n in range(len(raters)):
                if score[n] >= least:
                    pairs[size], found[size], weights[size] = pair, start + n, score[n]
                    size += 1
        for j in met:
            alike[j] = 0.0
        first = last
    return pairs[:size], found[:size], weights[:size]


@kernel
def _overlap(
    by_user: Rows, by_item: Rows, i: int, items: np.ndarray, sums: np.ndarray, touched: np.ndarray
) -> int:
    """Add up user i against the raters of `items`, or against everyone if that is quicker."""
    steps_left = sim.meetings(by_user, by_item, i)
    own = by_user.start[i + 1] - by_user.start[i]
    for k in items:
        for j in by_item.column[by_item.start[k] : by_item.start[k + 1]]:
            steps_left -= own + by_user.start[j + 1] - by_user.start[j]
            if steps_left < 0:
                return sim.overlap_with_all(by_user, by_item, i, sums, touched)
    count = 0
    for k in items:
        for j in by_item.column[by_item.start[k] : by_item.start[k + 1]]:
            if sums[j, 0] == 0:
                sim.overlap_with_one(by_user, i, j, sums, j)
                touched[count] = j
                count += sums[j, 0] > 0
    return count
