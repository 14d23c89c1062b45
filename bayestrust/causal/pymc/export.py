"""Graphs as PyMC models. Trials are grouped by their causes, under a Binomial likelihood."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayestrust.causal.evidence.noisy_or import Family
from bayestrust.causal.graphs import Structure
from bayestrust.causal.observations import Observations
from bayestrust.causal.priors import Mixture, Prior
from bayestrust.causal.pymc.normalisation import pymc_name


def table_model(counts: np.ndarray, preventive: bool, prior: Prior, edge: bool) -> pm.Model:
    weights = 2 if edge else 1
    present = np.array([[True, True], [True, False]])[:, :weights]
    family = Family(present, np.array([False, preventive])[:weights], *counts.T)
    mixture = prior.mixture(family.preventive[1:], prevented=preventive)
    with pm.Model() as model:
        _add_variable("effect", ["background", "strength"][:weights], family, mixture)
    return model


def graph_model(
    observations: Observations, graph: Structure, prior: Prior, prevented: Collection[int]
) -> pm.Model:
    names = [pymc_name(variable) for variable in observations.variables]
    with pm.Model() as model:
        for child, parents in enumerate(graph):
            family = observations.family(child, parents)
            if len(family.hits):
                causes = ["background", *(names[parent] for parent, _ in parents)]
                mixture = prior.mixture(family.preventive[1:], child in prevented)
                weights = [f"{cause}->{names[child]}" for cause in causes]
                if "background" in causes[1:]:
                    weights[0] = f"(background)->{names[child]}"
                _add_variable(names[child], weights, family, mixture)
    return model


def _add_variable(name: str, weight_names: Sequence[str], family: Family, prior: Mixture) -> None:
    weights = [
        pm.Beta(weight, a, b)
        for weight, (a, b, _) in zip(weight_names, prior.shapes[0], strict=True)
    ]
    tilts = prior.shapes[..., 2]
    if tilts.any():
        pm.Potential(f"{name} prior", pt.logsumexp(prior.log_scale + tilts @ pt.stack(weights)))
    spared: list[Any] = [1.0, 1.0]
    for weight, present, preventive in zip(
        weights, family.present.T, family.preventive, strict=True
    ):
        spared[int(preventive)] *= 1 - weight * present.astype(float)
    trials = (family.hits + family.misses).astype(np.int64)
    pm.Binomial(name, trials, (1 - spared[0]) * spared[1], observed=family.hits.astype(np.int64))
