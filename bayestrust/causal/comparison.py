"""The result of comparing graphs and models."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from bayestrust.causal.evidence.noisy_or import Evidence
from bayestrust.causal.evidence.scoring import (
    FamilyKey,
    only_prevented,
    parents_label,
    score_families,
)
from bayestrust.causal.graphs import Structure, equivalent_groups
from bayestrust.causal.observations import Observations
from bayestrust.causal.priors import Prior, check_prior
from bayestrust.causal.wording import chance, grade
from bayestrust.core.display import Result, Summary
from bayestrust.core.errors import InputError
from bayestrust.core.storage.netcdf import Saveable

if TYPE_CHECKING:
    import pymc as pm

ERRORS_TO_RANK = 3  # a gap must be this many errors wide to count
_WORTH_A_NOTE = 0.01  # the probability below which a graph's exact rank is of no interest
_MAX_NOTES = 3


class BayesFactor(NamedTuple):
    log_bayes_factor: float
    error: float


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result, Saveable):
    """Rival hypotheses about the same data. Each one's evidence is a sum of shared terms."""

    terms: dict[Any, tuple[int, ...]]  # by hypothesis: positions in families + models
    log_priors: np.ndarray
    observations: Observations | None
    prior: Prior
    draws: int
    seed: int
    keys: tuple[FamilyKey, ...]
    evidence: tuple[Evidence, ...]  # of each key, and then of each PyMC model
    remarks: tuple[str, ...]

    @property
    def table(self) -> pd.DataFrame:
        """Each hypothesis's log evidence, its numerical error, and its posterior probability."""
        columns = {"log_evidence": self._totals[0], "error": self._totals[1]}
        index = pd.Index(list(self.terms), name="name", tupleize_cols=False)
        return pd.DataFrame(columns | {"probability": _normalised(self._scores)}, index=index)

    @property
    def ranking(self) -> list[Hashable]:
        """The names, most probable first."""
        names = list(self.terms)
        return [names[k] for k in np.argsort(-self._scores, kind="stable")]

    @property
    def graphs(self) -> dict[Any, nx.DiGraph]:
        """The graphs as they were scored: each with every compared variable."""
        graphs = {}
        for name, structure in self._structures.items():
            graphs[name] = graph = nx.empty_graph(self._variables, nx.DiGraph)
            for target, parents in zip(self._variables, structure, strict=True):
                for source, preventive in parents:
                    graph.add_edge(self._variables[source], target, sign=-1 if preventive else 1)
        return graphs

    @property
    def edges(self) -> pd.DataFrame:
        """The probability of each edge, among the hypotheses that are graphs."""
        shares: Counter[tuple[Any, Any, int]] = Counter()
        if graphs := self.graphs:
            scores = self._scores[[name in graphs for name in self.terms]]
            for graph, share in zip(graphs.values(), _normalised(scores), strict=True):
                shares.update(dict.fromkeys(graph.edges(data="sign"), share))
        rows = [(*edge, min(share, 1.0)) for edge, share in shares.most_common()]
        return pd.DataFrame(rows, columns=["source", "target", "sign", "probability"])

    @property
    def families(self) -> pd.DataFrame:
        """The evidence of each variable given each set of parents, and how it was found."""
        rows = [
            (self._variables[child], parents_label(parents, self._variables), *evidence)
            for (child, parents), evidence in zip(self.keys, self.evidence, strict=False)
        ]
        return pd.DataFrame(rows, columns=["variable", "parents", *Evidence._fields])

    @property
    def unresolved(self) -> list[tuple[Hashable, Hashable]]:
        """Neighbours in the ranking whose order the numerical error cannot support."""
        return [
            pair
            for pair in pairwise(self.ranking)
            if self.terms[pair[0]] != self.terms[pair[1]] and not self.outranks(*pair)
        ]

    @cached_property
    def equivalent(self) -> list[list[Hashable]]:
        """Groups of Markov equivalent graphs, which no independence in these data separates."""
        if self.observations is None:
            return []
        return equivalent_groups(self._structures, self.observations.forced)

    def bayes_factor(self, name: Hashable, other: Hashable) -> BayesFactor:
        """ln P(data | name) - ln P(data | other). Shared terms cancel, and so do their errors."""
        ours, theirs = set(self._terms_of(name)), set(self._terms_of(other))
        gap = self._sum(sorted(ours - theirs))[0] - self._sum(sorted(theirs - ours))[0]
        return BayesFactor(gap, self._sum(sorted(ours ^ theirs))[1])

    def outranks(self, name: Hashable, other: Hashable) -> bool:
        """Whether `name` is the more probable by more than the numerical error could explain."""
        gap, error = self.bayes_factor(name, other)
        odds = self._log_prior_of[name] - self._log_prior_of[other]
        return bool(gap + odds > ERRORS_TO_RANK * error)

    def with_prior(self, prior: Prior, *, n_jobs: int = -1) -> Comparison:
        """The same comparison under another prior on the weights. PyMC models keep their own."""
        check_prior(prior)
        if self.observations is None:
            raise InputError("only PyMC models were compared, and their priors are written in them")
        found = score_families(
            self.observations, self.keys, prior, self.draws, self.seed, n_jobs, False
        )
        return replace(self, prior=prior, evidence=(*found, *self.evidence[len(found) :]))

    def to_pymc(self, name: Hashable) -> pm.Model:
        """One of the graphs as a PyMC model of the same observations."""
        from bayestrust.causal.pymc.export import graph_model

        self._terms_of(name)
        if self.observations is None or name not in self._structures:
            raise InputError(f"{name!r} was given as a PyMC model, and a result does not keep it")
        prevented = only_prevented(self.keys)
        return graph_model(self.observations, self._structures[name], self.prior, prevented)

    def summary(self) -> Summary:
        notes = (*self.equivalence_notes(), *self.ranking_notes(), *self.remarks)
        table = self.table.iloc[np.argsort(-self._scores, kind="stable")]
        return Summary(self._headline(), table, notes)

    def equivalence_notes(self) -> list[str]:
        """One sentence for each of the leading groups of equivalent graphs."""
        rank = {name: place for place, name in enumerate(self.ranking)}
        groups = sorted(self.equivalent, key=lambda group: min(map(rank.__getitem__, group)))
        return [
            f"{_listed(group)} are Markov equivalent: what separates them here is the priors and "
            "the noisy-OR form. Interventions would tell them apart."
            for group in groups[:_MAX_NOTES]
        ]

    def ranking_notes(self) -> list[str]:
        """One sentence for each of the leading pairs whose order is in doubt."""
        shares = dict(zip(self.terms, _normalised(self._scores), strict=True))
        notes = []
        for name, other in self.unresolved:
            error = self.bayes_factor(name, other).error
            if math.isnan(error):
                why = "one chain gives no error; use more chains"
            elif shares[name] < _WORTH_A_NOTE:
                continue
            else:
                why = f"their gap is under {ERRORS_TO_RANK} times its error of {error:.2g}"
                why += "; use more draws" if error > 1e-3 else ""
            notes.append(f"The order of '{name}' and '{other}' is not established: {why}.")
        return notes[:_MAX_NOTES]

    def _headline(self) -> str:
        best, *others = self.ranking
        if not others:
            return f"'{best}' has log evidence {self._totals[0, 0]:.3f}."
        if not self.outranks(best, others[0]):
            return f"'{best}' and '{others[0]}' lead, and cannot be told apart."
        lead = f"'{best}' is the most probable ({chance(_normalised(self._scores).max())})"
        gap = self.bayes_factor(best, others[0]).log_bayes_factor
        if any({best, others[0]} <= set(group) for group in self.equivalent):
            return f"{lead}, but it is Markov equivalent to '{others[0]}'."
        if gap <= 0:
            return f"{lead}, but it leads '{others[0]}' by its prior alone."
        return f"{lead}: {grade(gap)} evidence over '{others[0]}', log Bayes factor {gap:.2f}."

    @property
    def _variables(self) -> tuple[Hashable, ...]:
        return () if self.observations is None else self.observations.variables

    @cached_property
    def _structures(self) -> dict[Any, Structure]:
        return {
            name: tuple(self.keys[term][1] for term in terms)
            for name, terms in self.terms.items()
            if max(terms) < len(self.keys)
        }

    @cached_property
    def _totals(self) -> np.ndarray:
        return np.array([self._sum(terms) for terms in self.terms.values()]).T

    @cached_property
    def _log_prior_of(self) -> dict[Any, float]:
        return dict(zip(self.terms, self.log_priors.tolist(), strict=True))

    @property
    def _scores(self) -> np.ndarray:
        return self._totals[0] + self.log_priors

    def _sum(self, terms: Any) -> tuple[float, float]:
        """Bounds add up; independent standard errors add in squares."""
        found = [self.evidence[term] for term in terms]
        bounds = sum(part.error for part in found if part.method in ("exact", "quadrature"))
        sampled = math.hypot(*(part.error for part in found if part.method in ("sampling", "SMC")))
        return math.fsum(part.log_evidence for part in found), bounds + sampled

    def _terms_of(self, name: Hashable) -> tuple[int, ...]:
        if name not in self.terms:
            raise InputError(
                f"{name!r} was not compared; the names are {_listed(list(self.terms))}"
            )
        return self.terms[name]


def _normalised(scores: np.ndarray) -> np.ndarray:
    weights = np.exp(scores - scores.max())
    return weights / weights.sum()


def _listed(names: list[Any]) -> str:
    shown = [
        *(f"'{name}'" for name in names[:5]),
        *([f"{len(names) - 5} more"] if len(names) > 5 else []),
    ]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
