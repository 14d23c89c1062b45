"""An ordinal likelihood with a few pooled shifts, and its evidence against no shift."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from bayestrust.core.tasks import checkpoint

PRIOR_SD = 0.5
_FAR = 12.0


class Intervals(NamedTuple):
    """Each rating says that a standard normal, moved by `signals @ strengths`, fell in a range."""

    low: np.ndarray
    high: np.ndarray
    signals: np.ndarray  # (ratings, strengths)

    def take(self, rows: np.ndarray) -> Intervals:
        return Intervals(self.low[rows], self.high[rows], self.signals[rows])

    def log_scores(self, strengths: np.ndarray) -> np.ndarray:
        return np.log(self._at(strengths)[2])

    def posterior(self, start: np.ndarray | None = None) -> tuple[np.ndarray, float]:
        """The strengths' mode under normal priors, and the log Bayes factor against all being 0.

        The posterior is log-concave and nearly normal, so this is Newton's method and Laplace's.
        """
        rows, size = self.take(self.signals.any(axis=1)), self.signals.shape[1]
        strengths, prior = np.zeros(size) if start is None else start, np.eye(size) / PRIOR_SD**2
        for _ in range(50):
            checkpoint(0)
            low, high, mass = rows._at(strengths)
            at_low, at_high = (
                np.exp(-z * z / 2) / (np.sqrt(2 * np.pi) * mass) for z in (low, high)
            )
            slope = at_low - at_high
            bend = (slope**2 - low * at_low + high * at_high).clip(0, 1)
            precision = prior + (rows.signals.T * bend) @ rows.signals
            gradient = slope @ rows.signals - prior @ strengths
            step = np.linalg.solve(precision, gradient)
            peak = np.log(mass).sum() - strengths @ prior @ strengths / 2 + gradient @ step / 2
            strengths = strengths + step
            if gradient @ step < 0.01:
                break
        occam = np.linalg.slogdet(precision * PRIOR_SD**2)[1] / 2
        return strengths, float(peak - rows.log_scores(np.zeros(size)).sum() - occam)

    def _at(self, strengths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        shift = self.signals @ strengths
        low = (self.low - shift).clip(-_FAR - 1, _FAR)
        high = (self.high - shift).clip(-_FAR, _FAR + 1)
        # The CDF is exact only in its lower tail, so a range in the upper one is mirrored.
        side = np.where(low + high > 0, -1.0, 1.0)
        return low, high, np.abs(ndtr(side * high) - ndtr(side * low)) + 1e-300


def normal_evidence(value: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """For each column, the log Bayes factor of value ~ N(strength * signal, 1) against N(0, 1)."""
    precision = PRIOR_SD**-2 + (signal**2).sum(axis=0)
    return ((value * signal).sum(axis=0) ** 2 / precision - np.log(precision * PRIOR_SD**2)) / 2
