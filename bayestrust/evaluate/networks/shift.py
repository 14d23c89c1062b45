"""An ordered-probit likelihood whose mean is shifted by a few signals, and its Bayes factor."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayestrust.ordinal.truncated import TruncatedMoments, truncated_moments
from bayestrust.posterior.signals.newton import LocalLikelihood, NormalPrior, newton_iterates

PRIOR_SD = 0.5  # of each signal's strength
_FAR_TAIL = 12.0  # in standard deviations; an interval beyond it is moved there
_TOLERANCE = 0.01  # of the squared Newton decrement


class StrengthPosterior(NamedTuple):
    mode: np.ndarray
    log_bayes_factor: float  # against all strengths being 0


class ShiftLikelihood(NamedTuple):
    """Each rating says that a standard normal plus `signals @ strengths` fell in an interval."""

    low: np.ndarray
    high: np.ndarray
    signals: np.ndarray  # (ratings, strengths)

    def select(self, rows: np.ndarray) -> ShiftLikelihood:
        return ShiftLikelihood(self.low[rows], self.high[rows], self.signals[rows])

    def log_scores(self, strengths: np.ndarray) -> np.ndarray:
        """Each rating's log probability."""
        return np.log(self._moments(strengths).mass)

    def log_scores_unshifted(self) -> np.ndarray:
        return self.log_scores(np.zeros(self.signals.shape[1]))

    def posterior(self, start: np.ndarray | None = None) -> StrengthPosterior:
        """By Newton's method and Laplace's: the posterior is log-concave and nearly normal."""
        informative, size = self.select(self.signals.any(axis=1)), self.signals.shape[1]
        prior = NormalPrior(np.zeros(size), np.full(size, PRIOR_SD))
        start = prior.mean if start is None else start
        for iterate in newton_iterates(informative._local, prior, start, damped=False):
            decrement = iterate.gradient @ iterate.step
            if decrement < _TOLERANCE:
                break
        peak = iterate.log_posterior + decrement / 2
        occam_penalty = np.linalg.slogdet(iterate.precision * PRIOR_SD**2).logabsdet / 2
        log_bayes_factor = peak - informative.log_scores_unshifted().sum() - occam_penalty
        return StrengthPosterior(iterate.point + iterate.step, float(log_bayes_factor))

    def _local(self, strengths: np.ndarray) -> LocalLikelihood:
        """In its shift, a log score has the slope E[noise] and the curvature Var[noise] - 1."""
        mass, mean, variance = self._moments(strengths)
        information = (self.signals.T * (1 - variance).clip(0, 1)) @ self.signals
        return LocalLikelihood(np.log(mass).sum(), mean @ self.signals, information)

    def _moments(self, strengths: np.ndarray) -> TruncatedMoments:
        shift = self.signals @ strengths
        low = (self.low - shift).clip(-_FAR_TAIL - 1, _FAR_TAIL)
        high = (self.high - shift).clip(-_FAR_TAIL, _FAR_TAIL + 1)
        return truncated_moments(low, high)


def normal_log_bayes_factor(value: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """For each column, the log Bayes factor of value ~ N(strength * signal, 1) against N(0, 1)."""
    precision = PRIOR_SD**-2 + (signal**2).sum(axis=0)
    return ((value * signal).sum(axis=0) ** 2 / precision - np.log(precision * PRIOR_SD**2)) / 2
