"""The conditional of what all of one side's biases share in time: the levels and the age slope.

Most users rate in one period only, so their biases would hold its level in place. The initial
biases and the days' effects are therefore integrated out.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from bayestrust.core.compiled import fast_kernel, kernel
from bayestrust.ordinal.gibbs.factors import PRECISION, WEIGHTED_MEAN
from bayestrust.ordinal.gibbs.slice_sampler import log_normal, slice_step
from bayestrust.ordinal.gibbs.state import PathState, SideState
from bayestrust.ordinal.priors import BIAS, LEVEL, WALK, LogNormal

_PINNED = 1e12  # the prior precision of the first period's level, which is 0


@fast_kernel
def trend_likelihood(
    side: SideState, paths: PathState, likelihood: np.ndarray, daily_variance: float
) -> tuple[np.ndarray, np.ndarray]:
    """The lower triangle of the trend's information, and its score at 0, given the walks."""
    size = len(paths.trend)
    information, score, slope = np.zeros((size, size)), np.zeros(size), size - 1
    # The parts of the trend that one entity meets, in rising order, and its precision on each.
    met, shared = np.empty(size, np.int64), np.empty(size)
    for entity in range(len(paths.start) - 1):
        precision, weighted, on_slope, count = side.prior_sd[BIAS] ** -2, 0.0, 0.0, 0
        for v in range(paths.start[entity], paths.start[entity + 1]):
            known = side.prior_mean[BIAS, entity] + paths.value[WALK, v]
            left = 1 / (1 + daily_variance * likelihood[PRECISION, v])
            p = left * likelihood[PRECISION, v]
            h = left * likelihood[WEIGHTED_MEAN, v] - p * known
            period, age = paths.period[v], paths.age[v]
            if count == 0 or met[count - 1] != period:
                met[count], shared[count] = period, 0.0
                count += 1
            shared[count - 1] += p
            precision, weighted, on_slope = precision + p, weighted + h, on_slope + p * age
            information[period, period] += p
            information[slope, period] += p * age
            information[slope, slope] += p * age * age
            score[period] += h
            score[slope] += h * age
        met[count], shared[count] = slope, on_slope
        for a in range(count + 1):
            share = shared[a] / precision
            score[met[a]] -= share * weighted
            for b in range(a + 1):
                information[met[a], met[b]] -= share * shared[b]
    return information, score


@kernel
def _whiten(level_sd: float, given: tuple[Any, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The Cholesky factor L of the trend's posterior precision, and the score divided by L."""
    information, score, period_gap, prior = given
    factor, white = information.copy(), score.copy()
    factor[0, 0] += _PINNED
    factor[-1, -1] += prior.median**-2
    for k in range(1, len(period_gap)):
        step = 1 / (level_sd**2 * period_gap[k])
        factor[k, k] += step
        factor[k - 1, k - 1] += step
        factor[k, k - 1] -= step
    for row in range(len(white)):
        for column in range(row + 1):
            rest = factor[row, column]
            for k in range(column):
                rest -= factor[row, k] * factor[column, k]
            factor[row, column] = (
                math.sqrt(rest) if column == row else rest / factor[column, column]
            )
        for k in range(row):
            white[row] -= factor[row, k] * white[k]
        white[row] /= factor[row, row]
    return factor, white


@kernel
def _level_sd_density(log_sd: float, given: tuple[Any, ...]) -> float:
    """With the trend integrated out."""
    _, _, period_gap, prior = given
    factor, white = _whiten(math.exp(log_sd), given)
    total = log_normal(log_sd, prior) - (len(period_gap) - 1) * log_sd
    for k in range(len(white)):
        total += white[k] ** 2 / 2 - math.log(factor[k, k])
    return total


@kernel
def draw_trend(
    paths: PathState, information: np.ndarray, score: np.ndarray, prior: LogNormal, rng: Generator
) -> None:
    """The sd of the level's walk, and then the levels and the age slope: jointly normal."""
    given, level_sd = (information, score, paths.period_gap, prior), 1.0
    if len(paths.sd) > LEVEL:
        level_sd = math.exp(slice_step(_level_sd_density, math.log(paths.sd[LEVEL]), given, 1, rng))
        paths.sd[LEVEL] = level_sd
    factor, white = _whiten(level_sd, given)
    for row in range(len(white) - 1, -1, -1):
        rest = white[row] + rng.standard_normal()
        for k in range(row + 1, len(white)):
            rest -= factor[k, row] * paths.trend[k]
        paths.trend[row] = rest / factor[row, row]
