"""The rating model without links, and how much each rating exceeded what it expects."""

from __future__ import annotations

import numpy as np

from bayestrust.data.dataset import Dataset
from bayestrust.ordinal import Priors, RatingDraws, RatingModel, Sampling

# The biases of very few kept draws vary too little, which tilts links toward distrust.
_MIN_DRAWS_PER_CHAIN = 32
_RATINGS_FOR_PROGRESS = 100_000


def fit_baseline(
    data: Dataset, *, rank: int, draws: int, seed: int, n_jobs: int, progress: bool
) -> RatingDraws:
    """Posterior draws of the rating model with user and item biases and `rank` latent factors."""
    model = RatingModel.of(data, Priors.with_tastes(rank), seed=seed, n_jobs=n_jobs)
    sampling = Sampling(chains=2, draws=max(_MIN_DRAWS_PER_CHAIN, draws), thin=1, warmup=50)
    progress = progress and len(data) > _RATINGS_FOR_PROGRESS
    baseline = model.sample(
        sampling, seed=seed, n_jobs=n_jobs, progress=progress, label="Fitting the baseline"
    )
    return baseline.thinned(draws)


def likings(baseline: RatingDraws, data: Dataset) -> np.ndarray:
    """2 P(the latent score lay above its mean) - 1, for each rating and draw."""
    liking = np.empty((len(data), baseline.count), np.float32)
    for rows, latent in baseline.in_blocks(data.user, data.item):
        liking[rows] = latent.liking(data.level[rows])
    return liking
