"""The marginal density of one weight, by adaptive Clenshaw-Curtis quadrature over its log odds.

The axis is cut into panels. On each, the density is the polynomial through its values at the nodes.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import expit

# The nodes include both ends of a panel, so no peak or cliff can hide between two panels.
_NODES = chebyshev.chebpts2(17)
_CDF_NODES = np.linspace(-1, 1, 257)  # where in each panel the distribution function is evaluated
_FIRST_CUTS = np.array([-600.0, -60, -24, -10, -3, 0, 3, 10, 24, 60, 600])


class _ChebyshevRule(NamedTuple):
    """Linear maps from a polynomial's values at the nodes on [-1, 1]."""

    to_coefficients: np.ndarray  # to its Chebyshev coefficients
    weights: np.ndarray  # to its integral
    to_cdf: np.ndarray  # to its integrals up to each of _CDF_NODES


class MarginalDensity(NamedTuple):
    """A normalised density over a weight's log odds, and the integral that it was divided by."""

    lower: np.ndarray  # (panels,) where each panel starts, rising
    upper: np.ndarray  # (panels,) where it ends
    nodes: np.ndarray  # (nodes,) the quadrature's nodes, on [-1, 1]
    density: np.ndarray  # (panels, nodes)
    log_integral: float
    error: float  # a bound on the error of log_integral

    def mean(self) -> float:
        """The mean of the weight itself, not of its log odds."""
        weight = expit(_points(self.lower, self.upper, self.nodes))
        by_panel = self.density * weight @ _rule(tuple(self.nodes)).weights
        return float((self.upper - self.lower) / 2 @ by_panel)

    def cdf(self) -> tuple[np.ndarray, np.ndarray]:
        """Log odds on a fine grid, and the probability below each."""
        half_width = (self.upper - self.lower) / 2
        within = half_width[:, None] * (self.density @ _rule(tuple(self.nodes)).to_cdf)
        panel_mass = within[:, -1]
        below = within + (np.cumsum(panel_mass) - panel_mass)[:, None]
        log_odds = _points(self.lower, self.upper, _CDF_NODES)
        return log_odds.ravel(), np.maximum.accumulate(below.ravel())

    def quantile(self, probability: np.ndarray) -> np.ndarray:
        """The quantiles of the log odds."""
        log_odds, below = self.cdf()
        return np.interp(probability, below, log_odds)


def integrate_adaptively(
    log_density: Callable[[np.ndarray], np.ndarray], tolerance: float
) -> MarginalDensity:
    """Halve every panel whose three highest Chebyshev coefficients matter, until none do."""

    def evaluate(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        return log_density(_points(lower, upper, _NODES).ravel()).reshape(len(lower), -1)

    rule = _rule(tuple(_NODES))
    lower, upper = _FIRST_CUTS[:-1], _FIRST_CUTS[1:]
    log_values = evaluate(lower, upper)
    while True:
        density, half_width = np.exp(log_values - log_values.max()), (upper - lower) / 2
        total = half_width @ density @ rule.weights
        errors = half_width * np.abs(density @ rule.to_coefficients[:, -3:]).sum(axis=1) / total
        split = errors > tolerance
        if not split.any():
            break
        middle = (lower[split] + upper[split]) / 2
        new_lower, new_upper = np.r_[lower[split], middle], np.r_[middle, upper[split]]
        log_values = np.vstack([log_values[~split], evaluate(new_lower, new_upper)])
        lower, upper = np.r_[lower[~split], new_lower], np.r_[upper[~split], new_upper]
    order = np.argsort(lower)
    return MarginalDensity(
        lower=lower[order],
        upper=upper[order],
        nodes=_NODES,
        density=density[order] / total,
        log_integral=float(log_values.max() + math.log(total)),
        error=float(errors.sum()) + tolerance,
    )


@cache
def _rule(nodes: tuple[float, ...]) -> _ChebyshevRule:
    to_coefficients = np.linalg.inv(chebyshev.chebvander(nodes, len(nodes) - 1)).T
    to_antiderivative = chebyshev.chebint(to_coefficients, lbnd=-1, axis=1).T
    return _ChebyshevRule(
        to_coefficients,
        weights=np.asarray(chebyshev.chebval(1.0, to_antiderivative)),
        to_cdf=chebyshev.chebval(_CDF_NODES, to_antiderivative),
    )


def _points(lower: np.ndarray, upper: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """The nodes moved from [-1, 1] into each panel."""
    return lower[:, None] + ((upper - lower) / 2)[:, None] * (nodes + 1)
