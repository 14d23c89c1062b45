"""Trust and similar items together: eqs. 9 to 11 of Gao, Baras and Golbeck (2015)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayestrust.core.checks import check_count, check_range
from bayestrust.core.compiled import kernel
from bayestrust.data.similarity import co_rated_bound
from bayestrust.data.sparse import Rows
from bayestrust.recommend.aggregate import NeighbourAggregation, aggregate_neighbours
from bayestrust.recommend.inputs import Inputs
from bayestrust.recommend.item_cf import SEVERAL_ITEMS, own_answers, similar_items, split_by_item
from bayestrust.recommend.neighbourhood import VoterSubgraph, voter_subgraphs
from bayestrust.recommend.trust_weighted import TrustWeighted
from bayestrust.recommend.votes import Votes


class WalkSteps(NamedTuple):
    """The places where a walk from `user` about `item` either stops or goes on to a neighbour.

    At `person`, `step` links from the user, it stops with probability `theta`, and the answer
    is then that person's ratings of similar items.
    """

    user: np.ndarray
    item: np.ndarray
    person: np.ndarray
    step: np.ndarray
    theta: np.ndarray


@dataclass(frozen=True, kw_only=True)
class RandomPropagation(TrustWeighted):
    """Random trust propagation in its deterministic form (eqs. 9 to 11 of Gao et al.).

    A person who has not rated the item answers theta * the similarity-weighted mean of their
    ratings of similar items + (1 - theta) * their neighbours' answer, as in `TrustWeighted`.
    Theta and the item similarity are TrustWalker's: t links from the user, theta is the person's
    largest similarity times 1 / (1 + exp(-t / 2)).

    Parameters
    ----------
    depth : int, default 2
        The largest number of links from the user to a rater, at most 10.
    neighbours : int or None, default 40
        How many of each person's most trusted neighbours with an answer count; None means all.
        Ties for the last place are kept.
    sigma : float, default 0
        Links with |w| below this are ignored. From 0 to 1.
    gamma : float, default 0.1
        A person asks their neighbours only if (1 - theta) * their largest link weight reaches
        this. From 0 to 1.
    min_common : int, default 1
        The number of raters that two items must share to be similar.

    References
    ----------
    P. Gao, J. S. Baras and J. Golbeck (2015). Trust-aware Social Recommender System Design.
    ICISSP 2015 Doctoral Consortium.

    M. Jamali and M. Ester (2009). TrustWalker: a random walk model for combining trust-based and
    item-based recommendation. KDD 2009.

    Examples
    --------
    User a gave 2 to the similar item x, and trusts b, who gave 5 to k.

    >>> import pandas as pd
    >>> import bayestrust as bt
    >>> ratings = pd.DataFrame({"user": list("abbb"), "item": list("xxyk"), "rating": [2, 5, 1, 5]})
    >>> data = bt.Dataset(ratings, pd.DataFrame({"source": ["a"], "target": ["b"]}), scale=(1, 5))
    >>> pairs = pd.DataFrame({"user": ["a"], "item": ["k"]})
    >>> bt.recommend.RandomPropagation().predict(data, pairs).round(2)
    array([4.07])
    """

    gamma: float = 0.1
    min_common: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self.gamma, "gamma", 0, 1)
        check_count(self.min_common, "min_common")

    def _votes(self, inputs: Inputs, user: np.ndarray, item: np.ndarray) -> Votes:
        data, parts, depth = inputs.data, [], int(self.depth)
        similar = similar_items(data, item, int(self.min_common))
        for first_pair, subgraph in voter_subgraphs(data, user, item, depth, similar):
            pair = first_pair + subgraph.voter_pair
            own = own_answers(data, subgraph, pair, similar)
            steps = _walk_steps(subgraph, own.max_similarity, user[first_pair:], item[first_pair:])
            task = NeighbourAggregation(
                subgraph,
                inputs.weights,
                own_answer=own.mean,
                continuation=self._continuation(inputs, steps),
                rule=self._rule(data),
            )
            rated_item = np.where(subgraph.voter_rating >= 0, item[pair], SEVERAL_ITEMS)
            votes = aggregate_neighbours(task, pair, rated_item, depth)
            votes.n_ratings[:] = own.n_ratings
            # A mirror acts on the voter's mean, so only the unmirrored part keeps its variance.
            votes.variance[:] = own.variance * (1 - votes.mirrored) ** 2
            parts.append(votes)
        return Votes.concatenate(parts)

    def _continuation(self, inputs: Inputs, steps: WalkSteps) -> np.ndarray:
        """Per step and draw, the part of the answer that neighbours give if they have one."""
        needed = (self.gamma / (1 - steps.theta)).astype(np.float32)
        goes_on = _has_strong_link(inputs.data.links.outgoing, inputs.weights, steps, needed)
        return (goes_on * (1 - self._stops(steps, inputs.draws))).astype(np.float32)

    def _stops(self, steps: WalkSteps, draws: int) -> np.ndarray:
        """The part of the walk that stops at each step, to broadcast to (steps, draws)."""
        return steps.theta[:, None]

    def _votes_per_rating(self, inputs: Inputs, user: np.ndarray, item: np.ndarray) -> Votes:
        similar = similar_items(inputs.data, item, int(self.min_common))
        return split_by_item(inputs.data, self._votes(inputs, user, item), similar)

    def _cells_expected(self, inputs: Inputs, item: np.ndarray) -> np.ndarray:
        # Anyone within `depth` links may vote, and those reached have more links than the average.
        data = inputs.data
        degree = len(data.links) / len(data.users)
        reached = min(len(data.users), int((1 + 5 * degree) ** self.depth))
        # Pairs come sorted by item, and the first of each item holds its similar items.
        similar = co_rated_bound(data)[item] * (np.diff(item, prepend=-1) != 0)
        return reached * inputs.draws + similar + super()._cells_expected(inputs, item)


def _walk_steps(
    subgraph: VoterSubgraph, max_similarity: np.ndarray, user: np.ndarray, item: np.ndarray
) -> WalkSteps:
    """One step per inner node, with TrustWalker's theta = max similarity * logistic(step / 2)."""
    node = subgraph.inner_nodes()
    pair = np.searchsorted(subgraph.first_node, node, side="right") - 1
    step = subgraph.step[node]
    similarity = np.append(max_similarity, 0.0)[subgraph.voter[node]]  # 0 where the voter is -1
    theta = similarity / (1 + np.exp(-step / 2))
    return WalkSteps(user[pair], item[pair], subgraph.person[node], step, theta)


@kernel
def _has_strong_link(
    outgoing: Rows, weights: np.ndarray, steps: WalkSteps, needed: np.ndarray
) -> np.ndarray:
    """Eq. 10, per step and draw: whether a link to anyone but the user has the `needed` weight."""
    found = np.zeros((len(needed), weights.shape[1]), np.bool_)
    for n, person in enumerate(steps.person):
        for d in range(weights.shape[1]):
            for at in range(outgoing.start[person], outgoing.start[person + 1]):
                strong = weights[outgoing.entry[at], d] >= needed[n]
                if strong and outgoing.column[at] != steps.user[n]:
                    found[n, d] = True
                    break
    return found
