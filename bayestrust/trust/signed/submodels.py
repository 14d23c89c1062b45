"""A two-part model of a link's weight: P(weight) = P(sign) P(size | sign).

There are three ordered-probit submodels, named in PARTS: one of the sign, and one of the weight
given each sign. Each is run by the rating model's sampler.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayestrust.data.scale import Scale
from bayestrust.ordinal import Priors, RatingDraws, RatingModel, Sampling

PARTS = ("sign", "positive", "negative")
# Chains move slowly where outcomes pile up at one end, as signs and the sizes of distrust do.
_EXTRA_THINNING = {"sign": 2, "positive": 1, "negative": 4}


class SubmodelInputs(NamedTuple):
    """Some pairs as the rating model sees them: a code on each of its two sides, and covariates."""

    user: np.ndarray
    item: np.ndarray
    covariates: np.ndarray
    n_users: int
    n_items: int


class WeightPrediction(NamedTuple):
    """The posterior predictive distribution of some pairs' outcomes."""

    probabilities: np.ndarray  # (pairs, levels)
    expected: np.ndarray  # (pairs, draws)


class OrdinalSubmodel(NamedTuple):
    """One part. Where its links show a single level, it has no model and no draws."""

    scale: Scale
    covariate_mean: np.ndarray
    model: RatingModel | None
    draws: RatingDraws | None = None

    def predict(self, inputs: SubmodelInputs) -> WeightPrediction:
        if self.draws is None:
            certain = np.ones((len(inputs.user), 1))
            return WeightPrediction(certain, certain * self.scale.levels)
        centred = inputs.covariates - self.covariate_mean if len(self.covariate_mean) else None
        latent = self.draws.latent(inputs.user, inputs.item, centred)
        return WeightPrediction(*latent.forecast(self.scale.levels))


def in_part(part: str, weight: np.ndarray) -> np.ndarray:
    """Whether a part learns from each link. A weight of 0 goes with the negative ones."""
    return np.ones(len(weight), bool) if part == "sign" else (weight > 0) == (part == "positive")


def build_submodels(
    weight: np.ndarray, inputs: Mapping[str, SubmodelInputs], priors: Mapping[str, Priors]
) -> dict[str, OrdinalSubmodel]:
    """The submodels by part, not yet sampled. A sign that no link has gets none."""
    submodels = {}
    for part in PARTS:
        rows = in_part(part, weight)
        if not rows.any():
            continue
        outcome = (weight > 0) * 1.0 if part == "sign" else weight[rows]
        user, item, covariates, n_users, n_items = inputs[part]
        covariates = covariates[rows]
        scale, covariate_mean, model = scale_of(outcome), covariates.mean(axis=0), None
        if len(scale) > 1:
            model = RatingModel.of_codes(
                user[rows],
                item[rows],
                scale.level_of(outcome),
                (n_users, n_items, len(scale)),
                priors[part],
                covariates=covariates - covariate_mean,
                n_jobs=1,
            )
        submodels[part] = OrdinalSubmodel(scale, covariate_mean, model)
    return submodels


def sample_submodels(
    submodels: dict[str, OrdinalSubmodel],
    sampling: Sampling,
    *,
    seed: int,
    n_jobs: int,
    progress: bool,
) -> dict[str, OrdinalSubmodel]:
    """The same submodels with their draws, each from its own seed."""
    sampled = dict(submodels)
    for part, submodel in submodels.items():
        if submodel.model is not None:
            draws = submodel.model.sample(
                replace(sampling, thin=(sampling.thin or 1) * _EXTRA_THINNING[part]),
                seed=len(PARTS) * seed + PARTS.index(part),
                n_jobs=n_jobs,
                progress=progress,
                label=f"Sampling the {part} model",
            )
            sampled[part] = submodel._replace(draws=draws)
    return sampled


def expected_weight(expected: dict[str, np.ndarray]) -> np.ndarray:
    """E[w] = P(+) E[w | +] + P(-) E[w | -], draw by draw, from each part's expected outcome."""
    p_positive = expected["sign"]
    return p_positive * expected.get("positive", 0) + (1 - p_positive) * expected.get("negative", 0)


def scale_of(weights: np.ndarray) -> Scale:
    """The levels of these weights, even if there is only one."""
    if np.ptp(weights) > 1e-5:
        return Scale.infer(weights)
    return Scale(weights[:1], weights[:1], weights[:1])
