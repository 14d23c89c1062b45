"""Joint draws of graphs, mechanisms and parameters. Parameters are drawn as they are needed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bayestrust.causal.mechanisms.base import Mechanism, resample
from bayestrust.causal.observations import (
    FamilyKey,
    FamilyRows,
    Observations,
    Parents,
    Structure,
    Values,
)


class FamilyPosterior(NamedTuple):
    """A family's possible mechanisms, and the rows that their parameters are learned from."""

    forms: Sequence[Mechanism]
    log_probabilities: np.ndarray
    rows: FamilyRows


class FamilyDraws(NamedTuple):
    """For the draws whose graph has one family: its mechanism and its parameters."""

    forms: Sequence[Mechanism]
    form: np.ndarray  # by draw; -1 where the graph lacks the family
    slot: np.ndarray  # by draw, its place among that form's parameters
    thetas: dict[int, np.ndarray]  # by form
    rows: FamilyRows  # under one completion of the gaps

    def predict(self, draws: np.ndarray, values: Values) -> np.ndarray:
        """`Mechanism.predict` for these draws."""
        found = None
        for form in np.unique(self.form[draws]).tolist():
            own, mechanism = self.form[draws] == form, self.forms[form]
            parents = {
                k: values[k] if values[k].ndim == 1 else values[k][own] for k in mechanism.parents
            }
            part = mechanism.predict(self.thetas[form][self.slot[draws[own]]], parents)
            found = np.empty((len(draws), *part.shape[1:])) if found is None else found
            found[own] = part
        assert found is not None
        return found


class NetworkDraws:
    """Each draw has a graph and a completion of the gaps.

    `graph` gives each draw's place among `structures`. `source(family, draw)` numbers the
    completion that the family learns from, and `posterior(family, source)` is the result.
    """

    def __init__(
        self,
        data: Observations,
        structures: Sequence[Structure],
        graph: np.ndarray,
        source: Callable[[FamilyKey, int], int],
        posterior: Callable[[FamilyKey, int], FamilyPosterior],
        rng: np.random.Generator,
    ) -> None:
        self.data, self.structures, self.graph, self.rng = data, structures, graph, rng
        self._source, self._posterior = source, posterior
        self._families: dict[FamilyKey, FamilyDraws] = {}
        self._by_parents: dict[int, dict[Parents, list[int]]] = {}

    def having(self, child: int) -> dict[Parents, list[int]]:
        """The draws, by this variable's parents."""
        if child not in self._by_parents:
            found = self._by_parents[child] = defaultdict(list)
            for draw, graph in enumerate(self.graph.tolist()):
                found[self.structures[graph][child]].append(draw)
        return self._by_parents[child]

    def family(self, key: FamilyKey) -> FamilyDraws:
        if key not in self._families:
            self._families[key] = self._draw(key)
        return self._families[key]

    def _draw(self, key: FamilyKey) -> FamilyDraws:
        draws = np.array(self.having(key[0])[key[1]])
        sources = np.array([self._source(key, draw) for draw in draws.tolist()])
        posteriors = {k: self._posterior(key, k) for k in np.unique(sources).tolist()}
        groups = [(draws[sources == k], posterior) for k, posterior in posteriors.items()]
        return draw_family(groups, len(self.graph), self.rng)


def draw_family(
    groups: Sequence[tuple[np.ndarray, FamilyPosterior]], n_draws: int, rng: np.random.Generator
) -> FamilyDraws:
    """Each group is some of the draws, and the posterior that they are taken from."""
    form, slot = np.full((2, n_draws), -1)
    parts: dict[int, list[np.ndarray]] = defaultdict(list)
    for own, (forms, logs, rows) in groups:
        form[own] = resample(logs, len(own), rng)
        for number in np.unique(form[own]).tolist():
            chosen = own[form[own] == number]
            slot[chosen] = sum(map(len, parts[number])) + np.arange(len(chosen))
            parts[number].append(forms[number].draw(rows, len(chosen), rng))
    thetas = {number: np.concatenate(part) for number, part in parts.items()}
    return FamilyDraws(forms, form, slot, thetas, rows)
