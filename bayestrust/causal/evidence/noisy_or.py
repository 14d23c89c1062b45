"""One variable given its parents: the counts, the noisy-OR likelihood and its peak.

Weights are often held as hazards, h = -ln(1 - w). Causes then add up, and the posterior of
generative causes is log-concave.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import inline_kernel, kernel

_SAFE_FACTORS = 18  # this many probabilities of 1e-16 multiply without underflow


class Evidence(NamedTuple):
    """A log marginal likelihood of individual trials, and its numerical error."""

    log_evidence: float
    error: float
    method: str


class Family(NamedTuple):
    """How often the variable was 1 and 0 under each pattern of its parents that occurred.

    Weight 0 is the background, which is generative and always present.
    """

    present: np.ndarray  # (patterns, weights) bool
    preventive: np.ndarray  # (weights,) bool
    hits: np.ndarray  # (patterns,)
    misses: np.ndarray  # (patterns,)

    def rounding(self) -> float:
        """What floating point alone may cost a log evidence."""
        return 1e-12 + 4e-15 * float(self.hits.sum() + self.misses.sum())


class Peak(NamedTuple):
    """The mode of the posterior of the weights' log odds, and the Laplace approximation there."""

    hazards: np.ndarray
    precision: np.ndarray  # of the hazards
    log_integral: float  # of the likelihood times the prior without its constant


def find_peaks(family: Family, shapes: np.ndarray) -> list[Peak]:
    """The peaks that hold mass, highest first. Only mixed signs can give more than one."""
    size = len(family.preventive)
    starts = [np.full(size, 0.5 / size)]
    if family.preventive.any() and not family.preventive[1:].all():
        # An effect may be rare, or be common and often prevented.
        starts += [np.where(family.preventive, 1.0, 2.0), np.where(family.preventive, 0.01, 0.5)]
    peaks = [Peak(*climb(family, shapes, start, 1e-5)) for start in starts]
    peaks.sort(key=lambda peak: -peak.log_integral)
    return [peak for peak in peaks if peak.log_integral > peaks[0].log_integral - 25]


@inline_kernel
def noisy_or(uncaused: float, unblocked: float) -> tuple[float, float]:
    """P(effect) and its complement, from the chances that no cause and no preventer acts."""
    return (1 - uncaused) * unblocked, 1 - unblocked + uncaused * unblocked


@inline_kernel
def log_binary(hits: float, misses: float, chance: float, against: float) -> float:
    """hits ln(chance) + misses ln(against), where 0 ln 0 = 0."""
    total = hits * math.log(chance) if hits > 0 else 0.0
    return total + misses * math.log(against) if misses > 0 else total


@kernel
def log_likelihoods(family: Family, spared: np.ndarray) -> np.ndarray:
    """The log likelihood at each column of `spared`, which holds 1 - w by (weight, draw)."""
    draws = spared.shape[1]
    total, products = np.zeros(draws), np.empty((2, draws))
    # Rare outcomes are multiplied up and share one logarithm, which is most of the cost.
    pending, factors = np.ones(draws), 0
    for pattern in range(len(family.hits)):
        products[:] = 1.0
        for k in range(len(spared)):
            if family.present[pattern, k]:
                product = products[1 if family.preventive[k] else 0]
                for draw in range(draws):
                    product[draw] *= spared[k, draw]
        for draw in range(draws):
            products[0, draw], products[1, draw] = noisy_or(products[0, draw], products[1, draw])
        for outcome in range(2):
            chances, count = products[outcome], int((family.hits, family.misses)[outcome][pattern])
            if count > _SAFE_FACTORS:
                for draw in range(draws):
                    total[draw] += count * math.log(chances[draw])
                continue
            if factors + count > _SAFE_FACTORS:
                for draw in range(draws):
                    total[draw] += math.log(pending[draw])
                    pending[draw] = 1.0
                factors = 0
            factors += count
            for _ in range(count):
                for draw in range(draws):
                    pending[draw] *= chances[draw]
    for draw in range(draws):
        total[draw] += math.log(pending[draw])
    return total


@kernel
def climb(
    family: Family, shapes: np.ndarray, start: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Newton's method with backtracking; returns the fields of a Peak."""
    size = len(start)
    hazards, trial = start.copy(), np.empty(size)
    slope, precision = np.empty(size), np.empty((size, size))
    height = _expand(family, shapes, hazards, slope, precision)
    for _ in range(500):
        step, _ = _solve(precision, slope)
        gain = 0.0
        for k in range(size):
            gain += step[k] * slope[k]
        if gain < tolerance:
            break
        length, reached = 1.0, -np.inf
        while length > 1e-12 and not reached > height:
            for k in range(size):
                trial[k] = min(max(hazards[k] + length * step[k], hazards[k] / 8), hazards[k] + 4)
            reached = _expand(family, shapes, trial, slope, precision)
            length /= 2
        if not reached > height:
            _expand(family, shapes, hazards, slope, precision)  # undo the failed trials
            break
        hazards, trial, height = trial, hazards, reached
    height += 0.5 * (size * math.log(2 * math.pi) - _solve(precision, slope)[1])
    for k in range(size):
        height -= math.log(-math.expm1(-hazards[k]))
    return hazards, precision, height


@kernel
def laplace_by_signs(family: Family, shapes: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """The Laplace approximation for each row of `signs`, in place of `family.preventive`."""
    out, start = np.empty(len(signs)), np.full(signs.shape[1], 0.1)
    for row in range(len(signs)):
        signed = Family(family.present, signs[row], family.hits, family.misses)
        start, _, out[row] = climb(signed, shapes, start, 0.02)
    return out


@kernel
def _expand(
    family: Family, shapes: np.ndarray, hazards: np.ndarray, slope: np.ndarray, curve: np.ndarray
) -> float:
    """The log density of the log odds; fills in its slope, and its curvature kept positive."""
    size = len(hazards)
    spared, where = np.empty(size), np.empty(size, np.int64)
    height = 0.0
    curve[:] = 0.0
    for k in range(size):
        spared[k], weight = math.exp(-hazards[k]), -math.expm1(-hazards[k])
        height += shapes[k, 0] * math.log(weight) - shapes[k, 1] * hazards[k]
        slope[k] = shapes[k, 0] * spared[k] / weight - shapes[k, 1]
        curve[k, k] = shapes[k, 0] * spared[k] / weight**2 + 1e-9
    for pattern in range(len(family.hits)):
        uncaused, unblocked, count = 1.0, 1.0, 0
        for k in range(size):
            where[count] = k
            count += family.present[pattern, k]
        for i in range(count):
            k = where[i]
            uncaused *= 1.0 if family.preventive[k] else spared[k]
            unblocked *= spared[k] if family.preventive[k] else 1.0
        hits, misses = family.hits[pattern], family.misses[pattern]
        chance, against = noisy_or(uncaused, unblocked)
        height += log_binary(hits, misses, chance, against)
        # Derivatives in the summed hazards of the generative causes and of the preventers.
        odds, pressure = uncaused / (1 - uncaused), misses * chance / against
        slopes = (odds * (hits - pressure), pressure - hits)
        blocking = pressure / against
        causing = hits * odds / (1 - uncaused) - blocking * odds * (1 - unblocked)
        if unblocked < 1:
            causing = max(causing, blocking * odds**2)
        bends = (causing, -blocking * odds, blocking)
        for i in range(count):
            kind = 1 if family.preventive[where[i]] else 0
            slope[where[i]] += slopes[kind]
            for j in range(i + 1):
                curve[where[i], where[j]] += bends[kind + (1 if family.preventive[where[j]] else 0)]
    for k in range(size):
        for j in range(k):
            curve[j, k] = curve[k, j]
    return height


@kernel
def _solve(matrix: np.ndarray, vector: np.ndarray) -> tuple[np.ndarray, float]:
    """Solve a small positive definite system, and give its log determinant.

    At this size LAPACK's call overhead, and the seconds it adds to compilation, outweigh the work.
    """
    size = len(vector)
    upper, solution, log_det = matrix.copy(), vector.copy(), 0.0
    for k in range(size):
        log_det += math.log(upper[k, k])
        for i in range(k + 1, size):
            factor = upper[k, i] / upper[k, k]
            solution[i] -= factor * solution[k]
            for j in range(i, size):
                upper[i, j] -= factor * upper[k, j]
    for k in range(size - 1, -1, -1):
        for j in range(k + 1, size):
            solution[k] -= upper[k, j] * solution[j]
        solution[k] /= upper[k, k]
    return solution, log_det
