"""The two measures of a graph: its Bayes factor, and its gain on held-out ratings."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayestrust.core.tasks import checkpoint
from bayestrust.data.dataset import Dataset
from bayestrust.data.links import Links
from bayestrust.evaluate.networks.shift import Intervals, normal_evidence
from bayestrust.evaluate.networks.social import Asked, Voices, directions, pooled
from bayestrust.evaluate.splits import COLD, deal
from bayestrust.ordinal import Priors, RatingDraws, RatingModel, Sampling

type Graph = Links | Callable[[Dataset], Any]

FOLDS = 5
_SAMPLING = Sampling(chains=1, draws=16, thin=3, warmup=45)
_LAST = 2**31 - 1  # a turn after everyone's


class Study(NamedTuple):
    data: Dataset
    graphs: dict[str, Graph]
    turn: np.ndarray  # each rating's place in the order of time, or of a shuffle
    tastes: int
    seed: int

    @classmethod
    def of(cls, data: Dataset, graphs: dict[str, Graph], tastes: int, seed: int) -> Study:
        order = np.random.default_rng([seed, 1]).permutation(len(data))
        if data.time is not None:
            order = order[np.argsort(data.time[order], kind="stable")]
        return cls(data, graphs, np.argsort(order), tastes, seed)

    def asked(self, rows: np.ndarray | slice) -> Asked:
        return Asked(self.data.user[rows], self.data.item[rows], self.turn[rows])

    def baseline(self, train: Dataset) -> RatingDraws:
        priors = Priors.with_tastes(self.tastes)
        return RatingModel.of(train, priors, seed=self.seed).sample(_SAMPLING, seed=self.seed)


class Evidence(NamedTuple):
    """Log Bayes factors given each draw of the baseline."""

    everyone: np.ndarray
    cold: np.ndarray
    reach: float  # the share of ratings that come after a linked person's rating of the item


def evidence(study: Study) -> dict[str, Evidence]:
    """Each rating depends on linked people's earlier ratings, so no evidence counts twice."""
    data, found = study.data, {}
    draws, everyone = study.baseline(data), study.asked(slice(None))
    low, high, surprise = _residuals(draws, data)
    voices = Voices(everyone, surprise, (len(data.items), len(data.users)))
    cold = np.bincount(data.user, minlength=len(data.users)) < COLD
    for name, graph in study.graphs.items():
        signals, reached = np.zeros((2, *surprise.shape), np.float32), np.zeros(len(data), bool)
        for rows, links in _graphs_in_turn(study, graph):
            for signal, way in zip(signals, directions(links), strict=True):
                heard = voices.hear(way, study.asked(rows))
                signal[rows] = pooled(heard)
                reached[rows] |= heard.weight[:, 0] > 0
        factors = [
            _each_draw(low[rows], high[rows], signals[:, rows])
            for rows in (reached, reached & cold[data.user])
        ]
        if isinstance(graph, Links):
            raters, effect, signal = _generosity_in_turn(study, draws, graph)
            factors[0] += normal_evidence(effect, signal)
            factors[1] += normal_evidence(effect[cold[raters]], signal[cold[raters]])
        found[name] = Evidence(factors[0], factors[1], float(reached.mean()))
        checkpoint()
    return found


def held_out(rows: np.ndarray, study: Study) -> dict[str, Intervals]:
    """The forecast of a baseline that has not seen these ratings, and each graph's signals."""
    data, found = study.data, {}
    train, asked = data.without(rows), study.asked(rows)
    draws = study.baseline(train)
    if data.time is None:
        asked = asked._replace(turn=np.full(len(rows), _LAST))
    mean, deviation = np.empty((2, len(rows)))
    for block, latent in draws.in_blocks(asked.user, asked.item):
        mean[block] = latent.mean.mean(axis=1)
        deviation[block] = np.sqrt(latent.mean.var(axis=1) + latent.inverse_sd.mean(axis=1) ** -2)
    edges, level = _edges(draws).mean(axis=1), data.level[rows].astype(int)
    low, high = (edges[level] - mean) / deviation, (edges[level + 1] - mean) / deviation
    surprise = _residuals(draws, train)[2].mean(axis=1, keepdims=True)
    said = study.asked(np.delete(np.arange(len(data)), rows))
    voices = Voices(said, surprise, (len(data.items), len(data.users)))
    for name, graph in study.graphs.items():
        ways = directions(_learned(graph, train))
        signals = [pooled(voices.hear(way, asked)) for way in ways]
        generosity = _generosity(train, draws, ways)[asked.user] / deviation[:, None]
        found[name] = Intervals(low, high, np.hstack([*signals, generosity]))
        checkpoint()
    return found


def gains(forecasts: Intervals, item: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each held-out rating's gain in log score, and the strengths that fit all of them.

    A rating's strengths are learned from other items. Other folds would not do: there the rating
    is a signal for the very ratings that are signals for it.
    """
    strengths, group = forecasts.posterior()[0], deal(item.max() + 1, FOLDS, seed)[item]
    gain = -forecasts.log_scores(0 * strengths)
    for own in (group == number for number in range(FOLDS)):
        gain[own] += forecasts.take(own).log_scores(forecasts.take(~own).posterior(strengths)[0])
    return gain, strengths


def _learned(graph: Graph, train: Dataset) -> Links:
    if isinstance(graph, Links):
        return graph
    return among_users(Links.of(graph(train), train.users), train)


def among_users(links: Links, data: Dataset) -> Links:
    """People who are new to the data have no ratings, so their links say nothing."""
    links = links.select(np.maximum(links.source, links.target) < len(data.users))
    return Links(data.users, links.source, links.target, links.weight)


def _graphs_in_turn(study: Study, graph: Graph) -> list[tuple[np.ndarray | slice, Links]]:
    """A graph that is learned from ratings speaks about each fifth from the fifths before it."""
    if isinstance(graph, Links):
        return [(slice(None), graph)]
    part = study.turn * FOLDS // len(study.turn)
    return [(part == k, _learned(graph, study.data.select(part < k))) for k in range(1, FOLDS)]


def _edges(draws: RatingDraws) -> np.ndarray:
    return np.pad(draws.cutpoints, ((1, 1), (0, 0)), constant_values=((-1e6, 1e6), (0, 0)))


def _residuals(draws: RatingDraws, data: Dataset) -> np.ndarray:
    """The range that each rating's standardised noise lay in, and its mean there, in each draw."""
    parts, edges = np.empty((3, len(data), draws.count), np.float32), _edges(draws)
    for rows, latent in draws.in_blocks(data.user, data.item):
        level = data.level[rows].astype(int)
        parts[0, rows] = (edges[level] - latent.mean) * latent.inverse_sd
        parts[1, rows] = (edges[level + 1] - latent.mean) * latent.inverse_sd
        parts[2, rows] = latent.given(level)[1]
    return parts


def _each_draw(low: np.ndarray, high: np.ndarray, signals: np.ndarray) -> np.ndarray:
    factors, strengths = np.empty(low.shape[1]), None
    for draw in range(len(factors)):
        ratings = Intervals(low[:, draw], high[:, draw], signals[:, :, draw].T.astype(float))
        strengths, factors[draw] = ratings.posterior(strengths)
    return factors


def _about_people(user: np.ndarray, turn: np.ndarray | int) -> Asked:
    """A person's effect is treated as her rating of one imaginary item."""
    return Asked(
        user.astype(np.int32), np.zeros(len(user), np.int32), np.broadcast_to(turn, len(user))
    )


def _generosity_in_turn(
    study: Study, draws: RatingDraws, links: Links
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The raters in a shuffled order, their standardised effects, and earlier linked people's."""
    raters = np.random.default_rng([study.seed, 2]).permutation(np.unique(study.data.user))
    effect = draws.users.bias[raters]
    effect = (effect - effect.mean(axis=0)) / effect.std(axis=0).clip(1e-9)
    people = _about_people(raters, np.arange(len(raters)))
    voices = Voices(people, effect, (1, len(study.data.users)))
    return raters, effect, pooled(*(voices.hear(way, people) for way in directions(links)))


def _generosity(train: Dataset, draws: RatingDraws, ways: tuple[Links, Links]) -> np.ndarray:
    """Linked people's effects, as far as a user's own ratings leave hers unknown."""
    raters, effect = np.unique(train.user), draws.users.bias[:-1]
    effect = effect - effect[raters].mean(axis=0)
    unknown = np.minimum(effect.var(axis=1) / (draws.users.prior_sd[0] ** 2).mean(), 1)
    known = effect[raters].mean(axis=1, keepdims=True)
    voices = Voices(_about_people(raters, 0), known, (1, len(effect)))
    everyone = _about_people(np.arange(len(effect)), _LAST)
    return unknown[:, None] * pooled(*(voices.hear(way, everyone) for way in ways))
