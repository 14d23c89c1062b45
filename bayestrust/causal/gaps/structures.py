"""Graphs from observations with gaps, by data augmentation (Tanner and Wong 1987).

A chain takes turns: graphs given the completed table, then parameters and the missing cells given
the last graph. Its graphs are draws from the posterior in which the gaps are summed out.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayestrust.causal.gaps.fill import GapModel, check_gaps, fill
from bayestrust.causal.graphs import topological_order
from bayestrust.causal.mechanisms.base import Scoring, resample
from bayestrust.causal.mechanisms.family import candidates, score_candidates, weighted_mechanisms
from bayestrust.causal.observations import Observations
from bayestrust.causal.structure import pool as pools
from bayestrust.causal.structure.equivalence import as_structure
from bayestrust.causal.structure.exact import GraphSums, exact_draws
from bayestrust.causal.structure.search import (
    Exploration,
    Schedule,
    Search,
    explore,
    run_chain,
)
from bayestrust.core.parallel import map_tasks

_CHAINS = 4
_SEARCHES = 2  # on successive completions, whose pools are joined
_MARGIN = 7.0
_MAX_EXACT_VARIABLES = 14  # up to here, each round sums over all graphs
_WARM_UP_ROUNDS = 5
_ROUNDS = 25
_SWEEPS = 3


class CompletedDraws(NamedTuple):
    """Draws of graphs, and of the missing cells."""

    data: Observations  # with a row for each trial that has a gap
    graphs: np.ndarray  # by (chain, draw); each completion has an equal run of them
    completions: np.ndarray  # by (completion, missing cell)


def sample_with_gaps(
    data: Observations, draws: int, search: Search, rng: np.random.Generator
) -> CompletedDraws:
    check_gaps(data, data.missing)
    data = data.expanded(data.missing.any(axis=1))
    completed = data.values.copy()
    for column, missing in zip(completed.T, data.missing.T, strict=True):
        shares = data.counts[~missing] / data.counts[~missing].sum()
        column[missing] = rng.choice(column[~missing], missing.sum(), p=shares)
    cells, gaps = completed[data.missing], np.flatnonzero(data.missing)
    pool: pools.Pool = []
    for _ in range(_SEARCHES):
        found = explore(data.filled(gaps, cells), search, rng)
        kept = [pools.pruned(own, _MARGIN) for own in found.pool]
        pool = [pools.merged(*pair) for pair in zip(pool, kept, strict=True)] if pool else kept
        cells = _redrawn(data, cells, found.graphs[0], search.scoring, rng)
    pool = [own.select(np.unique(pools.set_keys(own.sets), return_index=True)[1]) for own in pool]
    runs = map_tasks(
        _chain,
        list(zip(found.graphs, rng.spawn(_CHAINS), strict=False)),
        shared=(data, cells, found._replace(pool=pool), search, -(-draws // (_CHAINS * _ROUNDS))),
        n_jobs=search.n_jobs,
        progress="Sampling graphs and gaps" if search.progress else None,
    )
    graphs, completions = zip(*runs, strict=True)
    return CompletedDraws(data, np.array(graphs), np.vstack(completions))


def _chain(
    start: tuple[np.ndarray, np.random.Generator],
    data: Observations,
    cells: np.ndarray,
    found: Exploration,
    search: Search,
    per_round: int,
) -> tuple[np.ndarray, np.ndarray]:
    (graph, rng), gaps, n = start, np.flatnonzero(data.missing), len(data.variables)
    has_gaps, fixed, changing = np.r_[data.has_gaps, False], [], []
    for child, own in enumerate(found.pool):
        touched = has_gaps[own.sets].any(axis=1) | has_gaps[child]
        fixed.append(own.select(~touched))
        changing.append(own.sets[touched])
    graphs, completions = [], []
    for _ in range(_WARM_UP_ROUNDS + _ROUNDS):
        cells = _redrawn(data, cells, graph, search.scoring, rng)
        fresh = pools.scored(data.filled(gaps, cells), search.space, search.scoring, changing, 1)
        pool = [pools.merged(*pair) for pair in zip(fixed, fresh, strict=True)]
        if n <= _MAX_EXACT_VARIABLES:
            graphs.append(exact_draws(pool, GraphSums.of(pool), per_round, rng))
        else:
            lists = pools.SetLists.of(pool)
            schedule = Schedule(lists, found.partners, np.ones(20 * n), per_round, 2 * n)
            graphs.append(run_chain((graph, rng), schedule))
        completions.append(cells.astype(np.float32))
        graph = graphs[-1][-1]
    return np.vstack(graphs[_WARM_UP_ROUNDS:]), np.array(completions[_WARM_UP_ROUNDS:])


def _redrawn(
    data: Observations,
    cells: np.ndarray,
    graph: np.ndarray,
    scoring: Scoring,
    rng: np.random.Generator,
) -> np.ndarray:
    """The missing cells after a few Gibbs sweeps over mechanisms, parameters and cells."""
    structure, gaps = as_structure(graph), np.flatnonzero(data.missing)
    touched = [
        child
        for child in topological_order(structure)
        if data.has_gaps[[child, *(k for k, _ in structure[child])]].any()
    ]
    for _ in range(_SWEEPS):
        completed, mechanisms, thetas = data.filled(gaps, cells), [], []
        for child in touched:
            options = candidates(completed, (child, structure[child]), scoring)
            rows = completed.rows(child, [k for k, _ in structure[child]])
            forms, logs = weighted_mechanisms(options, score_candidates(options, rows))
            mechanisms.append(forms[resample(logs, 1, rng)[0]])
            thetas.append(mechanisms[-1].draw(rows, 1, rng))
        table, model = completed.values.copy(), GapModel.of(mechanisms, data, data.missing)
        fill(
            model,
            thetas,
            dict(enumerate(table.T[:, None])),
            np.arange(len(table)),
            rng,
            first=False,
        )
        cells = table[data.missing]
    return cells
