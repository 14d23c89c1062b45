"""Recommendations from trusted people: eqs. 6 to 8 of Gao, Baras and Golbeck (2015)."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass

import numpy as np

from bayestrust.core.checks import check_count
from bayestrust.core.errors import LimitError
from bayestrust.data.dataset import Dataset
from bayestrust.recommend.aggregate import Rule, poll
from bayestrust.recommend.base import Algorithm, as_limit, check_neighbours, check_range
from bayestrust.recommend.inputs import Inputs
from bayestrust.recommend.neighbourhood import reaches
from bayestrust.recommend.votes import Votes

MAX_DEPTH = 10


@dataclass(frozen=True)
class TrustWeighted(Algorithm):
    """The weighted mean of trusted ratings and of mirrored distrusted ones (eqs. 6 to 8).

    A trusted neighbour who has not rated the item asks her own, up to `depth` links from the user.
    Each person hears her `neighbours` most trusted answers, and ignores links with |w| < `sigma`.

    >>> import pandas as pd
    >>> ratings = pd.DataFrame({"user": ["b", "c", "d"], "item": "film", "rating": [5, 2, 5]})
    >>> links = pd.DataFrame({"source": "a", "target": list("bcd"), "weight": [0.8, 0.4, -0.6]})
    >>> pairs = pd.DataFrame({"user": ["a", "b"], "item": "film"})
    >>> TrustWeighted().predict(Dataset(ratings, links, scale=(1, 5)), pairs).round(3)
    array([3.667,   nan])
    """

    depth: int = 2
    _: KW_ONLY
    neighbours: int | None = 40
    sigma: float = 0.0

    def __post_init__(self) -> None:
        check_count(self.depth, "depth")
        if self.depth > MAX_DEPTH:
            raise LimitError(
                f"depth is {self.depth} and the limit is {MAX_DEPTH}; 2 or 3 reaches most people"
            )
        check_neighbours(self.neighbours, "neighbours")
        check_range(self.sigma, "sigma")

    def votes(self, inputs: Inputs, user: np.ndarray, item: np.ndarray) -> Votes:
        data, parts, depth = inputs.data, [], int(self.depth)
        for first, reach in reaches(data, user, item, depth):
            pair, at = first + reach.voter_pair, reach.voter_rating
            askers = np.count_nonzero(np.diff(reach.first_edge))
            onward = np.ones((askers, inputs.draws), np.float32)
            ratings = data.by_item.value[at]
            ballots = poll(reach, inputs.weights, ratings, onward, self._rule(data), depth)
            parts.append(Votes.single(pair, reach.voter_person, item[pair], *ballots))
        return Votes.chain(parts)

    def _rule(self, data: Dataset) -> Rule:
        # Weights are float32: a link of exactly sigma must count.
        weakest = max(float(np.float32(self.sigma)), 1e-30)
        return Rule(weakest, as_limit(self.neighbours), data.scale.low, data.scale.high)

    def _order(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        return np.argsort(item, kind="stable")
