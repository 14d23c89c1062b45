"""The social signal of any graph: how a user's neighbours differed from the item's other raters.

It shares its mechanism with the default model's (`posterior.signals.social`). But it must be fair
to rival graphs, so it takes their weights as declared, and gives no credit for what a rewiring of
the graph would have found too.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayestrust.core.parallel import blocks
from bayestrust.core.tasks import checkpoint
from bayestrust.data.links import Links
from bayestrust.data.sparse import Rows, group_rows, pair_keys
from bayestrust.posterior.signals.neighbours import NeighbourRatings, is_one_way, pooled_mean

LAST_TURN = 2**31 - 1  # after every rating's
_BLOCK_ROWS = 50_000
_NEGLIGIBLE_WEIGHT = 1e-6  # relative to the largest


class OrderedPairs(NamedTuple):
    """Pairs of codes. Each may use only the values whose turn is before its own."""

    user: np.ndarray
    item: np.ndarray
    turn: np.ndarray

    @classmethod
    def of_users(cls, user: np.ndarray, turn: np.ndarray | int) -> OrderedPairs:
        """For a value that belongs to a user, such as the bias: all pairs have the item 0."""
        item = np.zeros(len(user), np.int32)
        return cls(user.astype(np.int32), item, np.broadcast_to(turn, len(user)))


class NeighbourSums(NamedTuple):
    total: np.ndarray  # (pairs, draws) the weighted sum of the neighbours' excess
    weight: np.ndarray  # (pairs, 1) the sum of their absolute weights


@dataclass(frozen=True, eq=False)
class ValueHistory:
    """A value, such as a residual, for each of some ordered pairs."""

    pairs: OrderedPairs
    value: np.ndarray  # (pairs, draws)
    n_users: int
    n_items: int

    def neighbour_sums(self, links: Links, asked: OrderedPairs) -> NeighbourSums:
        """The neighbours' earlier values, in excess of what a rewiring of the links would meet.

        That is the mean of all earlier values for the item, each weighted by its user's in-degree.
        So a fault of the baseline that all raters share does the graph no credit.
        """
        draws = self.value.shape[1]
        total, weight = np.zeros((len(asked.user), draws), np.float32), np.zeros(len(asked.user))
        keys, user_of_value, values_by_draw = self._sorted_by_item_and_turn
        degree = np.bincount(links.target, np.abs(links.weight), self.n_users)[user_of_value]
        degree_sums, value_sums = np.r_[0, degree.cumsum()], np.zeros((draws, len(keys) + 1))
        for sums, values in zip(value_sums, values_by_draw, strict=True):
            np.cumsum(degree * values, out=sums[1:])
        for block in blocks(len(asked.user), _BLOCK_ROWS):
            checkpoint(0)
            user, item, turn = (column[block] for column in asked)
            found = NeighbourRatings.find(links.outgoing, self._by_item, user, item)
            found = found.earlier(self.pairs.turn, turn, keep_ties=False)
            link_weight = links.weight[found.link]
            weight[block] = found.total(np.abs(link_weight))
            reached, position = np.unique(found.pair, return_inverse=True)
            weights = sparse.csr_array(
                (link_weight.astype(np.float32), (position, found.row)), (len(reached), len(keys))
            )
            start = np.searchsorted(keys, pair_keys(item[reached], 0))
            stop = np.searchsorted(keys, pair_keys(item[reached], turn[reached]))
            earlier_total = value_sums[:, stop] - value_sums[:, start]
            item_mean = (earlier_total / (degree_sums[stop] - degree_sums[start])).T
            total[block][reached] = weights @ self.value - weights.sum(axis=1)[:, None] * item_mean
        return NeighbourSums(total, weight[:, None])

    @cached_property
    def _by_item(self) -> Rows:
        shape = self.n_items, self.n_users
        return group_rows(self.pairs.item, self.pairs.user, self.value[:, 0], shape)

    @cached_property
    def _sorted_by_item_and_turn(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The keys in order, and in that order the users and the values as (draws, pairs)."""
        keys = pair_keys(self.pairs.item, self.pairs.turn)
        order = np.argsort(keys)
        return keys[order], self.pairs.user[order], np.ascontiguousarray(self.value[order].T)


def outgoing_and_incoming(links: Links) -> tuple[Links, Links]:
    """The links, and the one-way links reversed: in both, a user's neighbours are the targets.

    Weights are scaled to a mean size of 1, so their unit does not matter.
    """
    size = np.abs(links.weight)
    links = links.select(size > _NEGLIGIBLE_WEIGHT * size.max(initial=0))
    weight = links.weight * len(links) / (np.abs(links.weight).sum() or 1)
    return (
        Links(links.users, links.source, links.target, weight),
        Links(links.users, links.target, links.source, weight).select(is_one_way(links)),
    )


def mean_excess(*sums: NeighbourSums) -> np.ndarray:
    """The weighted mean over all these neighbours, shrunk as if one more had shown no excess."""
    total, weight = (np.sum(parts, axis=0) for parts in zip(*sums, strict=True))
    return pooled_mean(total, weight, prior_weight=1)
