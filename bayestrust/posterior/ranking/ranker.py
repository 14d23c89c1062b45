"""The implicit-feedback ranker: the chance that an unseen item is the next one a user rates.

It is a competing-risks model. Popularity, trends, similar items, similar users and linked users
each propose candidates and give them a hazard. An item's hazards add up, and its chance of coming
next is its share of the user's total hazard.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayestrust.data.dataset import Dataset
from bayestrust.posterior.ranking.candidates import POPULARITY
from bayestrust.posterior.ranking.features import implicit_feedback
from bayestrust.posterior.ranking.hazards import HazardScorer, fill_top_items, personal_hazards
from bayestrust.posterior.ranking.holdout import has_later_picks
from bayestrust.posterior.ranking.lapsing import Lapsed
from bayestrust.posterior.ranking.learning import learn_dated, learn_undated
from bayestrust.posterior.ranking.settings import RankerSettings
from bayestrust.posterior.ranking.timeline import NO_CLOCK, RankerClock
from bayestrust.posterior.ranking.train import RankerWeights

_LAPSED_SAMPLE = 50  # users whose lists measure the misfit of the weights for the lapsed


class Candidates(NamedTuple):
    """Items, the chance of each, and the standard deviation of its logarithm."""

    item: np.ndarray
    chance: np.ndarray
    log_sd: np.ndarray


@dataclass(frozen=True, eq=False)
class Ranker:
    """Weights for each kind of user, and the settings and the clock they were trained with.

    It holds nothing per user or item, so it can score any data set, such as an extended one.
    """

    without_ratings: RankerWeights
    with_ratings: RankerWeights
    lapsed: Lapsed | None  # only with a clock
    clock: RankerClock
    settings: RankerSettings

    @classmethod
    def fit(cls, data: Dataset, seed: int = 0, n_jobs: int = -1) -> Ranker:
        """Learn by predicting later picks from earlier ones or, without times, some from others."""
        settings, rng = RankerSettings(), np.random.default_rng(seed)
        if has_later_picks(data):
            ranker = cls(*learn_dated(data, settings, rng, n_jobs), settings)
            return ranker._with_lapsed_misfit(data)
        without_ratings, with_ratings = learn_undated(data, settings, rng, n_jobs)
        return cls(without_ratings, with_ratings, None, NO_CLOCK, settings)

    def top(
        self, data: Dataset, users: np.ndarray, n: int, allowed: np.ndarray | None = None
    ) -> Candidates:
        """Each user's `n` likeliest unseen items, best first, padded with item -1.

        `users` holds codes, -1 for an unknown user. `allowed` is a mask over all items.
        """
        users, n = np.asarray(users, np.int32), min(n, len(data.items))
        allowed = np.ones(len(data.items), bool) if allowed is None else np.asarray(allowed, bool)
        item, chance = np.full((len(users), n), -1, np.int32), np.zeros((len(users), n))
        residual_sd = np.empty((len(users), 1))
        for scorer, rows in self._scorers(data, users):
            fill_top_items(scorer, users, rows, allowed, item, chance)
            residual_sd[rows] = scorer.weights.residual_sd
        order = np.argsort(-chance, axis=1, kind="stable")
        item, chance = np.take_along_axis(item, order, 1), np.take_along_axis(chance, order, 1)
        return self._with_uncertainty(data, item, chance, residual_sd)

    def chances(self, data: Dataset, user: int, items: np.ndarray) -> Candidates:
        """One user's chances for the given item codes. A seen item has 0.

        The code -1 is a new item, which counts as the least popular one.
        """
        users, items = np.array([user], np.int32), np.asarray(items, np.int32)
        [(scorer, _)], is_new = self._scorers(data, users), items < 0
        _, popularity_scale = personal_hazards(scorer, users[0])
        least_popular = scorer.tables.by_popularity[-1]
        popularity = scorer.tables.item_factor[POPULARITY, np.where(is_new, least_popular, items)]
        chance = popularity_scale * popularity + np.where(is_new, 0, scorer.hazards.total[items])
        chance[~is_new & (scorer.candidates.item_sums.total[items] < 0)] = 0
        return self._with_uncertainty(data, items, chance, scorer.weights.residual_sd)

    def _with_lapsed_misfit(self, data: Dataset) -> Ranker:
        """Widen lapsed users' intervals until they reach the chances of a user who does return.

        For a log-normal factor with mean 1, the log's variance is minus twice the log's mean.
        """
        assert self.lapsed is not None
        rule, weights = self.lapsed
        feedback, users = implicit_feedback(data, self.settings, self.clock), np.unique(data.user)
        count = max(rule.has_lapsed(feedback, users).sum(), _LAPSED_SAMPLE)
        users = users[np.argsort(rule.log_odds(feedback, users))[: count : count // _LAPSED_SAMPLE]]
        everyone = Lapsed(rule._replace(max_log_odds=np.inf, min_log_idle=-np.inf), weights)
        listed = replace(self, lapsed=everyone).top(data, users, 10)
        returning = replace(self, lapsed=None)
        on_return = np.array(
            [returning.chances(data, *pair).chance for pair in zip(users, listed.item, strict=True)]
        )
        is_item = listed.item >= 0
        gaps = np.abs(np.log(listed.chance[is_item] / on_return[is_item]))
        variance = self.with_ratings.residual_sd**2 + 2 * gaps.sum() / max(len(gaps), 1)
        return replace(self, lapsed=Lapsed(rule, weights._replace(residual_sd=variance**0.5)))

    def _scorers(
        self, data: Dataset, users: np.ndarray
    ) -> Iterator[tuple[HazardScorer, np.ndarray]]:
        """A scorer for each kind of user among `users`, with the positions of that kind."""
        has_ratings = _has_ratings(data, users)
        has_lapsed = np.zeros_like(has_ratings)
        kinds = [(self.without_ratings, self.clock, ~has_ratings)]
        if self.lapsed is not None:
            feedback = implicit_feedback(data, self.settings, self.clock)
            has_lapsed[has_ratings] = self.lapsed.rule.has_lapsed(feedback, users[has_ratings])
            kinds.append((self.lapsed.weights, self.clock.without_decay(), has_lapsed))
        kinds.append((self.with_ratings, self.clock, has_ratings & ~has_lapsed))
        for weights, clock, is_of_kind in kinds:
            if is_of_kind.any():
                scorer = HazardScorer.prepare(data, self.settings, clock, weights)
                yield scorer, np.flatnonzero(is_of_kind)

    def _with_uncertainty(
        self, data: Dataset, item: np.ndarray, chance: np.ndarray, residual_sd: np.ndarray | float
    ) -> Candidates:
        """Add the variance of a log Poisson count, 1 / count, to the model's residual variance."""
        evidence = implicit_feedback(data, self.settings, self.clock).evidence
        count = np.where(item < 0, 0, evidence[item])
        variance = residual_sd**2 + 1 / (count + self.settings.popularity_pseudocount)
        return Candidates(item, chance.clip(max=1), np.sqrt(variance))


def _has_ratings(data: Dataset, users: np.ndarray) -> np.ndarray:
    return (users >= 0) & (data.by_user.start[users + 1] > data.by_user.start[users])
