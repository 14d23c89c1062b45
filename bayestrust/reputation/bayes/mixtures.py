"""The mean, the quantiles and the score of a mixture of Beta distributions."""

import math

import numpy as np

from bayestrust.core.compiled import kernel
from bayestrust.reputation.bayes.forecast import WEIGHT, A, B

_TOLERANCE = 1e-10


@kernel
def horizon_after(outcomes: int) -> float:
    """The number of later requests that a lesson is taken to serve. It grows without end."""
    return 3 * math.sqrt(outcomes + 10)


@kernel
def mean_of(mixture: np.ndarray) -> float:
    mean = 0.0
    for part in mixture:
        if part[WEIGHT]:
            mean += part[WEIGHT] * part[A] / (part[A] + part[B])
    return mean


@kernel
def score_of(mixture: np.ndarray, horizon: float, least: float) -> float:
    """The s with s = E[p] + horizon E[max(p - s, 0)], or 0 if that is below `least`.

    It is the sure chance that is worth as much as trying the provider, if trying revealed p and
    the better of the two then served `horizon` more requests. Newton's steps rise to it.
    """
    mean = mean_of(mixture)
    score = max(mean, least)
    for _ in range(100):
        above = gain = 0.0
        for part in mixture:
            if part[WEIGHT]:
                a, b = part[A], part[B]
                below, density = _beta_cdf(a, b, score)
                above += part[WEIGHT] * (1 - below)
                gain += part[WEIGHT] * ((a / (a + b) - score) * (1 - below) + density / (a + b))
        step = (mean + horizon * gain - score) / (1 + horizon * above)
        if step < -_TOLERANCE and score == least:
            return 0.0
        score += step
        if step < 1e-7:
            break
    return score


@kernel
def summarise(mixtures: np.ndarray, horizon: float, prob: float) -> np.ndarray:
    """For each mixture: its score, its mean, and the ends of its central interval."""
    found = np.empty((len(mixtures), 4))
    for place, mixture in enumerate(mixtures):
        found[place, 0], found[place, 1] = score_of(mixture, horizon, 0.0), mean_of(mixture)
        found[place, 2] = _quantile(mixture, (1 - prob) / 2)
        found[place, 3] = _quantile(mixture, (1 + prob) / 2)
    return found


@kernel
def best_scores(mixtures: np.ndarray, horizon: float, tie: float) -> np.ndarray:
    """The scores that are within `tie` of the highest. Lower ones may be given as 0."""
    scores, likeliest = np.empty(len(mixtures)), 0
    for place, mixture in enumerate(mixtures):
        scores[place] = mean_of(mixture)
        if scores[place] > scores[likeliest]:
            likeliest = place
    best = scores[likeliest] = score_of(mixtures[likeliest], horizon, 0.0)
    for place, mixture in enumerate(mixtures):
        if place != likeliest:
            scores[place] = score_of(mixture, horizon, best - tie)
            best = max(best, scores[place])
    return scores


@kernel
def _quantile(mixture: np.ndarray, share: float) -> float:
    """Newton's method on the log odds, falling back on bisection."""
    low, high, mean = -36.0, 36.0, mean_of(mixture)
    logit = math.log(mean / (1 - mean))
    for _ in range(100):
        excess, slope = -share, 0.0
        for part in mixture:
            if part[WEIGHT]:
                below, density = _beta_cdf(part[A], part[B], 1 / (1 + math.exp(-logit)))
                excess += part[WEIGHT] * below
                slope += part[WEIGHT] * density
        low, high = (logit, high) if excess < 0 else (low, logit)
        if abs(excess) < _TOLERANCE or high - low < _TOLERANCE:
            break
        logit -= excess / slope
        if not low < logit < high:
            logit = (low + high) / 2
    return 1 / (1 + math.exp(-logit))


@kernel
def _beta_cdf(a: float, b: float, x: float) -> tuple[float, float]:
    """P(p < x), and the density times x (1 - x). SciPy's cannot be called from a cached kernel.

    It evaluates the continued fraction of DLMF 8.17.22 on the side where that converges fast.
    """
    if not 0 < x < 1:
        return 1.0 * (x >= 1), 0.0
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    density = math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta)
    upper = x > (a + 1) / (a + b + 2)
    if upper:
        a, b, x = b, a, 1 - x
    tail = 0.0
    if density > 1e-14:
        # Lentz's method: the ratios of successive numerators and of successive denominators.
        numerators, denominators = 1.0, 1 / (1 - (a + b) * x / (a + 1))
        fraction = denominators
        for m in range(1, 100_000):
            even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
            odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
            for term in (even, odd):
                numerators, denominators = 1 + term / numerators, 1 / (1 + term * denominators)
                fraction *= numerators * denominators
            if abs(numerators * denominators - 1) < 1e-12:
                break
        tail = density * fraction / a
    return 1 - tail if upper else tail, density
