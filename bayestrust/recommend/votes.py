"""Every algorithm is a weighted mean of votes. This is how votes are held, pooled and counted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import fast_kernel

NOBODY = -1


class Estimate(NamedTuple):
    """Three float32 arrays of shape (pairs, draws)."""

    value: np.ndarray  # in rating units and not clipped to the scale; NaN out of reach
    raters: np.ndarray  # the effective number of ratings, 1 / sum of squared shares; or 0
    spread: np.ndarray  # their weighted variance; or 0


class Votes(NamedTuple):
    """One row for each person whom a pair's prediction hears, grouped by pair."""

    pair: np.ndarray
    person: np.ndarray
    item: np.ndarray
    weight: np.ndarray  # (votes, draws), not negative
    value: np.ndarray  # (votes, draws): the rating as it counts, mirrored or shifted
    mirrored: np.ndarray  # the part of the weight that came through distrust
    links: np.ndarray  # (votes, depth): the link entries of the heaviest path, then -1
    ratings: np.ndarray  # the effective number of ratings that the vote averages; mostly 1
    scatter: np.ndarray  # their variance

    @classmethod
    def single(
        cls,
        pair: np.ndarray,
        person: np.ndarray,
        item: np.ndarray,
        weight: np.ndarray,
        value: np.ndarray,
        mirrored: np.ndarray | None = None,
        links: np.ndarray | None = None,
    ) -> Votes:
        """Votes of one rating each; by default they travelled along no link."""
        mirrored = np.zeros(len(pair), np.float32) if mirrored is None else mirrored
        links = np.empty((len(pair), 0), np.int32) if links is None else links
        one, zero = np.ones(len(pair), np.float32), np.zeros(len(pair), np.float32)
        return cls(pair, person, item, weight, value, mirrored, links, one, zero)

    @classmethod
    def chain(cls, parts: Sequence[Votes]) -> Votes:
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: np.ndarray) -> Votes:
        return Votes(*(column.take(rows, axis=0) for column in self))

    def tally(self, pairs: int) -> Estimate:
        return Estimate(*_tally(self, pairs))


def pool(linked: Votes, similar: Votes) -> Votes:
    """Both sets of votes on the same items. A person who is in both gets one row."""
    keys = np.concatenate([v.pair.astype(np.int64) << 32 | v.person for v in (linked, similar)])
    no_links = np.full((len(similar.pair), linked.links.shape[1]), -1, np.int32)
    order = np.argsort(keys, kind="stable")
    votes = Votes.chain([linked, similar._replace(links=no_links)])
    again = np.flatnonzero(np.diff(keys[order]) == 0) + 1
    kept, merged = order[again - 1], order[again]
    weight = votes.weight[kept] + votes.weight[merged]
    part = votes.weight[merged] / np.where(weight > 0, weight, 1)
    votes.value[kept] += part * (votes.value[merged] - votes.value[kept])
    votes.mirrored[kept] *= votes.weight[kept].sum(1) / weight.sum(1).clip(1e-30)
    votes.weight[kept] = weight
    return votes.take(np.delete(order, again))


@fast_kernel
def _tally(votes: Votes, pairs: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    pair, weight, value = votes.pair, votes.weight, votes.value
    draws = weight.shape[1]
    mean = np.empty((pairs, draws), np.float32)
    raters, spread = np.empty_like(mean), np.empty_like(mean)
    total, squares = np.empty(draws), np.empty(draws)
    first, second = np.empty(draws), np.empty(draws)
    row = 0
    for asked in range(pairs):
        total[:], squares[:], first[:], second[:] = 0.0, 0.0, 0.0, 0.0
        while row < len(pair) and pair[row] == asked:
            per_rating, scatter = 1 / votes.ratings[row], votes.scatter[row]
            for d in range(draws):
                w, v = np.float64(weight[row, d]), np.float64(value[row, d])
                total[d] += w
                squares[d] += w * w * per_rating
                first[d] += w * v
                second[d] += w * (v * v + scatter)
            row += 1
        for d in range(draws):
            if total[d] > 0:
                centre = first[d] / total[d]
                mean[asked, d] = centre
                raters[asked, d] = total[d] * total[d] / squares[d]
                spread[asked, d] = max(second[d] / total[d] - centre * centre, 0.0)
            else:
                mean[asked, d], raters[asked, d], spread[asked, d] = np.nan, 0.0, 0.0
    return mean, raters, spread
