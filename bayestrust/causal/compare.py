"""Comparing causal graphs, and hand-written PyMC models, by marginal likelihood."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Hashable, Mapping
from numbers import Real
from os import PathLike
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from bayestrust.causal.comparison import Comparison
from bayestrust.causal.evidence.importance import check_draws
from bayestrust.causal.evidence.scoring import FamilyKey, score_families
from bayestrust.causal.graphs import check_graph, read_graphs, structure
from bayestrust.causal.observations import (
    Interventions,
    Observations,
    in_column_order,
    read_rows,
    require_frame,
)
from bayestrust.causal.priors import UNIFORM, Prior, check_prior
from bayestrust.causal.pymc import normalisation
from bayestrust.causal.pymc.smc import check_smc, smc_evidence
from bayestrust.core.checks import check_count
from bayestrust.core.display import printable
from bayestrust.core.errors import ConvergenceWarning, DataWarning, InputError


def compare_graphs(
    observations: pd.DataFrame,
    graphs: Mapping[Any, Any] | str | PathLike[str],
    *,
    prior: Prior = UNIFORM,
    graph_prior: Mapping[Any, float] | None = None,
    interventions: Interventions = None,
    count: Hashable = None,
    draws: int = 50_000,
    particles: int = 2000,
    chains: int = 4,
    seed: int = 0,
    n_jobs: int = -1,
    progress: bool = True,
) -> Comparison:
    """Weigh rival causal graphs over binary variables by their marginal likelihoods.

    `graphs` maps names to DiGraphs over the column names, with sign=-1 on a preventive edge, or to
    PyMC models of the same columns; or it is a TOML file or a ready-made set. A variable that any
    graph has is isolated in those that leave it out. Other columns are not used.

    `prior` is over the weights, and `graph_prior` gives each name a positive weight.
    `interventions` names a column that says which variables each row set, or maps a variable to
    True or to one flag per row. `count` names a column that says how many trials a row stands for.
    `draws` is for variables with over three causes; `particles` and `chains` are for PyMC models.

    >>> trials = pd.DataFrame({"drug": [1, 1, 0, 0], "rash": [1, 0, 1, 0], "n": [6, 2, 4, 4]})
    >>> rivals = {"none": nx.DiGraph(), "causes": nx.DiGraph([("drug", "rash")])}
    >>> compare_graphs(trials, rivals, count="n").table["probability"].round(3).to_dict()
    {'none': 0.408, 'causes': 0.592}
    """
    require_frame(observations)
    check_prior(prior)
    check_draws(draws)
    check_smc(particles, chains)
    check_count(seed, "seed", 0)
    rivals = read_graphs(graphs) if isinstance(graphs, str | PathLike) else graphs
    log_priors = _log_priors(rivals, graph_prior)
    models = {name: rival for name, rival in rivals.items() if _is_model(rival)}
    scored = {
        name: normalisation.scored_columns(name, model, observations)
        for name, model in models.items()
    }
    for name, rival in rivals.items():
        if name not in models:
            check_graph(rival, observations, f"graph {name!r}")
    nodes = {node for name, rival in rivals.items() for node in scored.get(name, rival)}
    if not nodes:
        raise InputError("no graph has a node; nodes are the names of columns")
    variables = in_column_order(observations, nodes)
    data = Observations.of(observations, variables, interventions, count)

    remarks: list[str] = []
    if models:
        rows = read_rows(observations, variables, interventions, count)
        for name, likelihoods in scored.items():
            remarks += normalisation.check_against_rows(name, likelihoods, variables, *rows)
    keys: dict[FamilyKey, int] = {}
    terms = {}
    for name, rival in rivals.items():
        graph = structure(nx.DiGraph() if name in models else rival, variables)
        own = [key for key in enumerate(graph) if variables[key[0]] not in scored.get(name, ())]
        terms[name] = tuple(keys.setdefault(key, len(keys)) for key in own)
    evidence = score_families(data, list(keys), prior, draws, seed, n_jobs, progress)
    offsets = {name: sum(one.log_orderings for one in scored[name].values()) for name in models}
    for name, term in _add_models(evidence, models, offsets, particles, chains, seed).items():
        terms[name] += (term,)
    return _flagged(
        Comparison(
            terms,
            log_priors,
            data,
            prior,
            draws,
            seed,
            tuple(keys),
            tuple(evidence),
            tuple(remarks),
        )
    )


def compare_models(
    models: Mapping[Any, Any],
    *,
    graph_prior: Mapping[Any, float] | None = None,
    particles: int = 2000,
    chains: int = 4,
    seed: int = 0,
) -> Comparison:
    """Weigh PyMC models of the same data, binary or not, by sequential Monte Carlo.

    Models that observe different data are refused. Bernoulli and Binomial likelihoods are all
    scored as sequences of trials. The error comes from the spread over chains.
    """
    check_smc(particles, chains)
    check_count(seed, "seed", 0)
    log_priors = _log_priors(models, graph_prior)
    for name, model in models.items():
        if not _is_model(model):
            raise InputError(
                f"{name!r} is a {type(model).__name__}, not a PyMC model; see compare_graphs"
            )
    offsets, remarks = normalisation.common_footing(models)
    evidence: list[Any] = []
    places = _add_models(evidence, models, offsets, particles, chains, seed)
    terms: dict[Any, tuple[int, ...]] = {name: (term,) for name, term in places.items()}
    return _flagged(
        Comparison(terms, log_priors, None, UNIFORM, 0, seed, (), tuple(evidence), remarks)
    )


def _add_models(
    evidence: list[Any],
    models: Mapping[Any, Any],
    offsets: Mapping[Any, float],
    particles: int,
    chains: int,
    seed: int,
) -> dict[Any, int]:
    """Append each model's evidence, less its offset, and return where it went."""
    places = {}
    for number, (name, model) in enumerate(models.items()):
        found = smc_evidence(name, model, particles, chains, np.random.default_rng([seed, number]))
        places[name] = len(evidence)
        evidence.append(found._replace(log_evidence=found.log_evidence - offsets[name]))
    return places


def _is_model(rival: Any) -> bool:
    # Whoever has a model has imported PyMC; nobody else should wait for it.
    return "pymc" in sys.modules and isinstance(rival, sys.modules["pymc"].Model)


def _log_priors(rivals: Any, weights: Mapping[Any, float] | None) -> np.ndarray:
    if not isinstance(rivals, Mapping) or not rivals:
        raise InputError("give the rivals by name, as in {'G0': g0, 'G1': g1}")
    if weights is None:
        weights = {
            name: rival.graph.get("prior", 1) if isinstance(rival, nx.Graph) else 1
            for name, rival in rivals.items()
        }
    if not isinstance(weights, Mapping) or weights.keys() != rivals.keys():
        raise InputError(
            f"graph_prior must map each of {list(rivals)} to a weight; got {weights!r}"
        )
    for name, weight in weights.items():
        if not isinstance(weight, Real) or not 0 < float(weight) < np.inf:
            raise InputError(
                f"the prior weight of {name!r} must be a positive number; got {weight!r}"
            )
    return np.log([float(weights[name]) for name in rivals])


def _flagged(result: Comparison) -> Comparison:
    if notes := result.equivalence_notes():
        warnings.warn(printable(notes[0]), DataWarning, stacklevel=3)
    if notes := result.ranking_notes():
        warnings.warn(printable(notes[0]), ConvergenceWarning, stacklevel=3)
    return result
