"""The noisy-OR likelihood of one variable given its parents, which together are a family.

Each cause that is present acts with its own probability, its weight w. The effect occurs if some
generative cause acts and no preventive one does:

    P(effect) = (1 - no_cause) no_preventer,

where `no_cause` and `no_preventer` are the products of 1 - w (a weight's `complement`) over the
generative and the preventive causes that are present.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import inline_kernel, kernel

_SAFE_FACTORS = 18  # this many probabilities of 1e-16 multiply without underflow


class MarginalLikelihood(NamedTuple):
    """A log marginal likelihood (log evidence) of individual trials, and its numerical error."""

    log_evidence: float
    error: float  # a bound for "exact" and "quadrature"; a standard error for "sampling" and "SMC"
    method: str


class FamilyCounts(NamedTuple):
    """How often a variable was 1 and 0 under each pattern of its parents that occurred.

    The first weight is the background's, which is generative and always present.
    """

    present: np.ndarray  # (patterns, weights) bool
    preventive: np.ndarray  # (weights,) bool
    successes: np.ndarray  # (patterns,)
    failures: np.ndarray  # (patterns,)

    def rounding_error(self) -> float:
        """What floating point alone may cost a log evidence."""
        return 1e-12 + 4e-15 * float(self.successes.sum() + self.failures.sum())

    def select(self, patterns: slice | np.ndarray) -> FamilyCounts:
        """The counts of these patterns, in this order."""
        return self._replace(
            present=self.present[patterns],
            successes=self.successes[patterns],
            failures=self.failures[patterns],
        )


@inline_kernel
def noisy_or(no_cause: float, no_preventer: float) -> tuple[float, float]:
    """P(effect) and P(no effect)."""
    return (1 - no_cause) * no_preventer, 1 - no_preventer + no_cause * no_preventer


@inline_kernel
def log_bernoulli(successes: float, failures: float, p_success: float, p_failure: float) -> float:
    """successes ln(p_success) + failures ln(p_failure), where 0 ln 0 = 0."""
    total = successes * math.log(p_success) if successes > 0 else 0.0
    return total + failures * math.log(p_failure) if failures > 0 else total


@kernel
def log_likelihoods(family: FamilyCounts, complements: np.ndarray) -> np.ndarray:
    """ln P(counts | w) at each column of `complements`, which holds 1 - w by (weight, draw)."""
    draws = complements.shape[1]
    total = np.zeros(draws)
    no_cause, no_preventer = np.empty(draws), np.empty(draws)
    p_success, p_failure = np.empty(draws), np.empty(draws)
    # Logarithms are most of the cost, so small counts are multiplied up and share one.
    pending, n_pending = np.ones(draws), 0
    for pattern in range(len(family.successes)):
        no_cause[:] = 1.0
        no_preventer[:] = 1.0
        for k in range(len(complements)):
            if family.present[pattern, k]:
                product = no_preventer if family.preventive[k] else no_cause
                for draw in range(draws):
                    product[draw] *= complements[k, draw]
        for draw in range(draws):
            p_success[draw], p_failure[draw] = noisy_or(no_cause[draw], no_preventer[draw])
        for probability, count in (
            (p_success, int(family.successes[pattern])),
            (p_failure, int(family.failures[pattern])),
        ):
            if count > _SAFE_FACTORS:
                for draw in range(draws):
                    total[draw] += count * math.log(probability[draw])
                continue
            if n_pending + count > _SAFE_FACTORS:
                for draw in range(draws):
                    total[draw] += math.log(pending[draw])
                    pending[draw] = 1.0
                n_pending = 0
            n_pending += count
            for _ in range(count):
                for draw in range(draws):
                    pending[draw] *= probability[draw]
    for draw in range(draws):
        total[draw] += math.log(pending[draw])
    return total
