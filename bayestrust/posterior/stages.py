"""The three stages of a fit, joined: the baseline, the links, and the adviser on top of them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayestrust.data.dataset import Dataset
from bayestrust.ordinal.draws import RatingDraws
from bayestrust.posterior.response_style import Habits
from bayestrust.posterior.signals.algorithm import Heuristic
from bayestrust.posterior.signals.protocol import Adviser
from bayestrust.posterior.signals.social import LinkedPeople
from bayestrust.recommend.base import Algorithm
from bayestrust.trust.inference.posterior import link_posterior
from bayestrust.trust.inference.prior import LinkPrior

# The later stages pass over every rating, and need far fewer draws than the intervals do.
_LATER_DRAWS = 16


@dataclass(frozen=True, eq=False)
class Stages:
    """Each stage uses draws of the one before, and feeds nothing back (a cut posterior)."""

    ratings: RatingDraws
    habits: Habits
    adviser: Adviser

    @classmethod
    def on(
        cls,
        ratings: RatingDraws,
        data: Dataset,
        algorithm: Algorithm | None,
        seed: int,
        link_prior: LinkPrior | None = None,
        n_jobs: int = -1,
    ) -> Stages:
        few = ratings.thinned(_LATER_DRAWS)
        # Draws, not means: the mean residuals of two raters of one item are negatively correlated,
        # which would read as distrust.
        liking = np.zeros((len(data), few.count if len(data.links) else 1), np.float32)
        surprise = np.zeros(len(data), np.float32)
        for rows, latent in few.in_blocks(data.user, data.item) if len(data.links) else ():
            liking[rows], residuals, _ = latent.given(data.level[rows])
            surprise[rows] = residuals.mean(axis=1)
        links = link_posterior(data, liking, prior=link_prior, n_jobs=n_jobs)
        adviser: Adviser = (
            LinkedPeople.of(data, few, links, surprise)
            if algorithm is None
            else Heuristic.of(data, few, links, algorithm, seed)
        )
        return cls(ratings, Habits.of(data, few), adviser)
