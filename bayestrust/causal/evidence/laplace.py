"""The modes of a family's posterior, and Laplace's approximation to its evidence.

Weights are held as hazards, h = -ln(1 - w). Causes then add up, and the posterior of generative
causes is log-concave. The density that is maximised is that of the weights' log odds, so that the
mode never lies on a boundary.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from bayestrust.causal.evidence.noisy_or import FamilyCounts, log_bernoulli, noisy_or
from bayestrust.causal.priors import BetaShapes
from bayestrust.core.compiled import kernel

_NEGLIGIBLE_MODE = 25  # in nats below the highest


class PosteriorMode(NamedTuple):
    """A mode of the posterior, and the Laplace approximation there."""

    hazards: np.ndarray
    precision: np.ndarray  # of the hazards
    log_integral: float  # of the likelihood times the prior without its normalising constant


def find_modes(family: FamilyCounts, shapes: BetaShapes) -> list[PosteriorMode]:
    """The modes that hold mass, highest first. Only mixed signs can give more than one."""
    size = len(family.preventive)
    starts = [np.full(size, 0.5 / size)]
    if family.preventive.any() and not family.preventive[1:].all():
        # An effect may be rare, or be common and often prevented.
        starts += [np.where(family.preventive, 1.0, 2.0), np.where(family.preventive, 0.01, 0.5)]
    modes = [_newton(family, shapes, start, 1e-5) for start in starts]
    modes.sort(key=lambda mode: -mode.log_integral)
    return [mode for mode in modes if mode.log_integral > modes[0].log_integral - _NEGLIGIBLE_MODE]


@kernel
def laplace_by_forms(
    family: FamilyCounts, shapes: BetaShapes, preventive: np.ndarray, inverted: np.ndarray
) -> np.ndarray:
    """The approximate log integral with each row of signs, and of causes that act when absent."""
    log_integrals, start = np.empty(len(preventive)), np.full(preventive.shape[1], 0.3)
    present = family.present.copy()
    for row in range(len(preventive)):
        for pattern in range(len(present)):
            for k in range(len(start)):
                present[pattern, k] = family.present[pattern, k] != inverted[row, k]
        form = FamilyCounts(present, preventive[row], family.successes, family.failures)
        log_integrals[row] = _newton(form, shapes, start, 0.02).log_integral
    return log_integrals


@kernel
def _newton(
    family: FamilyCounts, shapes: BetaShapes, start: np.ndarray, tolerance: float
) -> PosteriorMode:
    """Newton's method with backtracking, until the Newton decrement is below `tolerance`."""
    size = len(start)
    hazards, trial = start.copy(), np.empty(size)
    gradient, precision = np.empty(size), np.empty((size, size))
    log_density = _log_posterior(family, shapes, hazards, gradient, precision)
    for _ in range(500):
        step, _ = solve_positive(precision, gradient)
        decrement = 0.0
        for k in range(size):
            decrement += step[k] * gradient[k]
        if decrement < tolerance:
            break
        length, at_trial = 1.0, -np.inf
        while length > 1e-12 and not at_trial > log_density:
            for k in range(size):
                trial[k] = min(max(hazards[k] + length * step[k], hazards[k] / 8), hazards[k] + 4)
            at_trial = _log_posterior(family, shapes, trial, gradient, precision)
            length /= 2
        if not at_trial > log_density:
            # The failed trials overwrote the derivatives.
            _log_posterior(family, shapes, hazards, gradient, precision)
            break
        hazards, trial, log_density = trial, hazards, at_trial
    _, log_det = solve_positive(precision, gradient)
    log_integral = log_density + 0.5 * (size * math.log(2 * math.pi) - log_det)
    for k in range(size):
        log_integral -= math.log(-math.expm1(-hazards[k]))  # the Jacobian: d(log odds)/dh = 1/w
    return PosteriorMode(hazards, precision, log_integral)


@kernel
def _log_posterior(
    family: FamilyCounts,
    shapes: BetaShapes,
    hazards: np.ndarray,
    gradient: np.ndarray,
    precision: np.ndarray,
) -> float:
    """ln P(counts | w) + the sum of a ln w + b ln(1 - w).

    Fills in its gradient in the hazards, and its negative Hessian, kept positive definite.
    """
    size = len(hazards)
    complement, active = np.empty(size), np.empty(size, np.int64)
    log_density = 0.0
    precision[:] = 0.0
    for k in range(size):
        complement[k], weight = math.exp(-hazards[k]), -math.expm1(-hazards[k])
        log_density += shapes.a[k] * math.log(weight) - shapes.b[k] * hazards[k]
        gradient[k] = shapes.a[k] * complement[k] / weight - shapes.b[k]
        precision[k, k] = shapes.a[k] * complement[k] / weight**2 + 1e-9
    for pattern in range(len(family.successes)):
        no_cause, no_preventer, n_active = 1.0, 1.0, 0
        for k in range(size):  # lists the causes that are present, without a branch
            active[n_active] = k
            n_active += family.present[pattern, k]
        for i in range(n_active):
            k = active[i]
            no_cause *= 1.0 if family.preventive[k] else complement[k]
            no_preventer *= complement[k] if family.preventive[k] else 1.0
        successes, failures = family.successes[pattern], family.failures[pattern]
        p_success, p_failure = noisy_or(no_cause, no_preventer)
        log_density += log_bernoulli(successes, failures, p_success, p_failure)
        # Derivatives in the summed hazards of the generative causes and of the preventers.
        odds, scaled_failures = no_cause / (1 - no_cause), failures * p_success / p_failure
        preventive_curvature = scaled_failures / p_failure
        generative_curvature = successes * odds / (1 - no_cause)
        generative_curvature -= preventive_curvature * odds * (1 - no_preventer)
        if no_preventer < 1:
            generative_curvature = max(generative_curvature, preventive_curvature * odds**2)
        # Both are indexed by how many of the differentiated hazards are preventive.
        slopes = (odds * (successes - scaled_failures), scaled_failures - successes)
        curvatures = (generative_curvature, -preventive_curvature * odds, preventive_curvature)
        for i in range(n_active):
            first = 1 if family.preventive[active[i]] else 0
            gradient[active[i]] += slopes[first]
            for j in range(i + 1):
                second = 1 if family.preventive[active[j]] else 0
                precision[active[i], active[j]] += curvatures[first + second]
    for k in range(size):
        for j in range(k):
            precision[j, k] = precision[k, j]
    return log_density


@kernel
def solve_positive(matrix: np.ndarray, vector: np.ndarray) -> tuple[np.ndarray, float]:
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
