"""The result of comparing graphs and models."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import softmax

from bayestrust.causal.evidence.noisy_or import MarginalLikelihood
from bayestrust.causal.graphs import equivalent_groups, to_networkx
from bayestrust.causal.mechanisms.family import parents_label
from bayestrust.causal.misfit import Misfit, graph_misfit, total_misfit
from bayestrust.causal.observations import Structure
from bayestrust.causal.priors import Prior, check_prior
from bayestrust.causal.queries.draws import NetworkDraws
from bayestrust.causal.queries.questions import CausalQuestions, coded, intervals
from bayestrust.causal.queries.strengths import attributions
from bayestrust.causal.ranking import RankedHypotheses
from bayestrust.causal.terms import GraphTerms
from bayestrust.causal.wording import evidence_grade, format_probability, listed
from bayestrust.core.display import Result, Summary
from bayestrust.core.errors import InputError
from bayestrust.core.storage.netcdf import Saveable

if TYPE_CHECKING:
    import pymc as pm

_MIN_NOTED_PROBABILITY = 0.01  # below this, a graph's exact rank is of no interest
_MAX_NOTES = 3


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(RankedHypotheses, CausalQuestions, Result, Saveable):
    """Rival hypotheses about the same data, with their evidence and posterior probabilities.

    A graph's log evidence is a sum of one term for each family, which is a variable with its
    parents, and one for each sum over gaps. Graphs share the terms that they have in common.

    Attributes
    ----------
    terms : dict
        For each hypothesis, the positions in `evidence` of its terms.
    log_priors : ndarray
        Each hypothesis's log prior weight, not normalised.
    evidence : tuple of MarginalLikelihood
        The term of each family, of each sum over gaps, and then of each PyMC model.
    errors_to_rank : float
        How many times its numerical error a gap must be to establish an order.
    parts : GraphTerms or None
        The data, the priors and the families. None if only PyMC models were compared.
    model_notes : tuple of str
        How the PyMC models were scored.
    saturated : float or None
        For PyMC models of binary trials, the log evidence of a free rate for each observed count.
    """

    parts: GraphTerms | None
    model_notes: tuple[str, ...]
    saturated: float | None = None

    @property
    def prior(self) -> Prior:
        """The prior on the weights of noisy-OR."""
        return self._graph_parts().scoring.prior

    @property
    def graphs(self) -> dict[Any, nx.DiGraph]:
        """The graphs as they were scored: each with every compared column."""
        if self.parts is None:
            return {}
        data = self.parts.data
        hidden = {data.variables[k]: data.sizes[k] for k in np.flatnonzero(data.hidden)}
        return {
            name: to_networkx(structure, data.variables, hidden)
            for name, structure in self._structures.items()
        }

    @property
    def edges(self) -> pd.DataFrame:
        """The probability of each edge, among the hypotheses that are graphs. No sign is 0."""
        probabilities: Counter[tuple[Any, Any, int]] = Counter()
        if graphs := self.graphs:
            for graph, probability in zip(graphs.values(), self._graph_shares, strict=True):
                probabilities.update(
                    dict.fromkeys(graph.edges(data="sign", default=0), probability)
                )
        rows = [(*edge, min(probability, 1.0)) for edge, probability in probabilities.most_common()]
        return pd.DataFrame(rows, columns=["source", "target", "sign", "probability"])

    @property
    def families(self) -> pd.DataFrame:
        """The evidence of each variable given each set of parents, and its likeliest mechanism.

        It is that of the rows in which the whole family was seen.
        """
        rows = [
            (*label, *evidence, max(mechanisms, key=lambda row: row[-1])[0])
            for (label, mechanisms), evidence in zip(self._mechanisms, self.evidence, strict=False)
        ]
        columns = ["variable", "parents", *MarginalLikelihood._fields, "mechanism"]
        return pd.DataFrame(rows, columns=columns)

    @property
    def mechanisms(self) -> pd.DataFrame:
        """The evidence of each mechanism of each family, and its probability within the family."""
        rows = [(*label, *row) for label, mechanisms in self._mechanisms for row in mechanisms]
        columns = ["variable", "parents", "mechanism", "log_evidence", "error", "probability"]
        return pd.DataFrame(rows, columns=columns)

    @cached_property
    def equivalent(self) -> list[list[Hashable]]:
        """Groups of Markov equivalent graphs, which no independence in these data separates."""
        if self.parts is None:
            return []
        return equivalent_groups(self._structures, self.parts.data.intervened)

    @cached_property
    def misfit(self) -> Misfit | None:
        """The saturated model's `log_bayes_factor` over the winner, and whether it is `refuted`.

        None if there is no saturated model to set against it.
        """
        best = self.ranking[0]
        total = self._sum(self.terms[best]).log_evidence
        if self.parts is None:
            reason = "free rates explain the counts"
            return None if self.saturated is None else Misfit(self.saturated - total, reason)
        data, scoring, keys = self.parts.data, self.parts.scoring, self.parts.keys
        if best not in self._structures:
            rest = [keys[term][0] for term in self.terms[best][:-1]]
            own = [k for k in range(len(data.variables)) if k not in rest]
            return total_misfit(
                data, own, self.evidence[self.terms[best][-1]].log_evidence, scoring
            )
        checks = [graph_misfit(data, structure := self._structures[best], scoring)]
        if any(data.hidden[k] for parents in structure for k, _ in parents):
            checks.append(total_misfit(data, np.flatnonzero(~data.hidden).tolist(), total, scoring))
        return max(filter(None, checks), default=None)

    def explain(
        self,
        effect: Hashable,
        case: Mapping[Any, Any],
        *,
        prob: float = 0.9,
        draws: int = 2000,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Which cause produced an effect in one case? It needs signed edges into the effect.

        Parameters
        ----------
        effect : hashable
            The variable, which was present in this case.
        case : mapping
            Whether each of its generative causes was present.
        prob : float
            Probability of each interval.
        draws : int
            Number of draws of the graph and its parameters.
        seed : int
            Seed of the random numbers.

        Returns
        -------
        DataFrame
            For the background and each `cause` that was present: the `mean`, `lower` and `upper`
            of the probability that it acted, and the probability that it was `necessary`, which
            is that nothing else did. Several causes can act at once.

        Examples
        --------
        >>> import bayestrust as bt
        >>> rows = pd.DataFrame({"drug": [1, 1, 0, 0], "rash": [1, 0, 1, 0], "n": [60, 40, 20, 80]})
        >>> result = bt.compare_graphs(rows, {"causes": [("drug", "rash", 1)]}, count="n")
        >>> result.explain("rash", {"drug": 1})[["cause", "mean"]].round(1)
                  cause  mean
        0          drug   0.8
        1  (background)   0.3
        """
        network = self._checked_network(prob, draws, seed)
        data = network.data
        found = attributions(network, data.position(effect), coded(data, case, "case"))
        acted, alone = np.array(list(found.values())).T
        causes = ["(background)" if k is None else data.variables[k] for k in found]
        table = intervals(acted, prob, cause=causes).assign(necessary=alone.mean(axis=0))
        return table.sort_values("mean", ascending=False, ignore_index=True)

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
        return self._rescored(n_jobs, prior=prior)

    def to_pymc(self, name: Hashable) -> pm.Model:
        """One of the graphs as a generative PyMC model of the same observations.

        Each variable is drawn given its parents' draws, so `pm.do` moves its descendants. Where a
        family has several mechanisms, the model has the most probable.

        Parameters
        ----------
        name : hashable
            The graph's name.

        Returns
        -------
        pymc.Model
            The parameters, and each variable with one value for each trial that did not set it.

        Examples
        --------
        >>> import bayestrust as bt
        >>> rows = pd.DataFrame({"cause": [1, 1, 0, 0], "effect": [1, 0, 1, 0], "n": [6, 2, 4, 4]})
        >>> result = bt.compare_graphs(rows, "one-cause", count="n")
        >>> result.to_pymc("generative").free_RVs
        [background->cause, background->effect, cause->effect]
        """
        from bayestrust.causal.pymc.export import graph_model

        terms = self._terms_of(name)
        if self.parts is None or name not in self._structures:
            raise InputError(f"{name!r} was given as a PyMC model, and a result does not keep it")
        families = [self.parts.forms(term) for term in terms if term < len(self.parts.keys)]
        return graph_model(self.parts.data, [forms[logs.argmax()] for forms, logs in families])

    def summary(self) -> Summary:
        """The leading hypothesis in words, the ranked table, and any doubts about the order.

        Returns
        -------
        Summary
            What printing the result shows.
        """
        notes = [*equivalence_notes(self), *ranking_notes(self), *self.model_notes]
        notes += [
            f"The data could not occur under '{name}', at any parameters drawn from its prior."
            for name, total in zip(self.terms, self._totals.log_evidence, strict=True)
            if total == -np.inf
        ]
        if self.parts is not None:
            notes += [*self._mechanism_notes(), *self.parts.data.notes()]
            notes += ["The winner could not be checked for misfit."] * (self.misfit is None)
        table = self.table.iloc[np.argsort(-self._log_posteriors, kind="stable")]
        return Summary(" ".join([*self._misfit_notes(), self._verdict()]), table, tuple(notes))

    def _verdict(self) -> str:
        best, *others = self.ranking
        if not others:
            return f"'{best}' has log evidence {self._totals.log_evidence[0]:.3f}."
        alike = any({best, others[0]} <= set(group) for group in self.equivalent)
        if not self.outranks(best, others[0]):
            why = "are Markov equivalent, so they " if alike else ""
            return f"'{best}' and '{others[0]}' lead, and {why}cannot be told apart."
        probability = format_probability(softmax(self._log_posteriors).max())
        lead = f"'{best}' is the most probable ({probability})"
        gap = self.bayes_factor(best, others[0]).log_bayes_factor
        if alike:
            return f"{lead}, but it is Markov equivalent to '{others[0]}'."
        if gap <= 0:
            return f"{lead}, but it leads '{others[0]}' by its prior alone."
        grade = evidence_grade(gap)
        return f"{lead}: {grade} evidence over '{others[0]}', log Bayes factor {gap:.2f}."

    def _misfit_notes(self) -> list[str]:
        if self.misfit is None or not self.misfit.refuted:
            return []
        gap, reason = self.misfit
        return [
            f"Misfit: the data refute every rival. The saturated model beats even "
            f"'{self.ranking[0]}', by {gap:.1f} nats: {reason}."
        ]

    def _mechanism_notes(self) -> list[str]:
        families = [
            self._mechanisms[k] for k in self.terms[self.ranking[0]] if k < len(self._mechanisms)
        ]
        best = [
            (name, max(rows, key=lambda row: row[-1])) for (name, _), rows in families if rows[1:]
        ]
        return [
            f"The likeliest mechanism of {name} is {row[0]} ({format_probability(row[-1])})."
            for name, row in best[:_MAX_NOTES]
            if row[1] != 0  # no row observed it
        ]

    def _doubts(self) -> list[str]:
        if self.ranking[0] in self._structures:
            return self._misfit_notes()
        return [
            f"This answer is of the graphs alone, but the model '{self.ranking[0]}' beats them."
        ]

    def _network(self, draws: int, rng: np.random.Generator) -> NetworkDraws:
        if not self._structures:
            raise InputError("only PyMC models were compared; sample one to ask it questions")
        terms = [self.terms[name] for name in self._structures]
        return self._graph_parts().network(terms, self._graph_shares, draws, rng)

    def _rescored(self, n_jobs: int, **priors: Any) -> Comparison:
        """With these fields of the `Scoring` replaced."""
        old = self._graph_parts()
        parts, found = old.rescored(old.scoring._replace(**priors), n_jobs)
        return replace(self, parts=parts, evidence=(*found, *self.evidence[len(found) :]))

    def _graph_parts(self) -> GraphTerms:
        if self.parts is None:
            raise InputError("only PyMC models were compared, and their priors are written in them")
        return self.parts

    @cached_property
    def _mechanisms(
        self,
    ) -> list[tuple[tuple[Hashable, str], list[tuple[str, float, float, float]]]]:
        """For each family, its variable and parents, and a row for each mechanism."""
        if (parts := self.parts) is None:
            return []
        names = parts.data.variables
        return [
            ((names[child], parents_label(parents, names)), parts.mechanism_rows(term))
            for term, (child, parents) in enumerate(parts.keys)
        ]

    @cached_property
    def _structures(self) -> dict[Any, Structure]:
        """The parent sets of the hypotheses that are graphs."""
        return {
            name: self.parts.structure(terms)
            for name, terms in self.terms.items()
            if self.parts is not None and max(terms) < len(self.parts)
        }

    @property
    def _graph_shares(self) -> np.ndarray:
        return softmax(self._log_posteriors[[name in self._structures for name in self.terms]])


def equivalence_notes(result: Comparison) -> list[str]:
    """One sentence for each of the leading groups of equivalent graphs."""
    rank = {name: place for place, name in enumerate(result.ranking)}
    groups = sorted(result.equivalent, key=lambda group: min(map(rank.__getitem__, group)))
    return [
        f"{listed(group)} are Markov equivalent: what separates them here is the priors and "
        "the mechanisms' forms. Interventions would tell them apart."
        for group in groups[:_MAX_NOTES]
    ]


def ranking_notes(result: Comparison) -> list[str]:
    """One sentence for each of the leading pairs whose order is in doubt."""
    probabilities = dict(zip(result.terms, softmax(result._log_posteriors), strict=True))
    notes = []
    for name, other in result.unresolved:
        error = result.bayes_factor(name, other).error
        if any({name, other} <= set(group) for group in result.equivalent):
            continue
        if math.isnan(error):
            why = "one chain gives no error; use more chains"
        elif probabilities[name] < _MIN_NOTED_PROBABILITY:
            continue
        else:
            why = f"their gap is under {result.errors_to_rank} times its error of {error:.2g}"
            why += "; use more draws or particles" if error > 1e-3 else ""
        notes.append(f"The order of '{name}' and '{other}' is not established: {why}.")
    return notes[:_MAX_NOTES]
