"""The mechanism of a social signal: find the ratings of a user's neighbours, and pool them.

The default model (`social`) and the comparison of graphs (`evaluate.networks`) both build on it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayestrust.data.links import Links
from bayestrust.data.search import find_entries, linked_raters
from bayestrust.data.sparse import Rows
from bayestrust.ordinal.draws import RatingDraws
from bayestrust.ordinal.priors import BIAS


class NeighbourRatings(NamedTuple):
    """For some (user, item) pairs, each rating of the item by a neighbour of the user."""

    n_pairs: int
    pair: np.ndarray
    link: np.ndarray  # the link that makes the rater a neighbour
    row: np.ndarray  # the rating

    @classmethod
    def find(
        cls, neighbours: Rows, raters: Rows, user: np.ndarray, item: np.ndarray
    ) -> NeighbourRatings:
        """`neighbours` has a row for each user, and `raters` a row for each item."""
        codes = np.array(user, np.int32), np.array(item, np.int32)
        return cls(len(user), *linked_raters(neighbours, raters, *codes))

    def select(self, kept: np.ndarray) -> NeighbourRatings:
        return NeighbourRatings(self.n_pairs, self.pair[kept], self.link[kept], self.row[kept])

    def earlier(
        self, rating_time: np.ndarray, pair_time: np.ndarray, *, keep_ties: bool
    ) -> NeighbourRatings:
        """Only the ratings that were given before their pair's time."""
        precedes = np.less_equal if keep_ties else np.less
        return self.select(precedes(rating_time[self.row], pair_time[self.pair]))

    def total(self, values: np.ndarray) -> np.ndarray:
        """Each pair's sum of `values`, which has one for each of these ratings."""
        return np.bincount(self.pair, values, self.n_pairs)


def pooled_mean(total: np.ndarray, weight: np.ndarray, *, prior_weight: int) -> np.ndarray:
    """sum(w x) / (prior_weight + sum(|w|)), from the two sums; 0 without neighbours.

    A prior weight shrinks the mean, as so many more neighbours with a value of 0 would.
    """
    return total / np.maximum(prior_weight + weight, 1e-9)


def is_one_way(links: Links) -> np.ndarray:
    """Whether each link has no link back. Only these count as incoming, so nobody counts twice."""
    return find_entries(links.outgoing, links.target, links.source) < 0


class UserBiases(NamedTuple):
    """The users' biases, with the cold-start row last."""

    centred: np.ndarray  # (users + 1, draws)
    unknown_share: np.ndarray  # (users + 1,) posterior variance over prior variance, at most 1

    @classmethod
    def of(cls, draws: RatingDraws, *, centre_on: np.ndarray | slice) -> UserBiases:
        """In each draw, the biases are measured from the mean of the users `centre_on`."""
        centred = draws.users.bias - draws.users.bias[centre_on].mean(axis=0)
        prior_variance = (draws.users.prior_sd[BIAS] ** 2).mean()
        return cls(centred, np.minimum(centred.var(axis=1) / prior_variance, 1))
