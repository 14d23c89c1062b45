"""Graphs as generative PyMC models, with a value of each variable for each trial."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayestrust.causal.graphs import topological_order
from bayestrust.causal.mechanisms.base import Mechanism, contrasts, n_terms
from bayestrust.causal.mechanisms.gates import NoisyGate
from bayestrust.causal.mechanisms.linear import LinearGaussian, prior_weights
from bayestrust.causal.mechanisms.logistic import Logistic
from bayestrust.causal.mechanisms.table import DirichletTable
from bayestrust.causal.observations import Observations, unsigned
from bayestrust.causal.priors import Prior, PriorMixture, prior_mixture
from bayestrust.causal.pymc.normalisation import pymc_name
from bayestrust.core.checks import check_limit

_MAX_TRIALS = 10_000_000

type Columns = dict[int, Any]  # by variable, a tensor of level numbers or standard scores


def table_model(counts: np.ndarray, preventive: bool, prior: Prior, edge: bool) -> pm.Model:
    """The model of one contingency table, with the edge or without it. `cause` is its data."""
    signs = [preventive] if edge else []
    mixture = prior_mixture(prior, signs, only_prevented=preventive)
    with pm.Model() as model:
        cause = pm.Data("cause", np.array([1, 0]))
        weights = _weights("effect", ["background", "strength"][: 1 + edge], mixture)
        chance = _noisy_or(weights[0] * np.ones(2), weights[1:], [cause] * edge, signs)
        pm.Binomial(
            "effect", counts.sum(axis=1).astype(int), chance, observed=counts[:, 0].astype(int)
        )
    return model


def graph_model(data: Observations, mechanisms: Sequence[Mechanism]) -> pm.Model:
    """The model with these mechanisms, by variable. One that every row set is data."""
    check_limit(data.repeats.sum(), _MAX_TRIALS, "the number of trials to export", "use a sample")
    trials = np.repeat(data.order, data.repeats.astype(np.intp))
    structure = tuple(unsigned(one.parents) for one in mechanisms)
    has_child = {k for one in mechanisms for k in one.parents}
    columns: Columns = {}
    with pm.Model() as model:
        for child in topological_order(structure):
            if data.hidden[child] and child not in has_child:
                continue
            name, is_set = pymc_name(data.variables[child]), data.intervened[trials, child]
            seen = data.centres[child] + data.scales[child] * data.values[trials, child]
            whole = np.nan_to_num(seen).astype(int if data.levels[child] else float)
            if is_set.all():
                column = pm.Data(name, whole)
            else:
                rows = np.flatnonzero(~is_set)
                parents = {
                    k: columns[k][rows] if is_set.any() else columns[k]
                    for k in mechanisms[child].parents
                }
                gaps = np.isnan(seen[rows])
                observed = np.ma.masked_array(whole[rows], gaps) if gaps.any() else whole[rows]
                column = _variable(
                    name, mechanisms[child], parents, None if gaps.all() else observed, len(rows)
                )
                column = pt.as_tensor(whole)[rows].set(column) if is_set.any() else column
            standard = (column - data.centres[child]) / data.scales[child]
            columns[child] = column if data.levels[child] else standard
    return model


def _variable(name: str, one: Mechanism, parents: Columns, observed: Any, size: int) -> Any:
    """Add a mechanism's parameters and its variable to the model in context."""
    data, options = one.data, {"observed": observed, "shape": size}
    if isinstance(one, LinearGaussian):
        mean, sd = _regression(name, one, parents, size)
        centre, scale = data.centres[one.child], data.scales[one.child]
        return pm.Normal(name, centre + scale * mean, scale * sd, **options)
    if isinstance(one, NoisyGate):
        return pm.Bernoulli(name, _gate(name, one, parents), **options)
    n_levels = data.sizes[one.child]
    if isinstance(one, Logistic):
        shape = (n_terms(data, one.parents), n_levels - 1)
        weights = pm.Normal(f"{name} weights", 0, one.precision**-0.5, shape=shape)
        odds = _design(data, one.parents, parents, size) @ weights @ contrasts(n_levels).T
        chances = pt.special.softmax(odds, axis=-1)
    else:
        assert isinstance(one, DirichletTable)
        index = _configurations(data, one.parents, parents)
        if n_levels == 2 and not one.parents:
            return pm.Bernoulli(
                name, pm.Beta(f"background->{name}", *one.alpha[0, ::-1]), **options
            )
        chances = pm.Dirichlet(f"{name} table", one.alpha)[index]
    if n_levels == 2:
        return pm.Bernoulli(name, chances[..., 1], **options)
    return pm.Categorical(name, chances, **options)


def _gate(name: str, gate: NoisyGate, parents: Columns) -> Any:
    causes = [pymc_name(gate.data.variables[k]) for k in gate.causes]
    background, size = (
        "(background)" if "background" in causes else "background",
        gate.n_backgrounds,
    )
    backgrounds = [f"{background} {k}" for k in range(size)] if gate.strata else [background]
    weights = _weights(
        name, [f"{cause}->{name}" for cause in (*backgrounds, *causes)], gate.mixture
    )
    own = pt.stack(weights[:size])[_configurations(gate.data, gate.strata, parents)]
    acting = [
        1 - parents[k] if flip else parents[k]
        for k, flip in zip(gate.causes, gate.inverted, strict=True)
    ]
    return _noisy_or(own, weights[size:], acting, gate.preventive)


def _weights(name: str, weight_names: Sequence[str], prior: PriorMixture) -> list[Any]:
    weights = [
        pm.Beta(weight, a, b)
        for weight, a, b in zip(weight_names, *prior.beta_shapes(), strict=True)
    ]
    if prior.tilt.any():
        log_terms = prior.log_scale + prior.tilt @ pt.stack(weights)
        pm.Potential(f"{name} prior", pt.logsumexp(log_terms))
    return weights


def _noisy_or(
    background: Any, weights: Sequence[Any], acting: Sequence[Any], preventive: Sequence[bool]
) -> Any:
    no_cause, no_preventer = 1 - background, 1.0
    for weight, present, prevents in zip(weights, acting, preventive, strict=True):
        if prevents:
            no_preventer *= 1 - weight * present
        else:
            no_cause *= 1 - weight * present
    return (1 - no_cause) * no_preventer


def _regression(name: str, one: LinearGaussian, parents: Columns, size: int) -> tuple[Any, Any]:
    """The mean and the sd of the standard scores."""
    n_strata, width = one.n_configurations(one.strata), n_terms(one.data, one.terms)
    prior = prior_weights(width + 1, one.scoring.shrinkage)
    variance = pm.InverseGamma(f"{name} variance", (width + 2) / 2, prior[-1] / 2, shape=n_strata)
    weights = pm.Normal(
        f"{name} weights", 0, pt.sqrt(variance[:, None] / prior[:-1]), shape=(n_strata, width)
    )
    index = _configurations(one.data, one.strata, parents)
    mean = (weights[index] * _design(one.data, one.terms, parents, size)).sum(axis=-1)
    return mean, pt.sqrt(variance[index])


def _configurations(data: Observations, variables: Sequence[int], columns: Columns) -> Any:
    index: Any = 0
    for k in variables:
        own = columns[k] if data.levels[k] else (columns[k][:, None] > data.cuts[k]).sum(axis=1)
        index = index * data.sizes[k] + own
    return index


def _design(data: Observations, terms: Sequence[int], columns: Columns, size: int) -> Any:
    parts = [
        pt.as_tensor(contrasts(data.sizes[k]))[columns[k]]
        if data.levels[k]
        else columns[k][:, None]
        for k in terms
    ]
    return pt.concatenate([np.ones((size, 1)), *parts], axis=1)
