"""The second measure of a graph: how much it raises the log score of held-out ratings."""

from __future__ import annotations

import numpy as np

from bayestrust.core.tasks import checkpoint
from bayestrust.data.dataset import Dataset
from bayestrust.data.links import Links
from bayestrust.evaluate.networks.shift import ShiftLikelihood
from bayestrust.evaluate.networks.signals import (
    LAST_TURN,
    OrderedPairs,
    ValueHistory,
    mean_excess,
    outgoing_and_incoming,
)
from bayestrust.evaluate.networks.study import (
    FOLDS,
    GraphStudy,
    StandardisedNoise,
    level_edges,
    links_given,
)
from bayestrust.evaluate.splits import deal
from bayestrust.ordinal import RatingDraws
from bayestrust.posterior.signals.neighbours import UserBiases

# The columns of a held-out likelihood's signals, as the table of strengths names them.
SIGNAL_NAMES = ["outgoing", "incoming", "generosity"]


def held_out_likelihoods(rows: np.ndarray, study: GraphStudy) -> dict[str, ShiftLikelihood]:
    """For each graph: these ratings under a baseline that has not seen them, and their signals."""
    data, found = study.data, {}
    train, asked = data.without(rows), study.pairs(rows)
    if data.time is None:
        asked = asked._replace(turn=np.full(len(rows), LAST_TURN))
    draws = study.baseline(train)
    # The posterior predictive of each latent score is taken to be normal.
    mean, sd = np.empty((2, len(rows)))
    for block, latent in draws.in_blocks(asked.user, asked.item):
        mean[block] = latent.mean.mean(axis=1)
        sd[block] = np.sqrt(latent.mean.var(axis=1) + latent.inverse_sd.mean(axis=1) ** -2)
    edges, level = level_edges(draws).mean(axis=1), data.level[rows].astype(int)
    low, high = (edges[level] - mean) / sd, (edges[level + 1] - mean) / sd

    residual = StandardisedNoise.of(draws, train).residual.mean(axis=1, keepdims=True)
    history = study.history(np.delete(np.arange(len(data)), rows), residual)
    for name, graph in study.graphs.items():
        directions = outgoing_and_incoming(links_given(graph, train))
        on_item = [mean_excess(history.neighbour_sums(links, asked)) for links in directions]
        linked_bias = _linked_bias(train, draws, directions)[asked.user] / sd[:, None]
        found[name] = ShiftLikelihood(low, high, np.hstack([*on_item, linked_bias]))
        checkpoint()
    return found


def log_score_gains(
    ratings: ShiftLikelihood, item: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each held-out rating's gain in log score, and the strengths that fit all of them.

    The strengths that score a rating are learned from other items. Other folds of ratings would
    not do: there the rating is a signal for the very ratings that are signals for it.
    """
    strengths, item_group = ratings.posterior().mode, deal(item.max() + 1, FOLDS, seed)[item]
    gain = -ratings.log_scores_unshifted()
    for in_group in (item_group == number for number in range(FOLDS)):
        from_others = ratings.select(~in_group).posterior(start=strengths).mode
        gain[in_group] += ratings.select(in_group).log_scores(from_others)
    return gain, strengths


def _linked_bias(train: Dataset, draws: RatingDraws, directions: tuple[Links, Links]) -> np.ndarray:
    """Each user's neighbours' biases, as far as the user's own ratings leave the bias unknown."""
    raters, users = np.unique(train.user), len(train.users)
    biases = UserBiases.of(draws, centre_on=raters)
    known = biases.centred[raters].mean(axis=1, keepdims=True)
    history = ValueHistory(OrderedPairs.of_users(raters, 0), known, n_users=users, n_items=1)
    everyone = OrderedPairs.of_users(np.arange(users), LAST_TURN)
    sums = (history.neighbour_sums(links, everyone) for links in directions)
    return biases.unknown_share[:users, None] * mean_excess(*sums)
