"""The result of comparing graphs and models."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import softmax

from bayestrust.causal.evidence.noisy_or import MarginalLikelihood
from bayestrust.causal.evidence.scoring import (
    FamilyKey,
    only_prevented_variables,
    parents_label,
    score_families,
)
from bayestrust.causal.graphs import Structure, equivalent_groups
from bayestrust.causal.observations import BinaryObservations
from bayestrust.causal.priors import Prior, check_prior
from bayestrust.causal.wording import evidence_grade, format_probability
from bayestrust.core.display import Result, Summary
from bayestrust.core.errors import InputError
from bayestrust.core.storage.netcdf import Saveable

if TYPE_CHECKING:
    import pymc as pm

ERRORS_TO_RANK = 3  # a gap must be this many errors wide to count
_MIN_NOTED_PROBABILITY = 0.01  # below this, a graph's exact rank is of no interest
_MAX_NOTES = 3


class BayesFactor(NamedTuple):
    """A log Bayes factor and its numerical error."""

    log_bayes_factor: float
    error: float


class _EvidenceSum(NamedTuple):
    log_evidence: Any
    error: Any


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result, Saveable):
    """Rival hypotheses about the same data, with their evidence and posterior probabilities.

    A graph's log evidence is a sum of one term for each family, which is a variable with its
    parents. Graphs share the terms of the families that they have in common.

    Attributes
    ----------
    terms : dict
        For each hypothesis, the positions in `evidence` of its terms.
    log_priors : ndarray
        Each hypothesis's log prior weight, not normalised.
    observations : BinaryObservations or None
        The data. None if only PyMC models were compared.
    prior, draws, seed
        As given to `compare_graphs`.
    family_keys : tuple
        Each distinct family: the variable's position, and its parents.
    evidence : tuple of MarginalLikelihood
        The term of each family, and then of each PyMC model.
    model_notes : tuple of str
        How the PyMC models were scored.
    errors_to_rank : float
        How many times its numerical error a gap must be to establish an order.
    """

    terms: dict[Any, tuple[int, ...]]
    log_priors: np.ndarray
    observations: BinaryObservations | None
    prior: Prior
    draws: int
    seed: int
    family_keys: tuple[FamilyKey, ...]
    evidence: tuple[MarginalLikelihood, ...]
    model_notes: tuple[str, ...]
    errors_to_rank: float = ERRORS_TO_RANK

    @property
    def table(self) -> pd.DataFrame:
        """Each hypothesis's log evidence, its numerical error, and its posterior probability."""
        columns = self._totals._asdict()
        index = pd.Index(list(self.terms), name="name", tupleize_cols=False)
        return pd.DataFrame(columns | {"probability": softmax(self._log_posteriors)}, index=index)

    @property
    def ranking(self) -> list[Hashable]:
        """The names, most probable first."""
        names = list(self.terms)
        return [names[k] for k in np.argsort(-self._log_posteriors, kind="stable")]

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
        probabilities: Counter[tuple[Any, Any, int]] = Counter()
        if graphs := self.graphs:
            log_posteriors = self._log_posteriors[[name in graphs for name in self.terms]]
            for graph, probability in zip(graphs.values(), softmax(log_posteriors), strict=True):
                probabilities.update(dict.fromkeys(graph.edges(data="sign"), probability))
        rows = [(*edge, min(probability, 1.0)) for edge, probability in probabilities.most_common()]
        return pd.DataFrame(rows, columns=["source", "target", "sign", "probability"])

    @property
    def families(self) -> pd.DataFrame:
        """The evidence of each variable given each set of parents, and how it was found."""
        rows = [
            (self._variables[child], parents_label(parents, self._variables), *evidence)
            for (child, parents), evidence in zip(self.family_keys, self.evidence, strict=False)
        ]
        return pd.DataFrame(rows, columns=["variable", "parents", *MarginalLikelihood._fields])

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
        return equivalent_groups(self._structures, self.observations.intervened)

    def bayes_factor(self, name: Hashable, other: Hashable) -> BayesFactor:
        """The log Bayes factor, ln P(data | name) - ln P(data | other).

        Parameters
        ----------
        name, other : hashable
            The names of two of the hypotheses.

        Returns
        -------
        BayesFactor
            The pair (`log_bayes_factor`, `error`). Shared terms cancel, and so do their errors.

        Examples
        --------
        >>> import bayestrust as bt
        >>> rows = pd.DataFrame({"cause": [1, 1, 0, 0], "effect": [1, 0, 1, 0], "n": [6, 2, 4, 4]})
        >>> result = bt.compare_graphs(rows, "one-cause", count="n")
        >>> round(result.bayes_factor("generative", "none").log_bayes_factor, 3)
        0.374
        """
        ours, theirs = set(self._terms_of(name)), set(self._terms_of(other))
        gap = (
            self._sum(sorted(ours - theirs)).log_evidence
            - self._sum(sorted(theirs - ours)).log_evidence
        )
        return BayesFactor(gap, self._sum(sorted(ours ^ theirs)).error)

    def outranks(self, name: Hashable, other: Hashable) -> bool:
        """Whether one hypothesis is more probable than another, beyond the numerical error.

        Parameters
        ----------
        name, other : hashable
            The names of two of the hypotheses.

        Returns
        -------
        bool
            True if the log posterior odds of `name` exceed `errors_to_rank` times their error.

        Examples
        --------
        >>> import bayestrust as bt
        >>> rows = pd.DataFrame({"cause": [1, 1, 0, 0], "effect": [1, 0, 1, 0], "n": [6, 2, 4, 4]})
        >>> result = bt.compare_graphs(rows, "one-cause", count="n")
        >>> result.outranks("generative", "preventive"), result.outranks("preventive", "none")
        (True, False)
        """
        gap, error = self.bayes_factor(name, other)
        log_prior_odds = self._log_prior_of[name] - self._log_prior_of[other]
        return bool(gap + log_prior_odds > self.errors_to_rank * error)

    def with_prior(self, prior: Prior, *, n_jobs: int = -1) -> Comparison:
        """The same comparison under another prior on the weights. PyMC models keep their own.

        Parameters
        ----------
        prior : Uniform, Beta or SparseStrong
            Prior on the background rates and the strengths of the causes.
        n_jobs : int
            Number of cores to use; -1 means all. Results do not depend on it.

        Returns
        -------
        Comparison
            A new result; this one is unchanged.

        Examples
        --------
        >>> import bayestrust as bt
        >>> rows = pd.DataFrame({"cause": [1, 1, 0, 0], "effect": [1, 0, 1, 0], "n": [6, 2, 4, 4]})
        >>> result = bt.compare_graphs(rows, "one-cause", count="n")
        >>> strong_causes = result.with_prior(bt.causal.Beta(8, 1))
        >>> [one.bayes_factor("generative", "none")[0] > 0 for one in (result, strong_causes)]
        [True, False]
        """
        check_prior(prior)
        if self.observations is None:
            raise InputError("only PyMC models were compared, and their priors are written in them")
        found = score_families(
            self.observations,
            self.family_keys,
            prior,
            draws=self.draws,
            seed=self.seed,
            n_jobs=n_jobs,
            progress=False,
        )
        return replace(self, prior=prior, evidence=(*found, *self.evidence[len(found) :]))

    def to_pymc(self, name: Hashable) -> pm.Model:
        """One of the graphs as a PyMC model of the same observations.

        Parameters
        ----------
        name : hashable
            The graph's name.

        Returns
        -------
        pymc.Model
            A weight for each edge and background, and a Binomial likelihood for each variable.

        Examples
        --------
        >>> import bayestrust as bt
        >>> rows = pd.DataFrame({"cause": [1, 1, 0, 0], "effect": [1, 0, 1, 0], "n": [6, 2, 4, 4]})
        >>> result = bt.compare_graphs(rows, "one-cause", count="n")
        >>> result.to_pymc("generative").free_RVs
        [background->cause, background->effect, cause->effect]
        """
        from bayestrust.causal.pymc.export import graph_model

        self._terms_of(name)
        if self.observations is None or name not in self._structures:
            raise InputError(f"{name!r} was given as a PyMC model, and a result does not keep it")
        only_prevented = only_prevented_variables(self.family_keys)
        return graph_model(self.observations, self._structures[name], self.prior, only_prevented)

    def summary(self) -> Summary:
        """The leading hypothesis in words, the ranked table, and any doubts about the order.

        Returns
        -------
        Summary
            What printing the result shows.
        """
        notes = (*equivalence_notes(self), *ranking_notes(self), *self.model_notes)
        table = self.table.iloc[np.argsort(-self._log_posteriors, kind="stable")]
        return Summary(self._headline(), table, notes)

    def _headline(self) -> str:
        best, *others = self.ranking
        if not others:
            return f"'{best}' has log evidence {self._totals.log_evidence[0]:.3f}."
        if not self.outranks(best, others[0]):
            return f"'{best}' and '{others[0]}' lead, and cannot be told apart."
        probability = format_probability(softmax(self._log_posteriors).max())
        lead = f"'{best}' is the most probable ({probability})"
        gap = self.bayes_factor(best, others[0]).log_bayes_factor
        if any({best, others[0]} <= set(group) for group in self.equivalent):
            return f"{lead}, but it is Markov equivalent to '{others[0]}'."
        if gap <= 0:
            return f"{lead}, but it leads '{others[0]}' by its prior alone."
        grade = evidence_grade(gap)
        return f"{lead}: {grade} evidence over '{others[0]}', log Bayes factor {gap:.2f}."

    @property
    def _variables(self) -> tuple[Hashable, ...]:
        return () if self.observations is None else self.observations.variables

    @cached_property
    def _structures(self) -> dict[Any, Structure]:
        """The parent sets of the hypotheses that are graphs."""
        parents = [parents for _, parents in self.family_keys]
        return {
            name: tuple(parents[term] for term in terms)
            for name, terms in self.terms.items()
            if max(terms) < len(self.family_keys)
        }

    @cached_property
    def _totals(self) -> _EvidenceSum:
        """Of every hypothesis, as arrays."""
        return _EvidenceSum(*np.array([self._sum(terms) for terms in self.terms.values()]).T)

    @cached_property
    def _log_prior_of(self) -> dict[Any, float]:
        return dict(zip(self.terms, self.log_priors.tolist(), strict=True))

    @property
    def _log_posteriors(self) -> np.ndarray:
        return self._totals.log_evidence + self.log_priors

    def _sum(self, terms: Iterable[int]) -> _EvidenceSum:
        """Bounds add up; independent standard errors add in squares."""
        found = [self.evidence[term] for term in terms]
        bounds = sum(part.error for part in found if part.method in ("exact", "quadrature"))
        sampled = math.hypot(*(part.error for part in found if part.method in ("sampling", "SMC")))
        return _EvidenceSum(math.fsum(part.log_evidence for part in found), bounds + sampled)

    def _terms_of(self, name: Hashable) -> tuple[int, ...]:
        if name not in self.terms:
            raise InputError(
                f"{name!r} was not compared; the names are {_listed(list(self.terms))}"
            )
        return self.terms[name]


def equivalence_notes(result: Comparison) -> list[str]:
    """One sentence for each of the leading groups of equivalent graphs."""
    rank = {name: place for place, name in enumerate(result.ranking)}
    groups = sorted(result.equivalent, key=lambda group: min(map(rank.__getitem__, group)))
    return [
        f"{_listed(group)} are Markov equivalent: what separates them here is the priors and "
        "the noisy-OR form. Interventions would tell them apart."
        for group in groups[:_MAX_NOTES]
    ]


def ranking_notes(result: Comparison) -> list[str]:
    """One sentence for each of the leading pairs whose order is in doubt."""
    probabilities = dict(zip(result.terms, result.table["probability"], strict=True))
    notes = []
    for name, other in result.unresolved:
        error = result.bayes_factor(name, other).error
        if math.isnan(error):
            why = "one chain gives no error; use more chains"
        elif probabilities[name] < _MIN_NOTED_PROBABILITY:
            continue
        else:
            why = f"their gap is under {result.errors_to_rank} times its error of {error:.2g}"
            why += "; use more draws" if error > 1e-3 else ""
        notes.append(f"The order of '{name}' and '{other}' is not established: {why}.")
    return notes[:_MAX_NOTES]


def _listed(names: list[Any]) -> str:
    shown = [
        *(f"'{name}'" for name in names[:5]),
        *([f"{len(names) - 5} more"] if len(names) > 5 else []),
    ]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
