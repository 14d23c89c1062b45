"""Checking a winner against the saturated model, which can fit any dependence.

One saturated table has so many cells that it would seldom win, however wrong the graph. So each
variable is checked by itself, against tables on its parents, on its parents with any one other
variable that is not its descendant, and on all the variables before it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import networkx as nx
import numpy as np

from bayestrust.causal.graphs import to_networkx, topological_order
from bayestrust.causal.mechanisms.base import Scoring
from bayestrust.causal.mechanisms.family import candidates, score_candidates, score_family
from bayestrust.causal.mechanisms.linear import LinearGaussian
from bayestrust.causal.observations import Observations, Structure, positions, unsigned
from bayestrust.core.errors import LimitError

# By Markov's inequality, a true hypothesis loses by this factor in at most 1 of 100 data sets.
REFUTING = math.log(100)
_DRAWS = 2000


class Misfit(NamedTuple):
    """How much better the saturated model explains the data than a hypothesis does."""

    log_bayes_factor: float
    reason: str

    @property
    def refuted(self) -> bool:
        """Whether the Bayes factor is over 100."""
        return self.log_bayes_factor > REFUTING


def graph_misfit(data: Observations, structure: Structure, scoring: Scoring) -> Misfit | None:
    """The mean Bayes factor of all the checks. Families with a hidden member have none."""
    names, order = data.variables, topological_order(structure)
    graph, checks = to_networkx(structure, range(len(names)), {}), []
    scoring = scoring._replace(draws=_DRAWS)
    for place, child in enumerate(order):
        key, parents = (child, structure[child]), positions(structure[child])
        if data.hidden[[child, *parents]].any() or data.intervened[:, child].all():
            continue
        barred = {child, *parents, *nx.descendants(graph, child), *np.flatnonzero(data.hidden)}
        extras = [(), *((k,) for k in order if k not in barred)]
        extras.append(tuple(k for k in order[:place] if k not in barred))
        mechanisms, own = candidates(data, key, scoring), score_family(data, key, scoring)
        for extra in dict.fromkeys(extras):
            wider = sorted((*parents, *extra))
            if (theirs := _free_evidence(data, child, wider, scoring)) is None:
                continue
            same_rows = not data.has_gaps[list(extra)].any()
            ours = own if same_rows else score_candidates(mechanisms, data.rows(child, wider))
            checks.append((theirs - ours.evidence.log_evidence, child, extra))
    if not checks:
        return None
    gaps = np.array([gap for gap, *_ in checks])
    # Of the checks that come close to the best, the simplest is the most telling.
    close = [check for check in checks if check[0] > gaps.max() - min(3, gaps.max() / 2)]
    _, child, extra = min(close or checks, key=lambda check: (len(check[2]), -check[0]))
    reason = f"{names[child]} does not follow the form or the prior that is claimed for it"
    if extra:
        reason = f"{names[child]} also depends on {', '.join(str(names[k]) for k in extra)}"
    return Misfit(float(np.logaddexp.reduce(gaps)) - math.log(len(gaps)), reason)


def curved_variables(data: Observations, structure: Structure) -> list[int]:
    """The continuous variables that a regression by quartile of a parent explains far better."""
    found, scoring = [], Scoring(mechanisms="basic")
    for child, own in enumerate(structure):
        parents = positions(own)
        if not data.levels[child] and (measured := [k for k in parents if not data.levels[k]]):
            rows = data.rows(child, parents)
            pieces = [LinearGaussian(data, child, parents, scoring, (k,)) for k in measured]
            gap = score_candidates([*pieces], rows).evidence.log_evidence
            gap -= score_family(data, (child, own), scoring).evidence.log_evidence
            found += [child] * (gap > REFUTING + math.log(len(structure)))
    return found


def total_misfit(
    data: Observations, explained: Sequence[int], log_evidence: float, scoring: Scoring
) -> Misfit | None:
    """For a hypothesis that has only one evidence for all of the `explained` variables.

    With gaps the saturated model would need its own sum over them, and there is no check.
    """
    seen = np.flatnonzero(~data.hidden).tolist()
    if data.has_gaps[seen].any():
        return None
    before, total = [k for k in seen if k not in explained], 0.0
    for child in explained:
        if (part := _free_evidence(data, child, sorted(before), scoring)) is None:
            return None
        total += part
        before.append(child)
    return Misfit(total - log_evidence, "it misses some of the dependence in the data")


def _free_evidence(
    data: Observations, child: int, parents: Sequence[int], scoring: Scoring
) -> float | None:
    """None if the table would be too large."""
    free = Scoring(table_prior=scoring.table_prior, shrinkage=scoring.shrinkage, mechanisms="basic")
    try:
        return score_family(data, (child, unsigned(parents)), free).evidence.log_evidence
    except LimitError:
        return None
