"""The rating model in PyMC: the same posterior as the compiled sampler's."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import ndtri

from bayestrust.ordinal.drift.timeline import Timeline, age_covariate, period_of
from bayestrust.ordinal.observed import ITEMS, USERS, ObservedRatings
from bayestrust.ordinal.priors import AMPLITUDE_WIDTH, BIAS, SENSITIVITY, Priors


def rating_model(observed: ObservedRatings, timeline: Timeline | None, priors: Priors) -> pm.Model:
    """Entities are numbered as in the data's id indexes, with the cold-start row at the end."""
    coords = {
        "user": np.arange(observed.user_features.shape[1]),
        "item": np.arange(observed.item_features.shape[1]),
        "term": ["effect", *(f"taste {k + 1}" for k in range(priors.dims - 1))],
        "cutpoint": np.arange(observed.n_levels - 1),
    }
    user, item = observed.user.astype(int), observed.item.astype(int)
    with pm.Model(coords=coords) as model:
        users, user_precision = _side("user", observed.user_features, priors)
        items, item_precision = _side("item", observed.item_features, priors)
        mean = (
            users[BIAS, user] + items[BIAS, item] + (users[1:, user] * items[1:, item]).sum(axis=0)
        )
        if timeline is not None:
            sensitivity = 1 + users[SENSITIVITY, user] if priors.rank else 1
            mean += _drift("user", USERS, timeline, priors)
            mean += sensitivity * _drift("item", ITEMS, timeline, priors)
        if len(observed.covariates):
            slopes = pm.Normal("slopes", 0, priors.slope, shape=len(observed.covariates))
            mean += slopes @ observed.covariates.astype(float)
        cutpoints = pm.Normal(
            "cutpoints",
            0,
            priors.cutpoint,
            dims="cutpoint",
            transform=pm.distributions.transforms.ordered,
            initval=ndtri(np.arange(1, observed.n_levels) / observed.n_levels),
        )
        inverse_sd = pt.sqrt(user_precision[user] * item_precision[item])
        pm.OrderedProbit(
            "level",
            eta=mean * inverse_sd,
            cutpoints=cutpoints * inverse_sd[:, None],
            observed=observed.level.astype(int),
            compute_p=False,
        )
    return model


def _side(name: str, features: np.ndarray, priors: Priors) -> tuple[pt.TensorVariable, ...]:
    """One side's biases and factors, as (dimension, entity), and its noise precisions."""
    bias, factor, noise_shape, *_ = priors.hyperpriors
    median, width = np.array([bias] + [factor] * (priors.dims - 1)).T
    prior_sd = pm.LogNormal(f"{name}_spread", np.log(median), width, dims="term")
    shape = priors.dims, len(features)
    coefficient = pm.Normal(f"{name}_coefficient", 0, priors.feature, shape=shape)
    prior_mean = coefficient @ features.astype(float)
    deviation = pm.Normal(f"{name}_deviation", dims=("term", name))
    value = prior_mean + prior_sd[:, None] * deviation
    if name == "user" and priors.rank:
        value = value[1:].set(pm.LogNormal("amplitude", 0, AMPLITUDE_WIDTH) * value[1:])
    if name == "item" and priors.rank:
        value = value[SENSITIVITY].set(value[BIAS])
    shape = pm.LogNormal(f"{name}_shape", np.log(noise_shape.median), noise_shape.width)
    return (
        pm.Deterministic(f"{name}_value", value, dims=("term", name)),
        pm.Gamma(f"{name}_precision", shape, shape, dims=name),
    )


def _drift(name: str, side: int, timeline: Timeline, priors: Priors) -> pt.TensorVariable:
    """For each rating, one side's bias less its initial value."""
    visits, (median, width) = timeline.visits[side], priors.hyperpriors.drift

    def steps(part: str, variance: np.ndarray) -> pt.TensorVariable:
        sd = pm.LogNormal(f"{part}_sd", np.log(median), width)
        return sd * np.sqrt(variance) * pm.Normal(f"{part}_step", shape=len(variance))

    # One running sum serves all entities, and each walk starts from its own first visit.
    walked = steps(f"{name}_walk", visits.gap / timeline.span).cumsum()
    value = walked - walked[visits.start[visits.entity]]
    value += pm.Normal(f"{name}_age_slope", 0, median) * age_covariate(visits.age, timeline.span)
    if side == USERS:
        gap = np.diff(timeline.period_day, prepend=timeline.period_day[0]) / timeline.span
        value += steps("level_walk", gap).cumsum()[period_of(timeline.period_start, visits.day)]
        value += steps("user_day", np.ones(len(visits.day)))
    return pm.Deterministic(f"{name}_drift", value[visits.of_rating.astype(int)])
