"""The distribution of one weight, resolved by adaptive quadrature over its log odds."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

# The nodes include both ends of a panel, so no peak or cliff can hide between two panels.
_NODES = chebyshev.chebpts2(17)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1)).T
_TO_INTEGRAL = chebyshev.chebint(_TO_SERIES, lbnd=-1, axis=1)
_WEIGHTS = chebyshev.chebval(1.0, _TO_INTEGRAL.T)
_FINE = np.linspace(-1, 1, 257)
_TO_FINE_INTEGRAL = chebyshev.chebval(_FINE, _TO_INTEGRAL.T)
_FIRST_CUTS = np.array([-600.0, -60, -24, -10, -3, 0, 3, 10, 24, 60, 600])


class Curve(NamedTuple):
    """A normalised density on panels of log odds, and the integral that it was divided by."""

    panels: np.ndarray  # (panels, 2), rising
    density: np.ndarray  # (panels, nodes)
    log_integral: float
    error: float

    def mean(self) -> float:
        return float(_half(self.panels) @ (self.density * expit(_points(self.panels)) @ _WEIGHTS))

    def cumulative(self) -> tuple[np.ndarray, np.ndarray]:
        """Log odds on a fine grid, and the probability below each."""
        within = _half(self.panels)[:, None] * (self.density @ _TO_FINE_INTEGRAL)
        below = within + (np.cumsum(within[:, -1]) - within[:, -1])[:, None]
        return _points(self.panels, _FINE).ravel(), np.maximum.accumulate(below.ravel())

    def quantile(self, share: np.ndarray) -> np.ndarray:
        """In log odds."""
        grid, below = self.cumulative()
        return np.interp(share, below, grid)


def resolve(log_density: Callable[[np.ndarray], np.ndarray], tolerance: float) -> Curve:
    """Halve every panel whose highest Chebyshev coefficients matter, until none do."""
    panels = np.column_stack([_FIRST_CUTS[:-1], _FIRST_CUTS[1:]])
    values = log_density(_points(panels).ravel()).reshape(len(panels), -1)
    while True:
        density = np.exp(values - values.max())
        total = _half(panels) @ density @ _WEIGHTS
        errors = _half(panels) * np.abs(density @ _TO_SERIES[:, -3:]).sum(axis=1) / total
        rough = errors > tolerance
        if not rough.any():
            order = np.argsort(panels[:, 0])
            log_integral = float(values.max() + math.log(total))
            error = float(errors.sum()) + tolerance
            return Curve(panels[order], density[order] / total, log_integral, error)
        low, high = panels[rough].T
        middle = (low + high) / 2
        halves = np.column_stack([np.r_[low, middle], np.r_[middle, high]])
        fresh = log_density(_points(halves).ravel()).reshape(len(halves), -1)
        panels, values = np.vstack([panels[~rough], halves]), np.vstack([values[~rough], fresh])


def expit(log_odds: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -log_odds))


def _half(panels: np.ndarray) -> np.ndarray:
    return (panels[:, 1] - panels[:, 0]) / 2


def _points(panels: np.ndarray, nodes: np.ndarray = _NODES) -> np.ndarray:
    return panels[:, :1] + _half(panels)[:, None] * (nodes + 1)
