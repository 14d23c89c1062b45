"""What a graph says about each rating: how linked people differed from strangers like them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayestrust.core.parallel import blocks
from bayestrust.core.tasks import checkpoint
from bayestrust.data.links import Links
from bayestrust.data.search import find_entries, linked_raters
from bayestrust.data.sparse import Rows, group_rows

_BLOCK_ROWS = 50_000


class Asked(NamedTuple):
    """Pairs of codes. Each may hear only of what has a turn before its own."""

    user: np.ndarray
    item: np.ndarray
    turn: np.ndarray


class Heard(NamedTuple):
    total: np.ndarray  # (pairs, draws) the weighted sum of linked people's excess
    weight: np.ndarray  # (pairs, 1)


@dataclass(frozen=True, eq=False)
class Voices:
    """Values that people gave to items, with a column per draw, and the order they came in."""

    said: Asked
    value: np.ndarray
    shape: tuple[int, int]  # items, users

    def hear(self, links: Links, asked: Asked) -> Heard:
        """Linked people's earlier values, less what a rewiring of the links would have met.

        That is the mean of all earlier values for the item, each weighted by how often its author
        is linked to. So a fault of the baseline that all raters share does the graph no credit.
        """
        draws, said = self.value.shape[1], self.said
        total, weight = np.zeros((len(asked.user), draws), np.float32), np.zeros(len(asked.user))
        author, keys, value = self._by_item_and_turn
        degree = np.bincount(links.target, np.abs(links.weight), self.shape[1])[author]
        degrees, values = np.r_[0, degree.cumsum()], np.zeros((draws, len(keys) + 1))
        for running, column in zip(values, value, strict=True):
            np.cumsum(degree * column, out=running[1:])
        for block in blocks(len(asked.user), _BLOCK_ROWS):
            checkpoint(0)
            user, item, turn = (column[block] for column in asked)
            pair, link, row = linked_raters(links.outgoing, self._by_item, user, item)
            earlier = said.turn[row] < turn[pair]
            pair, row, signed = pair[earlier], row[earlier], links.weight[link[earlier]]
            weight[block] = np.bincount(pair, np.abs(signed), len(user))
            some, pair = np.unique(pair, return_inverse=True)
            heard = sparse.csr_array(
                (signed.astype(np.float32), (pair, row)), (len(some), len(keys))
            )
            first, last = (np.searchsorted(keys, _key(item[some], t)) for t in (0, turn[some]))
            crowd = ((values[:, last] - values[:, first]) / (degrees[last] - degrees[first])).T
            total[block][some] = heard @ self.value - heard.sum(axis=1)[:, None] * crowd
        return Heard(total, weight[:, None])

    @cached_property
    def _by_item(self) -> Rows:
        return group_rows(self.said.item, self.said.user, self.value[:, 0], self.shape)

    @cached_property
    def _by_item_and_turn(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        keys = _key(self.said.item, self.said.turn)
        order = np.argsort(keys)
        return self.said.user[order], keys[order], np.ascontiguousarray(self.value[order].T)


def directions(links: Links) -> tuple[Links, Links]:
    """Whom each person links to, and who only links to her: a mutual pair is heard once.

    Weights are scaled to a mean size of 1, so their unit does not matter.
    """
    links = links.select(np.abs(links.weight) > 1e-6 * np.abs(links.weight).max(initial=0))
    weight = links.weight * len(links) / (np.abs(links.weight).sum() or 1)
    one_way = find_entries(links.outgoing, links.target, links.source) < 0
    return (
        Links(links.users, links.source, links.target, weight),
        Links(links.users, links.target, links.source, weight).select(one_way),
    )


def pooled(*heard: Heard) -> np.ndarray:
    """The weighted mean, shrunk as if one more person had shown no excess."""
    total, weight = (np.sum(parts, axis=0) for parts in zip(*heard, strict=True))
    return total / (1 + weight)


def _key(item: np.ndarray, turn: np.ndarray | int) -> np.ndarray:
    return (item.astype(np.int64) << 32) + turn
