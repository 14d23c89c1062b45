"""The implicit-feedback ranker: the chance that an unseen item is the next one a user rates.

It is a competing-risks model. Popularity, similar items, similar users and linked users each
propose candidates and give them a hazard. An item's hazards add up, and its chance of coming
next is its share of the user's total hazard.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayestrust.core.parallel import map_tasks
from bayestrust.data.dataset import Dataset
from bayestrust.posterior.ranking.candidates import POPULARITY
from bayestrust.posterior.ranking.examples import training_examples
from bayestrust.posterior.ranking.hazards import HazardScorer, fill_top_items, personal_hazards
from bayestrust.posterior.ranking.settings import RankerSettings
from bayestrust.posterior.ranking.train import RankerWeights, fit_weights


class Candidates(NamedTuple):
    """Items, the chance of each, and the standard deviation of its logarithm."""

    item: np.ndarray
    chance: np.ndarray
    log_sd: np.ndarray


@dataclass(frozen=True, eq=False)
class Ranker:
    """Weights for users without ratings and with some, and the settings they were trained with.

    It holds nothing per user or item, so it can score any data set, such as an extended one.
    """

    without_ratings: RankerWeights
    with_ratings: RankerWeights
    settings: RankerSettings

    @classmethod
    def fit(cls, data: Dataset, seed: int = 0, n_jobs: int = -1) -> Ranker:
        """Learn the weights by predicting held-out ratings of `data` from the others."""
        settings = RankerSettings()
        groups = training_examples(data, settings, seed, n_jobs)
        without_ratings, with_ratings = map_tasks(fit_weights, groups, n_jobs=n_jobs)
        return cls(without_ratings, with_ratings, settings)

    def top(
        self, data: Dataset, users: np.ndarray, n: int, allowed: np.ndarray | None = None
    ) -> Candidates:
        """Each user's `n` likeliest unseen items, best first, padded with item -1.

        `users` holds codes, -1 for an unknown user. `allowed` is a mask over all items.
        """
        users, n = np.asarray(users, np.int32), min(n, len(data.items))
        allowed = np.ones(len(data.items), bool) if allowed is None else np.asarray(allowed, bool)
        item, chance = np.full((len(users), n), -1, np.int32), np.zeros((len(users), n))
        residual_sd, has_ratings = np.empty((len(users), 1)), _has_ratings(data, users)
        groups = (self.without_ratings, ~has_ratings), (self.with_ratings, has_ratings)
        for weights, in_group in groups:
            if in_group.any():
                scorer = HazardScorer.prepare(data, self.settings, weights)
                fill_top_items(scorer, users, np.flatnonzero(in_group), allowed, item, chance)
                residual_sd[in_group] = weights.residual_sd
        order = np.argsort(-chance, axis=1, kind="stable")
        item, chance = np.take_along_axis(item, order, 1), np.take_along_axis(chance, order, 1)
        return self._with_uncertainty(data, item, chance, residual_sd)

    def chances(self, data: Dataset, user: int, items: np.ndarray) -> Candidates:
        """One user's chances for the given item codes. A seen item has 0.

        The code -1 is a new item, which counts as the least popular one.
        """
        users, items = np.array([user], np.int32), np.asarray(items, np.int32)
        weights = self.with_ratings if _has_ratings(data, users)[0] else self.without_ratings
        scorer, is_new = HazardScorer.prepare(data, self.settings, weights), items < 0
        _, popularity_scale = personal_hazards(scorer, users[0])
        least_popular = scorer.tables.by_popularity[-1]
        popularity = scorer.tables.item_factor[POPULARITY, np.where(is_new, least_popular, items)]
        chance = popularity_scale * popularity + np.where(is_new, 0, scorer.hazards.total[items])
        chance[~is_new & (scorer.candidates.item_sums.total[items] < 0)] = 0
        return self._with_uncertainty(data, items, chance, weights.residual_sd)

    def _with_uncertainty(
        self, data: Dataset, item: np.ndarray, chance: np.ndarray, residual_sd: np.ndarray | float
    ) -> Candidates:
        """Add the variance of a log Poisson count, 1 / raters, to the model's residual variance."""
        raters = np.where(item < 0, 0, data.by_item.start[item + 1] - data.by_item.start[item])
        variance = residual_sd**2 + 1 / (raters + self.settings.popularity_pseudocount)
        return Candidates(item, chance.clip(max=1), np.sqrt(variance))


def _has_ratings(data: Dataset, users: np.ndarray) -> np.ndarray:
    return (users >= 0) & (data.by_user.start[users + 1] > data.by_user.start[users])
