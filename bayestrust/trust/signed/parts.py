"""A link's weight in parts: one ordinal model for its sign, and one for each sign's size."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayestrust.data.scale import Scale
from bayestrust.ordinal import Priors, RatingDraws, RatingModel, Sampling

PARTS = ("sign", "positive", "negative")
# Chains move slowly where outcomes pile up at one end, as signs and the sizes of distrust do.
_EXTRA_THINNING = {"sign": 2, "positive": 1, "negative": 4}


class Design(NamedTuple):
    """Some pairs as an ordinal model sees them: a "user", an "item" and covariates."""

    first: np.ndarray
    second: np.ndarray
    covariates: np.ndarray
    members: tuple[int, int]  # how many users and items there can be


class Part(NamedTuple):
    """One ordinal model. Where the links show a single level, there is nothing to sample."""

    scale: Scale
    centre: np.ndarray  # of the covariates
    model: RatingModel | None
    draws: RatingDraws | None = None

    def forecast(self, design: Design) -> tuple[np.ndarray, np.ndarray]:
        """Each level's probability (pairs, levels), and the expected value (pairs, draws)."""
        first, second, covariates, _ = design
        if self.draws is None:
            certain = np.ones((len(first), 1))
            return certain, certain * self.scale.levels
        centred = covariates - self.centre if len(self.centre) else None
        return self.draws.latent(first, second, centred).forecast(self.scale.levels)


def rows_of(name: str, weight: np.ndarray) -> np.ndarray:
    """The links that a part learns from. A weight of 0 goes with the negative ones."""
    return np.ones(len(weight), bool) if name == "sign" else (weight > 0) == (name == "positive")


def build_parts(
    weight: np.ndarray, design: Callable[[str], Design], priors: dict[str, Priors]
) -> dict[str, Part]:
    """The models, not yet sampled. A sign that no link has gets no part."""
    parts = {}
    for name in PARTS:
        rows = rows_of(name, weight)
        if not rows.any():
            continue
        values = (weight > 0) * 1.0 if name == "sign" else weight[rows]
        *arrays, members = design(name)
        first, second, covariates = (array[rows] for array in arrays)
        scale, centre, model = scale_of(values), covariates.mean(axis=0), None
        if len(scale) > 1:
            observed = first, second, scale.level_of(values), (*members, len(scale))
            model = RatingModel.of_codes(
                *observed, priors[name], covariates=covariates - centre, n_jobs=1
            )
        parts[name] = Part(scale, centre, model)
    return parts


def sample_parts(
    parts: dict[str, Part], sampling: Sampling, seed: int, n_jobs: int, progress: bool
) -> dict[str, Part]:
    sampled = dict(parts)
    for name, part in parts.items():
        if part.model is not None:
            label = f"Sampling the {name} model" if progress else None
            own_seed = len(PARTS) * seed + PARTS.index(name)
            own = replace(sampling, thin=(sampling.thin or 1) * _EXTRA_THINNING[name])
            draws = part.model.sample(own, seed=own_seed, n_jobs=n_jobs, progress=label)
            sampled[name] = part._replace(draws=draws)
    return sampled


def expected_weight(means: dict[str, np.ndarray]) -> np.ndarray:
    """Put together the parts' expected values, draw by draw."""
    positive = means["sign"]
    return positive * means.get("positive", 0) + (1 - positive) * means.get("negative", 0)


def scale_of(weights: np.ndarray) -> Scale:
    """The levels of these weights, even if there is only one."""
    if np.ptp(weights) > 1e-5:
        return Scale.infer(weights)
    return Scale(weights[:1], weights[:1], weights[:1])
