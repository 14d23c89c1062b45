"""Opinions of subjective logic, as Pitsilis and Marshall (2008) use them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayestrust.core.checks import check_choice, check_prob
from bayestrust.core.display import Result, Summary
from bayestrust.core.errors import InputError

_PRIOR_WEIGHT = 2.0
# Certainty counts as this much doubt, so that certain opinions outweigh all others, and average.
_LEAST_DOUBT = 1e-150
_ROUNDING = 1e-6

type Curve = Callable[[np.ndarray], np.ndarray]

# Each shape maps [0, 1] onto itself, and keeps the similarity's sign.
SHAPES = ("linear", "sine", "arcsine", "root", "power")


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Opinion(Result):
    """Belief, disbelief and uncertainty, which sum to 1: numbers, or arrays that broadcast.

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
        parts = _broadcast(*(_within(value, 0, 1, name) for name, value in given.items()))
        total = parts[0] + parts[1] + parts[2]
        _within(total, 1, 1, "the sum of belief, disbelief and uncertainty")
        self.__dict__.update(zip(given, parts, strict=True))

    @classmethod
    def from_evidence(
        cls, agreements: ArrayLike, disagreements: ArrayLike, base_rate: ArrayLike = 0.5
    ) -> Opinion:
        """(r, s, 2) / (r + s + 2), for r agreements and s disagreements."""
        r, s = _broadcast(
            _within(agreements, 0, np.inf, "agreements"),
            _within(disagreements, 0, np.inf, "disagreements"),
        )
        total = r + s + _PRIOR_WEIGHT
        doubt = np.where(total > 0.1 / _LEAST_DOUBT, 0.0, _PRIOR_WEIGHT / total)
        return cls(r / total, s / total, doubt, base_rate)

    @classmethod
    def from_beta(cls, alpha: ArrayLike, beta: ArrayLike, base_rate: ArrayLike = 0.5) -> Opinion:
        """The opinion that is Beta(alpha, beta). With the usual base rate, both are at least 1."""
        a = _within(base_rate, 0, 1, "base_rate")
        r = _within(np.subtract(alpha, _PRIOR_WEIGHT * a), 0, np.inf, "alpha - 2 base_rate")
        s = _within(
            np.subtract(beta, _PRIOR_WEIGHT * (1 - a)), 0, np.inf, "beta - 2 (1 - base_rate)"
        )
        return cls.from_evidence(r, s, a)

    @classmethod
    def from_similarity(
        cls, similarity: ArrayLike, uncertainty: ArrayLike, shape: str = "linear", k: float = 3
    ) -> Opinion:
        """b = (1 - u) (1 + f(s)) / 2, for a similarity s in [-1, 1].

        f is s ("linear"), sin(pi s / 2) ("sine"), its inverse ("arcsine"), or the sign-keeping
        k-th "root" or "power".
        """
        s, u = _broadcast(
            _within(similarity, -1, 1, "similarity"), _within(uncertainty, 0, 1, "uncertainty")
        )
        lean = np.sign(s) * curves(shape, k)[0](np.abs(s))
        return cls((1 - u) * (1 + lean) / 2, (1 - u) * (1 - lean) / 2, u)

    def to_similarity(self, shape: str = "linear", k: float = 3) -> np.ndarray:
        """The inverse of `from_similarity`; NaN for an opinion that is all uncertainty."""
        with np.errstate(invalid="ignore"):
            lean = self.weight / (self.belief + self.disbelief)
        return np.sign(lean) * curves(shape, k)[1](np.abs(lean))

    def to_beta(self) -> tuple[np.ndarray, np.ndarray]:
        """Alpha and beta of the matching distribution; enormous for an opinion with no doubt."""
        r, s = self._evidence()
        return r + _PRIOR_WEIGHT * self.base_rate, s + _PRIOR_WEIGHT * (1 - self.base_rate)

    def interval(self, prob: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """The central interval of that distribution."""
        from scipy.special import betaincinv

        check_prob(prob)
        alpha, beta = self.to_beta()
        settled = (self.uncertainty < 1e-12) | (alpha * beta == 0)
        lower, upper = (
            np.where(
                settled, self.expectation, betaincinv(*np.where(settled, 1, [alpha, beta]), tail)
            )
            for tail in ((1 - prob) / 2, (1 + prob) / 2)
        )
        return lower, upper

    @property
    def expectation(self) -> np.ndarray:
        return self.belief + self.base_rate * self.uncertainty

    @property
    def weight(self) -> np.ndarray:
        """Belief less disbelief: the opinion as the weight of a link."""
        return self.belief - self.disbelief

    def discount(self, advice: Opinion) -> Opinion:
        """Serial composition: what A thinks of X, if this is A's opinion of B, and `advice` B's."""
        parts = _broadcast(self.belief, advice.belief, advice.disbelief, advice.uncertainty)
        return Opinion(*discounted(*parts), advice.base_rate)

    def consensus(self, *others: Opinion) -> Opinion:
        """Parallel composition of independent opinions, which adds up their evidence."""
        parts = [part for each in (self, *others) for part in (*each._evidence(), each.base_rate)]
        stacked = np.stack(_broadcast(*parts))
        r, s, base_rate = stacked[0::3], stacked[1::3], stacked[2::3]
        base_rate = np.average(base_rate, axis=0, weights=r + s + _LEAST_DOUBT)
        return Opinion.from_evidence(r.sum(axis=0), s.sum(axis=0), base_rate)

    def __getitem__(self, index: Any) -> Opinion:
        parts = (self.belief, self.disbelief, self.uncertainty, self.base_rate)
        return Opinion(*(part[index] for part in parts))

    def to_frame(self) -> pd.DataFrame:
        names = ("belief", "disbelief", "uncertainty")
        return pd.DataFrame({name: getattr(self, name).ravel() for name in names})

    def summary(self) -> Summary:
        table = self.to_frame().assign(expectation=np.ravel(self.expectation))
        return Summary(f"{len(table):,} opinion{'s' * (len(table) != 1)}", table)

    def _evidence(self) -> tuple[np.ndarray, np.ndarray]:
        return evidence(self.belief, self.disbelief, self.uncertainty)


# These two take numbers or arrays, and the two-hop kernel compiles them.
def discounted(trust: Any, belief: Any, disbelief: Any, uncertainty: Any) -> tuple[Any, Any, Any]:
    return trust * belief, trust * disbelief, 1 - trust + trust * uncertainty


def evidence(belief: Any, disbelief: Any, uncertainty: Any) -> tuple[Any, Any]:
    scale = _PRIOR_WEIGHT / (uncertainty + _LEAST_DOUBT)
    return belief * scale, disbelief * scale


def curves(shape: str, k: float) -> tuple[Curve, Curve]:
    """A shape and its inverse, on [0, 1]."""
    check_choice(shape, SHAPES, "shape")
    if not isinstance(k, Real) or not 1 <= k < np.inf:
        raise InputError(f"k must be a number of at least 1; got {k!r}")
    if shape in ("sine", "arcsine"):
        pair = (lambda x: np.sin(np.pi / 2 * x), lambda x: 2 / np.pi * np.arcsin(x))
    else:
        exponent = 1.0 if shape == "linear" else float(k)
        pair = (lambda x: x**exponent, lambda x: x ** (1 / exponent))
    return pair[::-1] if shape in ("arcsine", "root") else pair


def _within(values: ArrayLike, low: float, high: float, name: str) -> np.ndarray:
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
