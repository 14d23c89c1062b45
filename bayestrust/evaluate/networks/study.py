"""What the two measures of a graph share: the graphs, the order of ratings, and the baseline."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayestrust.data.dataset import Dataset
from bayestrust.data.links import Links
from bayestrust.evaluate.networks.signals import OrderedPairs, ValueHistory
from bayestrust.ordinal import Priors, RatingDraws, RatingModel, Sampling

type RivalGraph = Links | Callable[[Dataset], Any]  # declared, or learned from ratings

FOLDS = 5
_SAMPLING = Sampling(chains=1, draws=16, thin=3, warmup=45)
_OPEN_END = 1e6  # of the first and the last level


class GraphStudy(NamedTuple):
    data: Dataset
    graphs: dict[str, RivalGraph]
    turn: np.ndarray  # each rating's place in the order of time, or without times, of a shuffle
    tastes: int
    seed: int

    @classmethod
    def of(cls, data: Dataset, graphs: dict[str, RivalGraph], tastes: int, seed: int) -> GraphStudy:
        order = np.random.default_rng([seed, 1]).permutation(len(data))
        if data.time is not None:
            order = order[np.argsort(data.time[order], kind="stable")]
        return cls(data, graphs, np.argsort(order), tastes, seed)

    def pairs(self, rows: np.ndarray | slice) -> OrderedPairs:
        return OrderedPairs(self.data.user[rows], self.data.item[rows], self.turn[rows])

    def history(self, rows: np.ndarray | slice, residual: np.ndarray) -> ValueHistory:
        return ValueHistory(self.pairs(rows), residual, len(self.data.users), len(self.data.items))

    def baseline(self, train: Dataset) -> RatingDraws:
        priors = Priors.with_tastes(self.tastes)
        return RatingModel.of(train, priors, seed=self.seed).sample(_SAMPLING, seed=self.seed)


class StandardisedNoise(NamedTuple):
    """The interval that each rating's noise lay in, and its mean there, as (ratings, draws)."""

    low: np.ndarray
    high: np.ndarray
    residual: np.ndarray

    @classmethod
    def of(cls, draws: RatingDraws, data: Dataset) -> StandardisedNoise:
        low, high, residual = np.empty((3, len(data), draws.count), np.float32)
        edges = level_edges(draws)
        for rows, latent in draws.in_blocks(data.user, data.item):
            level = data.level[rows].astype(int)
            low[rows] = (edges[level] - latent.mean) * latent.inverse_sd
            high[rows] = (edges[level + 1] - latent.mean) * latent.inverse_sd
            residual[rows] = latent.given(level).residual
        return cls(low, high, residual)


def level_edges(draws: RatingDraws) -> np.ndarray:
    """Level k spans rows k and k + 1, in each draw."""
    ends = (-_OPEN_END, _OPEN_END)
    return np.pad(draws.cutpoints, ((1, 1), (0, 0)), constant_values=(ends, (0, 0)))


def links_given(graph: RivalGraph, train: Dataset) -> Links:
    """A declared graph as it is, or the one that is learned from `train`."""
    if isinstance(graph, Links):
        return graph
    return among_users(Links.of(graph(train), train.users), train)


def among_users(links: Links, data: Dataset) -> Links:
    """People who are new to the data have no ratings, so their links say nothing."""
    links = links.select(np.maximum(links.source, links.target) < len(data.users))
    return Links(data.users, links.source, links.target, links.weight)
