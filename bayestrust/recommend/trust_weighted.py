"""Recommendations from trusted people: eqs. 6 to 8 of Gao, Baras and Golbeck (2015)."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass

import numpy as np

from bayestrust.core.checks import check_count, check_limit, check_range
from bayestrust.data.dataset import Dataset
from bayestrust.recommend.aggregate import NeighbourAggregation, NeighbourRule, aggregate_neighbours
from bayestrust.recommend.base import Algorithm
from bayestrust.recommend.inputs import Inputs
from bayestrust.recommend.limits import check_neighbours, neighbour_limit
from bayestrust.recommend.neighbourhood import voter_subgraphs
from bayestrust.recommend.votes import Votes

MAX_DEPTH = 10


@dataclass(frozen=True)
class TrustWeighted(Algorithm):
    """Trust-weighted recommendation with mirrored distrust (eqs. 6 to 8 of Gao et al.).

    Let m be the mean of the trusted neighbours' ratings, weighted by their links. A distrusted
    neighbour's rating r counts as 2m - r, clipped to the scale. The prediction is the mean of
    both kinds, weighted by |w|. A trusted neighbour who has not rated the item answers in the
    same way from their own neighbours.

    Parameters
    ----------
    depth : int, default 2
        The largest number of links from the user to a rater, at most 10.
    neighbours : int or None, default 40
        How many of each person's most trusted neighbours with an answer count; None means all.
        Ties for the last place are kept.
    sigma : float, default 0
        Links with |w| below this are ignored. From 0 to 1.

    References
    ----------
    P. Gao, J. S. Baras and J. Golbeck (2015). Trust-aware Social Recommender System Design.
    ICISSP 2015 Doctoral Consortium.

    Examples
    --------
    The trusted mean is 4, so the distrusted 5 counts as 3. User b trusts nobody.

    >>> import pandas as pd
    >>> import bayestrust as bt
    >>> ratings = pd.DataFrame({"user": ["b", "c", "d"], "item": "film", "rating": [5, 2, 5]})
    >>> links = pd.DataFrame({"source": "a", "target": list("bcd"), "weight": [0.8, 0.4, -0.6]})
    >>> data = bt.Dataset(ratings, links, scale=(1, 5))
    >>> pairs = pd.DataFrame({"user": ["a", "b"], "item": "film"})
    >>> bt.recommend.TrustWeighted().predict(data, pairs).round(3)
    array([3.667, nan])
    """

    depth: int = 2
    _: KW_ONLY
    neighbours: int | None = 40
    sigma: float = 0.0

    def __post_init__(self) -> None:
        check_count(self.depth, "depth")
        check_limit(self.depth, MAX_DEPTH, "depth", "2 or 3 reaches most people")
        check_neighbours(self.neighbours)
        check_range(self.sigma, "sigma", 0, 1)

    def _votes(self, inputs: Inputs, user: np.ndarray, item: np.ndarray) -> Votes:
        data, parts, depth = inputs.data, [], int(self.depth)
        for first_pair, subgraph in voter_subgraphs(data, user, item, depth):
            task = NeighbourAggregation(
                subgraph,
                inputs.weights,
                own_answer=data.by_item.value[subgraph.voter_rating],
                continuation=np.ones((len(subgraph.inner_nodes()), inputs.draws), np.float32),
                rule=self._rule(data),
            )
            pair = first_pair + subgraph.voter_pair
            parts.append(aggregate_neighbours(task, pair, item[pair], depth))
        return Votes.concatenate(parts)

    def _rule(self, data: Dataset) -> NeighbourRule:
        # Weights are float32: a link of exactly sigma must count, and one of 0 must not.
        min_weight = max(float(np.float32(self.sigma)), 1e-30)
        limit = neighbour_limit(self.neighbours)
        return NeighbourRule(min_weight, limit, data.scale.low, data.scale.high)

    def _pair_order(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        return np.argsort(item, kind="stable")
