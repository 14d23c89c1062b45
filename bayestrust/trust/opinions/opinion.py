"""Opinions of subjective logic, as Pitsilis and Marshall (2008) use them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayestrust.core.checks import check_prob
from bayestrust.core.display import Result, Summary, counted
from bayestrust.core.errors import InputError
from bayestrust.trust.opinions.formulas import (
    MIN_UNCERTAINTY,
    PRIOR_WEIGHT,
    discounted,
    evidence_counts,
    similarity_shape,
)

_ROUNDING = 1e-6  # a value this far outside its range is clipped, not refused
_NO_UNCERTAINTY = 1e-12  # below this, an opinion's interval is a point


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Opinion(Result):
    """An opinion of subjective logic, or an array of opinions, as used in [1]_.

    Parameters
    ----------
    belief, disbelief, uncertainty : array_like
        Numbers from 0 to 1 that sum to 1, or arrays of them that broadcast.
    base_rate : array_like, default 0.5
        The probability that is expected in the absence of evidence.

    References
    ----------
    .. [1] G. Pitsilis and L. Marshall (2008). Modeling Trust for Recommender Systems using
       Similarity Metrics.

    Examples
    --------
    >>> Opinion.from_evidence(2, 1).discount(Opinion(0.5, 0.25, 0.25))
    1 opinion
    belief disbelief uncertainty expectation
     0.200     0.100       0.700       0.550
    """

    belief: np.ndarray
    disbelief: np.ndarray
    uncertainty: np.ndarray
    base_rate: np.ndarray

    def __init__(
        self,
        belief: ArrayLike,
        disbelief: ArrayLike,
        uncertainty: ArrayLike,
        base_rate: ArrayLike = 0.5,
    ) -> None:
        given = {
            "belief": belief,
            "disbelief": disbelief,
            "uncertainty": uncertainty,
            "base_rate": base_rate,
        }
        parts = _broadcast(*(_checked(value, 0, 1, name) for name, value in given.items()))
        vars(self).update(zip(given, parts, strict=True))  # the class is frozen
        total = self.belief + self.disbelief + self.uncertainty
        _checked(total, 1, 1, "the sum of belief, disbelief and uncertainty")

    @classmethod
    def from_evidence(
        cls, agreements: ArrayLike, disagreements: ArrayLike, base_rate: ArrayLike = 0.5
    ) -> Opinion:
        """The opinion after r agreements and s disagreements.

        Parameters
        ----------
        agreements, disagreements : array_like
            The counts r and s, which need not be whole.
        base_rate : array_like, default 0.5
            The probability that is expected in the absence of evidence.

        Returns
        -------
        Opinion
            (r, s, 2) / (r + s + 2).

        Examples
        --------
        >>> Opinion.from_evidence(7, 1)
        1 opinion
        belief disbelief uncertainty expectation
         0.700     0.100       0.200       0.800
        """
        r, s = _broadcast(
            _checked(agreements, 0, np.inf, "agreements"),
            _checked(disagreements, 0, np.inf, "disagreements"),
        )
        total = r + s + PRIOR_WEIGHT
        # Evidence that came from an opinion without uncertainty gives one again.
        uncertainty = np.where(total > 0.1 / MIN_UNCERTAINTY, 0.0, PRIOR_WEIGHT / total)
        return cls(r / total, s / total, uncertainty, base_rate)

    @classmethod
    def from_beta(cls, alpha: ArrayLike, beta: ArrayLike, base_rate: ArrayLike = 0.5) -> Opinion:
        """The opinion that is the distribution Beta(alpha, beta).

        Parameters
        ----------
        alpha, beta : array_like
            The shapes. With the default base rate, both are at least 1.
        base_rate : array_like, default 0.5
            The probability that is expected in the absence of evidence.

        Returns
        -------
        Opinion
            That of alpha - 2 base_rate agreements and beta - 2 (1 - base_rate) disagreements.

        Examples
        --------
        >>> Opinion.from_beta(3, 2)
        1 opinion
        belief disbelief uncertainty expectation
         0.400     0.200       0.400       0.600
        """
        a = _checked(base_rate, 0, 1, "base_rate")
        r = _checked(np.subtract(alpha, PRIOR_WEIGHT * a), 0, np.inf, "alpha - 2 base_rate")
        s = _checked(
            np.subtract(beta, PRIOR_WEIGHT * (1 - a)), 0, np.inf, "beta - 2 (1 - base_rate)"
        )
        return cls.from_evidence(r, s, a)

    @classmethod
    def from_similarity(
        cls, similarity: ArrayLike, uncertainty: ArrayLike, shape: str = "linear", k: float = 3
    ) -> Opinion:
        """The opinion for a similarity s, after Pitsilis and Marshall (2008).

        Parameters
        ----------
        similarity : array_like
            s, from -1 to 1.
        uncertainty : array_like
            u, from 0 to 1.
        shape : {"linear", "sine", "arcsine", "root", "power"}, default "linear"
            f is s, sin(pi s / 2), the inverse of that, or the k-th root or power, keeping the sign.
        k : float, default 3
            The exponent of "root" and "power"; at least 1.

        Returns
        -------
        Opinion
            Its belief is (1 - u) (1 + f(s)) / 2.

        Examples
        --------
        >>> Opinion.from_similarity(0.5, uncertainty=0.2)
        1 opinion
        belief disbelief uncertainty expectation
         0.600     0.200       0.200       0.700
        """
        s, u = _broadcast(
            _checked(similarity, -1, 1, "similarity"), _checked(uncertainty, 0, 1, "uncertainty")
        )
        balance = np.sign(s) * similarity_shape(shape, k).forward(np.abs(s))
        return cls((1 - u) * (1 + balance) / 2, (1 - u) * (1 - balance) / 2, u)

    def to_similarity(self, shape: str = "linear", k: float = 3) -> np.ndarray:
        """The similarity s for which f(s) = (b - d) / (b + d): `from_similarity` in reverse.

        Parameters
        ----------
        shape : {"linear", "sine", "arcsine", "root", "power"}, default "linear"
            f is s, sin(pi s / 2), the inverse of that, or the k-th root or power, keeping the sign.
        k : float, default 3
            The exponent of "root" and "power"; at least 1.

        Returns
        -------
        ndarray
            From -1 to 1, or NaN for an opinion that is all uncertainty.

        Examples
        --------
        >>> Opinion([0.6, 0], [0.2, 0], [0.2, 1]).to_similarity().round(3).tolist()
        [0.5, nan]
        """
        with np.errstate(invalid="ignore"):
            balance = self.weight / (self.belief + self.disbelief)
        return np.sign(balance) * similarity_shape(shape, k).inverse(np.abs(balance))

    def to_beta(self) -> tuple[np.ndarray, np.ndarray]:
        """The Beta distribution that matches the opinion.

        Returns
        -------
        alpha, beta : ndarray
            Its shapes, which are enormous for an opinion without uncertainty.

        Examples
        --------
        >>> [float(shape) for shape in Opinion(0.5, 0.25, 0.25).to_beta()]
        [5.0, 3.0]
        """
        r, s = self._evidence()
        return r + PRIOR_WEIGHT * self.base_rate, s + PRIOR_WEIGHT * (1 - self.base_rate)

    def interval(self, prob: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """The central interval of the matching Beta distribution.

        Parameters
        ----------
        prob : float, default 0.9
            Probability of each interval.

        Returns
        -------
        lower, upper : ndarray
            The ends. Without uncertainty, both are the expectation.

        Examples
        --------
        >>> [round(float(end), 2) for end in Opinion.from_evidence(8, 1).interval()]
        [0.61, 0.96]
        """
        from scipy.special import betaincinv

        check_prob(prob)
        alpha, beta = self.to_beta()
        is_point = (self.uncertainty < _NO_UNCERTAINTY) | (alpha * beta == 0)
        alpha, beta = np.where(is_point, 1, [alpha, beta])
        lower, upper = (
            np.where(is_point, self.expectation, betaincinv(alpha, beta, tail))
            for tail in ((1 - prob) / 2, (1 + prob) / 2)
        )
        return lower, upper

    @property
    def expectation(self) -> np.ndarray:
        """The expected probability: belief plus the base rate's share of the uncertainty."""
        return self.belief + self.base_rate * self.uncertainty

    @property
    def weight(self) -> np.ndarray:
        """Belief less disbelief: the opinion as the weight of a link."""
        return self.belief - self.disbelief

    def discount(self, advice: Opinion) -> Opinion:
        """Serial composition: from A's opinion of B, and B's of X, A's opinion of X.

        Parameters
        ----------
        advice : Opinion
            B's opinion of X.

        Returns
        -------
        Opinion
            (b_A b_B, b_A d_B, 1 - b_A b_B - b_A d_B), with the base rate of `advice`.

        Examples
        --------
        >>> Opinion(0.5, 0.3, 0.2).discount(Opinion(0.8, 0.2, 0))
        1 opinion
        belief disbelief uncertainty expectation
         0.400     0.100       0.500       0.650
        """
        parts = _broadcast(self.belief, advice.belief, advice.disbelief, advice.uncertainty)
        return Opinion(*discounted(*parts), advice.base_rate)

    def consensus(self, *others: Opinion) -> Opinion:
        """Parallel composition of independent opinions, which adds up their evidence.

        Parameters
        ----------
        *others : Opinion
            Further opinions of the same thing.

        Returns
        -------
        Opinion
            Its base rate is the mean of theirs, weighted by their evidence. Opinions without
            uncertainty outweigh all others, and average.

        Examples
        --------
        >>> Opinion.from_evidence(2, 1).consensus(Opinion.from_evidence(5, 0))
        1 opinion
        belief disbelief uncertainty expectation
         0.700     0.100       0.200       0.800
        """
        opinions = (self, *others)
        agreements, disagreements = zip(*(each._evidence() for each in opinions), strict=True)
        r, s = np.stack(_broadcast(*agreements)), np.stack(_broadcast(*disagreements))
        base_rate = np.stack(_broadcast(*(each.base_rate for each in opinions)))
        base_rate = np.average(base_rate, axis=0, weights=r + s + MIN_UNCERTAINTY)
        return Opinion.from_evidence(r.sum(axis=0), s.sum(axis=0), base_rate)

    def __getitem__(self, index: Any) -> Opinion:
        parts = (self.belief, self.disbelief, self.uncertainty, self.base_rate)
        return Opinion(*(part[index] for part in parts))

    def to_frame(self) -> pd.DataFrame:
        """The opinions as a table.

        Returns
        -------
        DataFrame
            belief, disbelief and uncertainty, with one row for each opinion.

        Examples
        --------
        >>> Opinion.from_evidence([0, 7], [0, 1]).to_frame()
           belief  disbelief  uncertainty
        0     0.0        0.0          1.0
        1     0.7        0.1          0.2
        """
        names = ("belief", "disbelief", "uncertainty")
        return pd.DataFrame({name: getattr(self, name).ravel() for name in names})

    def summary(self) -> Summary:
        """The opinions, each with its expectation.

        Returns
        -------
        Summary
            The answer in a sentence, and the table behind it.
        """
        table = self.to_frame().assign(expectation=np.ravel(self.expectation))
        return Summary(counted(len(table), "opinion"), table)

    def _evidence(self) -> tuple[np.ndarray, np.ndarray]:
        return evidence_counts(self.belief, self.disbelief, self.uncertainty)


def _checked(values: ArrayLike, low: float, high: float, name: str) -> np.ndarray:
    """The values as floats, if all lie from `low` to `high`."""
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from error
    bad = ~(np.isfinite(array) & (array >= low - _ROUNDING) & (array <= high + _ROUNDING))
    if bad.any():
        bounds = f"{low:g}" if low == high else f"a finite number from {low:g} to {high:g}"
        place = f" at position {np.argwhere(bad)[0].tolist()}" if array.ndim else ""
        raise InputError(f"{name} must be {bounds}; got {array[bad][0]:g}{place}")
    return array.clip(low, high)


def _broadcast(*arrays: np.ndarray) -> tuple[np.ndarray, ...]:
    try:
        return np.broadcast_arrays(*arrays)
    except ValueError as error:
        shapes = ", ".join(dict.fromkeys(str(np.shape(array)) for array in arrays))
        raise InputError(f"opinions need arrays of matching shapes; got {shapes}") from error
