"""Graphs as PyMC models. Trials are grouped by their causes, under a Binomial likelihood."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayestrust.causal.evidence.noisy_or import FamilyCounts
from bayestrust.causal.graphs import Structure
from bayestrust.causal.observations import BinaryObservations
from bayestrust.causal.priors import Prior, PriorMixture, prior_mixture
from bayestrust.causal.pymc.normalisation import pymc_name


def table_model(counts: np.ndarray, preventive: bool, prior: Prior, edge: bool) -> pm.Model:
    """The model of one contingency table, with the edge or without it."""
    weights = 2 if edge else 1
    present = np.array([[True, True], [True, False]])[:, :weights]
    family = FamilyCounts(present, np.array([False, preventive])[:weights], *counts.T)
    mixture = prior_mixture(prior, family.preventive[1:], only_prevented=preventive)
    with pm.Model() as model:
        _add_variable("effect", ["background", "strength"][:weights], family, mixture)
    return model


def graph_model(
    observations: BinaryObservations,
    graph: Structure,
    prior: Prior,
    only_prevented: Collection[int],
) -> pm.Model:
    """The model of one graph. A variable that was set in every row is left out."""
    names = [pymc_name(variable) for variable in observations.variables]
    with pm.Model() as model:
        for child, parents in enumerate(graph):
            family = observations.family(child, parents)
            if len(family.successes):
                causes = ["background", *(names[parent] for parent, _ in parents)]
                mixture = prior_mixture(prior, family.preventive[1:], child in only_prevented)
                weights = [f"{cause}->{names[child]}" for cause in causes]
                if "background" in causes[1:]:
                    weights[0] = f"(background)->{names[child]}"
                _add_variable(names[child], weights, family, mixture)
    return model


def _add_variable(
    name: str, weight_names: Sequence[str], family: FamilyCounts, prior: PriorMixture
) -> None:
    """Add one variable's weights and its noisy-OR likelihood to the model in context."""
    weights = [
        pm.Beta(weight, a, b)
        for weight, a, b in zip(weight_names, *prior.beta_shapes(), strict=True)
    ]
    if prior.tilt.any():
        log_terms = prior.log_scale + prior.tilt @ pt.stack(weights)
        pm.Potential(f"{name} prior", pt.logsumexp(log_terms))
    no_cause: Any = 1.0
    no_preventer: Any = 1.0
    for weight, present, preventive in zip(
        weights, family.present.T, family.preventive, strict=True
    ):
        complement = 1 - weight * present.astype(float)
        if preventive:
            no_preventer *= complement
        else:
            no_cause *= complement
    trials = (family.successes + family.failures).astype(np.int64)
    successes = family.successes.astype(np.int64)
    pm.Binomial(name, trials, (1 - no_cause) * no_preventer, observed=successes)
