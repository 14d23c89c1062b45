"""Hypotheses ranked by evidences that are sums of shared terms, with their numerical errors."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayestrust.causal.evidence.noisy_or import MarginalLikelihood
from bayestrust.causal.wording import listed
from bayestrust.core.errors import InputError

ERRORS_TO_RANK = 3  # a gap must be this many errors wide to count


class BayesFactor(NamedTuple):
    """A log Bayes factor and its numerical error."""

    log_bayes_factor: float
    error: float


class _EvidenceSum(NamedTuple):
    log_evidence: Any
    error: Any


@dataclass(frozen=True, eq=False, repr=False)
class RankedHypotheses:
    """The part of a `Comparison` that knows nothing of graphs."""

    terms: dict[Any, tuple[int, ...]]
    log_priors: np.ndarray
    evidence: tuple[MarginalLikelihood, ...]
    errors_to_rank: float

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
    def unresolved(self) -> list[tuple[Hashable, Hashable]]:
        """Neighbours in the ranking whose order the numerical error cannot support."""
        return [
            pair
            for pair in pairwise(self.ranking)
            if self.terms[pair[0]] != self.terms[pair[1]] and not self.outranks(*pair)
        ]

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
            raise InputError(f"{name!r} was not compared; the names are {listed(list(self.terms))}")
        return self.terms[name]
