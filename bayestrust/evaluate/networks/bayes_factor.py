"""The first measure of a graph: its Bayes factor against no graph.

Each rating is conditioned on the neighbours' earlier ratings only, so no evidence counts twice.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayestrust.core.tasks import checkpoint
from bayestrust.data.links import Links
from bayestrust.evaluate.networks.shift import ShiftLikelihood, normal_log_bayes_factor
from bayestrust.evaluate.networks.signals import (
    OrderedPairs,
    ValueHistory,
    mean_excess,
    outgoing_and_incoming,
)
from bayestrust.evaluate.networks.study import (
    FOLDS,
    GraphStudy,
    RivalGraph,
    StandardisedNoise,
    links_given,
)
from bayestrust.evaluate.splits import COLD
from bayestrust.ordinal import RatingDraws


class GraphEvidence(NamedTuple):
    """Log Bayes factors given each draw of the baseline."""

    all_users: np.ndarray
    cold_users: np.ndarray
    reach: float  # the share of ratings that come after a neighbour's rating of the item


def graph_evidence(study: GraphStudy) -> dict[str, GraphEvidence]:
    """The evidence for each graph, from the ratings and from the users' biases."""
    data, found = study.data, {}
    draws = study.baseline(data)
    noise = StandardisedNoise.of(draws, data)
    history = study.history(slice(None), noise.residual)
    is_cold = np.bincount(data.user, minlength=len(data.users)) < COLD
    for name, graph in study.graphs.items():
        signals = np.zeros((2, len(data), draws.count), np.float32)  # outgoing and incoming
        reached = np.zeros(len(data), bool)
        for rows, links in _links_in_turn(study, graph):
            for signal, direction in zip(signals, outgoing_and_incoming(links), strict=True):
                sums = history.neighbour_sums(direction, study.pairs(rows))
                signal[rows] = mean_excess(sums)
                reached[rows] |= sums.weight.ravel() > 0
        all_users = _log_bayes_factors(noise, signals, reached)
        cold_users = _log_bayes_factors(noise, signals, reached & is_cold[data.user])
        if isinstance(graph, Links):
            raters, bias, signal = _biases_in_turn(study, draws, graph)
            all_users += normal_log_bayes_factor(bias, signal)
            cold_users += normal_log_bayes_factor(bias[is_cold[raters]], signal[is_cold[raters]])
        found[name] = GraphEvidence(all_users, cold_users, float(reached.mean()))
        checkpoint()
    return found


def _links_in_turn(study: GraphStudy, graph: RivalGraph) -> list[tuple[np.ndarray | slice, Links]]:
    """Rows, and the links for them. For each fifth, a learned graph sees the fifths before it."""
    if isinstance(graph, Links):
        return [(slice(None), graph)]
    part = study.turn * FOLDS // len(study.turn)
    return [(part == k, links_given(graph, study.data.select(part < k))) for k in range(1, FOLDS)]


def _log_bayes_factors(
    noise: StandardisedNoise, signals: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """From some ratings, given each draw. Each search starts from the mode of the one before."""
    low, high, signals = noise.low[rows], noise.high[rows], signals[:, rows]
    factors, mode = np.empty(low.shape[1]), None
    for draw in range(len(factors)):
        ratings = ShiftLikelihood(low[:, draw], high[:, draw], signals[:, :, draw].T.astype(float))
        mode, factors[draw] = ratings.posterior(mode)
    return factors


def _biases_in_turn(
    study: GraphStudy, draws: RatingDraws, links: Links
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The raters in a shuffled order, their standardised biases, and their earlier neighbours'."""
    raters = np.random.default_rng([study.seed, 2]).permutation(np.unique(study.data.user))
    bias = draws.users.bias[raters]
    bias = (bias - bias.mean(axis=0)) / bias.std(axis=0).clip(1e-9)
    in_turn = OrderedPairs.of_users(raters, np.arange(len(raters)))
    history = ValueHistory(in_turn, bias, n_users=len(study.data.users), n_items=1)
    sums = (history.neighbour_sums(way, in_turn) for way in outgoing_and_incoming(links))
    return raters, bias, mean_excess(*sums)
