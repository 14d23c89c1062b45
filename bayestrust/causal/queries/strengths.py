"""How strong each edge is, and which cause explains a case, under each draw."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple, cast

import numpy as np
from scipy.special import expit

from bayestrust.causal.mechanisms.base import resample
from bayestrust.causal.mechanisms.gates import NoisyGate
from bayestrust.causal.observations import Observations
from bayestrust.causal.queries.draws import FamilyDraws, NetworkDraws
from bayestrust.core.errors import InputError

_MAX_ROWS = 256


class EdgeStrength(NamedTuple):
    """An edge, and its strength in each of the draws that have it."""

    source: int
    target: int
    sign: int
    measure: str
    values: np.ndarray


def edge_strengths(network: NetworkDraws, fewest_draws: int) -> list[EdgeStrength]:
    found = defaultdict(list)
    for child in range(len(network.data.variables)):
        draws_with: Counter[tuple[int, int]] = Counter()
        for parents, own in network.having(child).items():
            draws_with.update(dict.fromkeys(parents, len(own)))
        for parents, own in network.having(child).items():
            for source, sign in (edge for edge in parents if draws_with[edge] >= fewest_draws):
                family, draws = network.family((child, parents)), np.array(own)
                found[source, child, sign].append(
                    _power(family, source)
                    if sign
                    else direct_effect(family, draws, source, network.rng)
                )
    return [
        EdgeStrength(*edge, _measure(network.data, *edge), np.concatenate(values))
        for edge, values in found.items()
    ]


def typical_contrast(data: Observations, variable: int) -> list[float]:
    """All of a variable's levels, or its lower and upper quartiles."""
    if data.levels[variable]:
        return [float(level) for level in range(data.sizes[variable])]
    low, *_, high = data.cuts[variable].tolist()
    return [low, high] if high > low else [low, low + 1]


def attributions(
    network: NetworkDraws, effect: int, case: Mapping[int, float]
) -> dict[int | None, np.ndarray]:
    """For the background (None) and each cause, by draw: P(it acted), and P(it alone acted).

    Both are given that the effect occurred. No preventer acted then, so preventers cancel.
    """
    names = network.data.variables
    found: dict[int | None, np.ndarray] = defaultdict(lambda: np.zeros((len(network.graph), 2)))
    for parents, own in network.having(effect).items():
        for source, sign in parents:
            if not sign:
                raise InputError(
                    f"the edge {names[source]!r} -> {names[effect]!r} has no sign, and only "
                    "noisy-OR says which cause acted; give it sign=1 or sign=-1, or use effect()"
                )
            if sign > 0 and source not in case:
                raise InputError(f"the case must say whether {names[source]!r} was present")
        if not parents:
            found[None][own] = 1
            continue
        family, draws = network.family((effect, parents)), np.array(own)
        weights = expit(family.thetas[0][family.slot[draws]])
        acting = [None, *(k for k, sign in parents if sign > 0 and case[k])]
        weights = weights[:, [True, *(k in acting for k, _ in parents)]]
        no_cause = (1 - weights).prod(axis=1)
        for place, cause in enumerate(acting):
            no_other = np.delete(1 - weights, place, axis=1).prod(axis=1)
            acted = weights[:, place] / (1 - no_cause)
            found[cause][draws] = np.column_stack([acted, acted * no_other])
    return found


def _power(family: FamilyDraws, source: int) -> np.ndarray:
    """The weight of a signed cause, under every form of its family."""
    parts = []
    for form, theta in family.thetas.items():
        gate = cast(NoisyGate, family.forms[form])
        parts.append(expit(theta[:, gate.n_backgrounds + gate.causes.index(source)]))
    return np.concatenate(parts)


def _measure(data: Observations, source: int, target: int, sign: int) -> str:
    if sign:
        return "power"
    if max(len(data.levels[source]), len(data.levels[target])) > 2:
        return "range"
    return "difference" if data.levels[source] else "slope"


def direct_effect(
    family: FamilyDraws, draws: np.ndarray, source: int, rng: np.random.Generator
) -> np.ndarray:
    """The change in the child as the source is varied, with the other parents as in the rows."""
    data, (values, counts), child = family.forms[0].data, family.rows, family.forms[0].child
    if len(counts) == 0:
        return np.full(len(draws), np.nan)
    if len(counts) > _MAX_ROWS:
        rows = resample(np.log(counts), _MAX_ROWS, rng)
        values, counts = {k: column[rows] for k, column in values.items()}, np.ones(_MAX_ROWS)
    settings = typical_contrast(data, source)
    means = np.array(
        [
            counts @ family.predict(draws, {**values, source: np.full(len(counts), one)})
            for one in settings
        ]
    )
    means = means if data.levels[child] else means[..., :1] * data.scales[child]
    if _measure(data, source, child, 0) == "range":
        return np.ptp(means, axis=0).max(axis=1) / counts.sum()
    step = (settings[-1] - settings[0]) * data.scales[source]
    return (means[-1, :, -1] - means[0, :, -1]) / counts.sum() / (step or 1)
