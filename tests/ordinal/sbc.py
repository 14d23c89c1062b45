"""Simulation-based calibration of the rating model's sampler (Talts and others 2018).

Draw every parameter from the prior and ratings from the model, then fit. If the sampler is right,
the true value of any quantity has a uniform rank among its posterior draws.
"""

import numpy as np
import pandas as pd
from scipy import stats

from bayestrust.core.parallel import map_tasks
from bayestrust.ordinal import Priors, RatingModel, Sampling
from bayestrust.ordinal.intervals import credible_interval

PRIORS = Priors(rank=3, features=2, feature=0.15, taste=0.5, cutpoint=1.5)
USERS, ITEMS, LEVELS, DRAWS = 12, 10, 4, 39


def prior_side(
    features: np.ndarray, amplitude: float, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    dims, entities = PRIORS.rank + 1, features.shape[1]
    prior_sd = np.r_[
        rng.lognormal(np.log(PRIORS.effect), 1),
        rng.lognormal(np.log(PRIORS.taste), 0.35, dims - 1),
    ]
    coefficient = rng.normal(0, PRIORS.feature, (dims, len(features)))
    prior_sd[1:] *= amplitude
    coefficient[1:] *= amplitude
    shape = rng.lognormal(np.log(PRIORS.noise_shape), 0.5)
    return {
        "prior_sd": prior_sd,
        "coefficient": coefficient,
        "value": rng.normal(coefficient @ features, prior_sd[:, None]),
        "shape": shape,
        "precision": rng.gamma(shape, 1 / shape, entities),
    }


def trial(seed: int) -> dict[str, float]:
    """Each quantity's rank, and whether the 90% interval held the true expected rating."""
    rng = np.random.default_rng(seed)
    user, item = np.divmod(rng.choice(USERS * ITEMS, 70, replace=False), ITEMS)
    covariates = rng.normal(0, 0.5, (70, 1))
    model = RatingModel.of_codes(
        user, item, np.zeros(70), (USERS, ITEMS, LEVELS), PRIORS, covariates=covariates, n_jobs=1
    )
    observed = model.observed
    users = prior_side(observed.user_features, rng.lognormal(0, 1), rng)
    items = prior_side(observed.item_features, 1.0, rng)
    (b, s, *p), (c, _, *q) = users["value"], items["value"]
    mean = b[:, None] + np.outer(1 + s, c) + np.transpose(p) @ q
    inverse_sd = np.sqrt(np.outer(users["precision"], items["precision"]))
    cutpoints, slope = np.sort(rng.normal(0, PRIORS.cutpoint, LEVELS - 1)), rng.normal()
    rated = observed.user, observed.item
    score = rng.normal(mean[rated] + slope * observed.covariates[0], 1 / inverse_sd[rated])
    observed.level[:] = np.searchsorted(cutpoints, score)

    fit = model.sample(Sampling(1, DRAWS, thin=25, warmup=200), seed=seed, n_jobs=1)
    latent = fit.latent(np.array([0]), np.array([0]))
    expected = latent.forecast(np.arange(float(LEVELS)))[1]
    true_expected = stats.norm.sf((cutpoints - mean[0, 0]) * inverse_sd[0, 0]).sum()
    quantities = {
        "Latent mean of a pair": (mean[0, 0] - cutpoints[1], latent.mean[0] - fit.cutpoints[1]),
        "Noise of a pair": (inverse_sd[0, 0], latent.inverse_sd[0]),
        "Lowest cutpoint": (cutpoints[0], fit.cutpoints[0]),
        "Gap between cutpoints": (cutpoints[2] - cutpoints[1], fit.cutpoints[2] - fit.cutpoints[1]),
        "Slope of a covariate": (slope, fit.slopes[0]),
        "An item's bias": (c[1] - c[2], fit.items.bias[1] - fit.items.bias[2]),
        "A user's sensitivity": (s[1], fit.users.read(np.array([1]))[0][1, 0]),
        "A feature's coefficient": (users["coefficient"][0, 0], fit.users.coefficient[0, 0]),
        "Prior sd of users' biases": (users["prior_sd"][0], fit.users.prior_sd[0]),
        "Prior sd of items' biases": (items["prior_sd"][0], fit.items.prior_sd[0]),
        "Prior sd of a latent factor": (users["prior_sd"][2], fit.users.prior_sd[2]),
        "Shape of users' noise": (users["shape"], fit.users.noise_shape),
    }
    lower, upper = credible_interval(expected, 0, LEVELS - 1, 0.9)
    # Single precision cannot tell an expected rating this close to an end from the end.
    covered = lower[0] - 1e-5 <= true_expected <= upper[0] + 1e-5
    return {name: (draws < true).sum() for name, (true, draws) in quantities.items()} | {
        "covered": covered
    }


def calibration(trials: int, n_jobs: int = 1) -> tuple[pd.Series, float]:
    """Each quantity's p-value against uniform ranks, in ten bins; and the intervals' coverage."""
    ranks = pd.DataFrame(map_tasks(trial, range(trials), n_jobs=n_jobs))
    covered = ranks.pop("covered").mean()
    bins = ranks * 10 // (DRAWS + 1)
    return bins.apply(lambda b: stats.chisquare(np.bincount(b, minlength=10)).pvalue), covered
