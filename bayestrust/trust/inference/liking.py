"""How much each rating exceeded its baseline."""

from __future__ import annotations

import numpy as np

from bayestrust.data.dataset import Dataset
from bayestrust.ordinal import Priors, RatingDraws, RatingModel, Sampling


def fit_baseline(
    data: Dataset, tastes: int, draws: int, seed: int, n_jobs: int, progress: bool
) -> RatingDraws:
    """Draws of the rating model, which knows nothing of the links."""
    model = RatingModel.of(data, Priors.with_tastes(tastes), seed=seed, n_jobs=n_jobs)
    # The effects of very few kept draws spread too little, which tilts links toward distrust.
    sampling = Sampling(chains=2, draws=max(32, draws), thin=1, warmup=50)
    label = "Fitting the baseline" if progress and len(data) > 100_000 else None
    return model.sample(sampling, seed=seed, n_jobs=n_jobs, progress=label).thinned(draws)


def likings(baseline: RatingDraws, data: Dataset) -> np.ndarray:
    """2 P(the latent score lay above its mean) - 1, for each rating and draw."""
    liking = np.empty((len(data), baseline.count), np.float32)
    for rows, latent in baseline.in_blocks(data.user, data.item):
        liking[rows] = latent.liking(data.level[rows])
    return liking
