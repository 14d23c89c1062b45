"""The rating model in PyMC: the same posterior as the compiled sampler's."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import ndtri

from bayestrust.ordinal.observed import ObservedRatings
from bayestrust.ordinal.priors import AMPLITUDE_WIDTH, BIAS, SENSITIVITY, Priors


def rating_model(observed: ObservedRatings, priors: Priors) -> pm.Model:
    """Entities are numbered as in the data's id indexes, with the cold-start row at the end."""
    coords = {
        "user": np.arange(observed.user_features.shape[1]),
        "item": np.arange(observed.item_features.shape[1]),
        "term": ["effect", *(f"taste {k + 1}" for k in range(priors.rank))],
        "cutpoint": np.arange(observed.n_levels - 1),
    }
    user, item = observed.user.astype(int), observed.item.astype(int)
    with pm.Model(coords=coords) as model:
        users, user_precision = _side("user", observed.user_features, priors)
        items, item_precision = _side("item", observed.item_features, priors)
        mean = (
            users[BIAS, user] + items[BIAS, item] + (users[1:, user] * items[1:, item]).sum(axis=0)
        )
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
    median, width = np.array([bias] + [factor] * priors.rank).T
    prior_sd = pm.LogNormal(f"{name}_spread", np.log(median), width, dims="term")
    shape = priors.rank + 1, len(features)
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
