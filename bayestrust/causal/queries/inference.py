"""One variable's distribution under each draw, after some are set and others are seen.

Labelled variables are summed out exactly, by variable elimination. With continuous ones, or tables
that grow too large, the graph is simulated at Sobol points, weighted by the likelihood of what was
seen.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, softmax

from bayestrust.causal.observations import FamilyKey, Structure, positions
from bayestrust.causal.queries.draws import NetworkDraws
from bayestrust.core.parallel import blocks
from bayestrust.core.tasks import checkpoint

_MAX_FACTOR_CELLS = 50_000
_BLOCK_CELLS = 1_000_000
_POINTS, _WEIGHTED_POINTS = 1024, 4096


class CausalQuery(NamedTuple):
    """Values are level numbers or standard scores."""

    target: int
    do: Mapping[int, float]
    given: Mapping[int, float]


class QueryDraws(NamedTuple):
    values: np.ndarray  # by draw: each level's probability, or the mean standard score
    effective_points: float  # the draws' mean, where the simulation is weighted; otherwise inf


def answer(network: NetworkDraws, question: CausalQuery, seed: int) -> QueryDraws:
    by_families = defaultdict(list)
    for number in np.unique(network.graph).tolist():
        by_families[_ancestral(network.structures[number], question)].append(number)
    found = np.empty((len(network.graph), len(network.data.levels[question.target]) or 1))
    sizes, points = [], None
    for keys, numbers in by_families.items():
        draws, plan = (
            np.flatnonzero(np.isin(network.graph, numbers)),
            _plan(network, keys, question),
        )
        if plan is not None:
            for block in blocks(len(draws), _BLOCK_CELLS // plan[1]):
                checkpoint(0)
                found[draws[block]] = _eliminate(network, keys, question, draws[block], plan[0])
            continue
        points = _sobol(len(network.data.variables), question, seed) if points is None else points
        for block in blocks(len(draws), _BLOCK_CELLS // (8 * points.shape[1])):
            checkpoint(0)
            found[draws[block]], size = _simulate(network, keys, question, draws[block], points)
            sizes += size.tolist()
    return QueryDraws(found, float(np.mean(sizes)) if sizes else math.inf)


def _ancestral(structure: Structure, question: CausalQuery) -> tuple[FamilyKey, ...]:
    """The families that the answer depends on, parents first. A set variable has none."""
    keys: dict[int, FamilyKey] = {}

    def visit(child: int) -> None:
        if child not in keys and child not in question.do:
            for parent, _ in structure[child]:
                visit(parent)
            keys[child] = child, structure[child]

    for variable in (question.target, *question.given):
        visit(variable)
    return tuple(keys.values())


def _free(key: FamilyKey, question: CausalQuery) -> list[int]:
    members = (*positions(key[1]), key[0])
    return sorted(k for k in members if k not in question.do and k not in question.given)


def _plan(
    network: NetworkDraws, keys: tuple[FamilyKey, ...], question: CausalQuery
) -> tuple[list[int], int] | None:
    """An order of elimination, smallest table first, and the largest table; if there is one."""
    data, scopes = network.data, [set(_free(key, question)) for key in keys]
    remaining = set().union(*scopes)
    if not all(data.levels[k] for k in remaining):
        return None
    order, largest = [], max(data.sizes)
    remaining.remove(question.target)
    while remaining:
        joined = {k: set().union(*(scope for scope in scopes if k in scope)) for k in remaining}
        size, variable = min(
            (math.prod(data.sizes[j] for j in own), k) for k, own in joined.items()
        )
        scopes = [*(s for s in scopes if variable not in s), joined[variable] - {variable}]
        order.append(variable)
        remaining.remove(variable)
        largest = max(largest, size)
    return (order, largest) if largest <= _MAX_FACTOR_CELLS else None


def _eliminate(
    network: NetworkDraws,
    keys: tuple[FamilyKey, ...],
    question: CausalQuery,
    draws: np.ndarray,
    order: list[int],
) -> np.ndarray:
    """A factor is its sorted variables, and its values by draw and then by their levels."""
    sizes, factors = network.data.sizes, []
    fixed = {k: np.array([value]) for k, value in {**question.do, **question.given}.items()}
    for key in keys:
        if scope := _free(key, question):
            shape = [sizes[k] for k in scope]
            grid = dict(zip(scope, np.indices(shape, float).reshape(len(scope), -1), strict=True))
            predicted = network.family(key).predict(draws, fixed | grid)
            logs = _log_density(network, key[0], predicted, (fixed | grid)[key[0]])
            factors.append((scope, softmax(logs, axis=1).reshape(len(draws), *shape)))
    for variable in [*order, question.target]:
        used = [factor for factor in factors if variable in factor[0]]
        factors = [factor for factor in factors if variable not in factor[0]]
        scope, product = sorted({k for own, _ in used for k in own}), np.ones(1)
        for own, values in used:
            product = product * values.reshape(-1, *(sizes[k] if k in own else 1 for k in scope))
            product /= product.sum(axis=tuple(range(1, product.ndim)), keepdims=True) + 1e-300
            product += 1e-150  # so that evidence that a draw rules out still has an answer
        rest = [k for k in scope if k != variable]
        factors.append((rest, product.sum(axis=1 + scope.index(variable))))
    return product / product.sum(axis=1, keepdims=True)


def _sobol(n_variables: int, question: CausalQuery, seed: int) -> np.ndarray:
    from scipy.stats.qmc import Sobol

    points = Sobol(n_variables, rng=seed).random(_WEIGHTED_POINTS if question.given else _POINTS)
    return points.T + 2.0**-32


def _simulate(
    network: NetworkDraws,
    keys: tuple[FamilyKey, ...],
    question: CausalQuery,
    draws: np.ndarray,
    points: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The answers, and the effective number of points behind each."""
    data, target = network.data, question.target
    values = {k: np.array([value]) for k, value in {**question.do, **question.given}.items()}
    logs, unused = np.zeros((len(draws), points.shape[1])), iter(points)
    for key in keys:
        predicted = network.family(key).predict(draws, values)
        if key[0] in question.given:
            logs += _log_density(network, key[0], predicted, values[key[0]])
        elif data.levels[key[0]]:
            below = predicted[..., :-1].cumsum(axis=-1)
            values[key[0]] = (below < next(unused)[:, None]).sum(axis=-1, dtype=float)
        else:
            values[key[0]] = predicted[..., 0] + predicted[..., 1] * ndtri(next(unused))
        if key[0] == target:
            outcome = predicted if data.levels[target] else predicted[..., :1]
    # The target's own prediction is less noisy than its draw, but ignores what was seen below it.
    if any(target in positions(parents) for _, parents in keys):
        outcome = values[target][..., None]
        outcome = outcome == np.arange(data.sizes[target]) if data.levels[target] else outcome
    weights = softmax(logs, axis=1)
    return (weights[..., None] * outcome).sum(axis=1), 1 / (weights**2).sum(axis=1)


def _log_density(
    network: NetworkDraws, variable: int, predicted: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Up to a constant, by (draw, row)."""
    if network.data.levels[variable]:
        chances = np.take_along_axis(predicted, values.astype(np.intp)[None, :, None], axis=-1)
        return np.log(np.maximum(chances[..., 0], 1e-300))
    return -0.5 * ((values - predicted[..., 0]) / predicted[..., 1]) ** 2 - np.log(
        predicted[..., 1]
    )
