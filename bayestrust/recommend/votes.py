"""Every algorithm's estimate is a weighted mean of votes. Here votes are held and averaged."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import fast_kernel
from bayestrust.data.sparse import pair_keys

NOBODY = -1  # the person behind a plain value


class Estimate(NamedTuple):
    """An algorithm's estimates, as three float32 arrays of shape (pairs, draws).

    Attributes
    ----------
    value : numpy.ndarray
        The weighted mean of the votes, in rating units and not clipped to the scale. It is NaN
        where the algorithm has no answer.
    raters : numpy.ndarray
        The effective number of ratings, 1 / sum of squared shares; 0 without an answer.
    spread : numpy.ndarray
        The weighted variance of those ratings; 0 without an answer.
    """

    value: np.ndarray
    raters: np.ndarray
    spread: np.ndarray


class Votes(NamedTuple):
    """One row for each person who counts in a pair's estimate, in the order of the pairs."""

    pair: np.ndarray
    person: np.ndarray
    item: np.ndarray
    weight: np.ndarray  # (votes, draws), not negative
    value: np.ndarray  # (votes, draws): the rating as it counts, mirrored or shifted
    mirrored: np.ndarray  # the part of the weight that came through distrust
    links: np.ndarray  # (votes, depth): the link entries of the heaviest path, then -1
    n_ratings: np.ndarray  # the effective number of ratings that the vote averages; mostly 1
    variance: np.ndarray  # of those ratings

    @classmethod
    def single(
        cls,
        pair: np.ndarray,
        person: np.ndarray,
        item: np.ndarray,
        weight: np.ndarray,
        value: np.ndarray,
        *,
        links: np.ndarray | None = None,
    ) -> Votes:
        """Unmirrored votes of one rating each. By default they travelled along no link."""
        return cls(
            pair,
            person,
            item,
            weight,
            value,
            mirrored=np.zeros(len(pair), np.float32),
            links=np.empty((len(pair), 0), np.int32) if links is None else links,
            n_ratings=np.ones(len(pair), np.float32),
            variance=np.zeros(len(pair), np.float32),
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Votes]) -> Votes:
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: np.ndarray) -> Votes:
        return Votes(*(column.take(rows, axis=0) for column in self))

    def average(self, n_pairs: int) -> Estimate:
        return Estimate(*_weighted_moments(self, n_pairs))


def merge_votes(linked: Votes, similar: Votes) -> Votes:
    """Both sets of votes on the same pairs. A person in both gets one row, their weighted mean."""
    no_links = np.full((len(similar.pair), linked.links.shape[1]), -1, np.int32)
    votes = Votes.concatenate([linked, similar._replace(links=no_links)])
    keys = pair_keys(votes.pair, votes.person)
    order = np.argsort(keys, kind="stable")
    repeats = np.flatnonzero(np.diff(keys[order]) == 0) + 1
    kept, dropped = order[repeats - 1], order[repeats]
    weight = votes.weight[kept] + votes.weight[dropped]
    dropped_share = votes.weight[dropped] / np.where(weight > 0, weight, 1)
    votes.value[kept] += dropped_share * (votes.value[dropped] - votes.value[kept])
    votes.mirrored[kept] *= votes.weight[kept].sum(1) / weight.sum(1).clip(1e-30)
    votes.weight[kept] = weight
    return votes.take(np.delete(order, repeats))


@fast_kernel
def _weighted_moments(votes: Votes, n_pairs: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Per pair and draw: the mean, Kish's effective count (sum w)^2 / sum w^2, and the variance."""
    pair_of, weight, value = votes.pair, votes.weight, votes.value
    draws = weight.shape[1]
    means = np.empty((n_pairs, draws), np.float32)
    counts, variances = np.empty_like(means), np.empty_like(means)
    sum_w, sum_ww = np.empty(draws), np.empty(draws)
    sum_wv, sum_wvv = np.empty(draws), np.empty(draws)
    row = 0
    for pair in range(n_pairs):
        sum_w[:], sum_ww[:], sum_wv[:], sum_wvv[:] = 0.0, 0.0, 0.0, 0.0
        while row < len(pair_of) and pair_of[row] == pair:
            per_rating, within_vote = 1 / votes.n_ratings[row], votes.variance[row]
            for d in range(draws):
                w, v = np.float64(weight[row, d]), np.float64(value[row, d])
                sum_w[d] += w
                sum_ww[d] += w * w * per_rating
                sum_wv[d] += w * v
                sum_wvv[d] += w * (v * v + within_vote)
            row += 1
        for d in range(draws):
            if sum_w[d] > 0:
                mean = sum_wv[d] / sum_w[d]
                means[pair, d] = mean
                counts[pair, d] = sum_w[d] * sum_w[d] / sum_ww[d]
                variances[pair, d] = max(sum_wvv[d] / sum_w[d] - mean * mean, 0.0)
            else:
                means[pair, d], counts[pair, d], variances[pair, d] = np.nan, 0.0, 0.0
    return means, counts, variances
