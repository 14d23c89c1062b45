"""Evidence of two or three causes, by Gauss-Jacobi quadrature on a box around the posterior.

The likelihood is a polynomial in the weights, so the rule converges very fast. The box grows until
its inner faces (those not at 0 or 1) hold no mass, and the rule is refined until two passes agree.
"""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import roots_jacobi

from bayestrust.causal.evidence.laplace import PosteriorMode
from bayestrust.causal.evidence.noisy_or import (
    FamilyCounts,
    MarginalLikelihood,
    log_bernoulli,
    noisy_or,
)
from bayestrust.causal.priors import BetaShapes
from bayestrust.core.compiled import inline_kernel, kernel
from bayestrust.core.tasks import checkpoint

_TOLERANCE = 2e-7  # between the log integrals of two passes
_MAX_FACE_MASS = 2e-8
_NEGLIGIBLE = -29.0  # ln of the share of the integral below which a point is skipped
_MAX_EVALUATIONS = 6e7
_MAX_NODES = 2000


class _WeightBox(NamedTuple):
    """The range of each weight that is integrated over."""

    low: np.ndarray
    high: np.ndarray

    @property
    def width(self) -> np.ndarray:
        return self.high - self.low

    def snapped(self) -> _WeightBox:
        """With faces past or near 0 or 1 moved there, where the rule absorbs the prior's power."""
        near = 0.05 * self.width
        return _WeightBox(
            np.where(self.low < near, 0, self.low), np.where(self.high > 1 - near, 1, self.high)
        )


class _AxisRule(NamedTuple):
    """The quadrature rule for one weight."""

    unit: np.ndarray  # the nodes on [0, 1]
    nodes: np.ndarray  # the nodes within the box
    log_weights: np.ndarray  # quadrature weights times the prior, w^(a - 1) (1 - w)^(b - 1)


def gauss_evidence(
    family: FamilyCounts, shapes: BetaShapes, modes: list[PosteriorMode]
) -> MarginalLikelihood | None:
    """The log integral under the unnormalised prior, or None if the rule cannot resolve it."""
    # `_integrate` needs the patterns in order of the last weight that is present.
    family = family.select(np.argsort(family.present @ 2 ** np.arange(len(family.preventive))))
    box, sizes = _first_box(modes)
    # A rule of this size is already exact for the polynomial.
    sizes = np.minimum(sizes, (family.successes + family.failures) @ family.present // 2 + 4)
    log_shift, previous = modes[0].log_integral, math.nan
    cost = np.prod(sizes[:-2]) * sizes[-2:].max() * 30  # what pruning leaves of a thin ridge
    while cost < _MAX_EVALUATIONS and sizes.max() <= _MAX_NODES:
        checkpoint(0)
        rules = [
            _axis_rule(int(size), low, high, a, b)
            for size, low, high, a, b in zip(sizes, *box, *shapes, strict=True)
        ]
        nodes, log_weights = np.zeros((2, len(rules), int(sizes.max())))
        for k, rule in enumerate(rules):
            nodes[k, : len(rule.nodes)] = rule.nodes
            log_weights[k, : len(rule.nodes)] = rule.log_weights
        masses, evaluations = _integrate(
            family, sizes.astype(np.int64), nodes, log_weights, log_shift
        )
        total = masses[0].sum()
        if not 0 < total < math.inf:
            return None
        log_integral = log_shift + math.log(total)
        marginals = [
            (rule.unit, masses[k, : len(rule.unit)] / total) for k, rule in enumerate(rules)
        ]
        is_inner = np.column_stack([box.low != 0, box.high != 1])
        face_masses = np.array([_face_masses(*marginal) for marginal in marginals]) * is_inner
        old_sizes = sizes
        if face_masses.max() > _MAX_FACE_MASS:
            growth = np.where(face_masses > 1e-5, 0.6, 0.25) * (face_masses > _MAX_FACE_MASS / 4)
            (down, up), width = growth.T, box.width
            box = _WeightBox(box.low - down * width, box.high + up * width).snapped()
            sizes = np.ceil(sizes * (box.width / width) ** 0.7)
            previous = math.nan
        else:
            change = abs(log_integral - previous)  # NaN on the first pass over this box
            if change < _TOLERANCE + family.rounding_error():
                error = 2 * _TOLERANCE + change + face_masses.sum()
                return MarginalLikelihood(log_integral, error, "quadrature")
            roughness = np.array([_roughness(*marginal) for marginal in marginals])
            coarse = (roughness > max(roughness.max() / 10, 0.01)) & (not change < 10 * _TOLERANCE)
            sizes = np.ceil(sizes * np.where(coarse, 1.45, 1.12) + 1)
            previous = log_integral
        log_shift = max(log_integral, modes[0].log_integral - 5)
        cost = evaluations * np.prod(sizes / old_sizes)
    return None


def _first_box(modes: list[PosteriorMode]) -> tuple[_WeightBox, np.ndarray]:
    """Bounds for each weight, and enough nodes to resolve it with the others held fixed."""
    lows, highs, conditional_sds = [], [], []
    for hazards, precision, _ in modes:
        complements, weights = np.exp(-hazards), -np.expm1(-hazards)
        sd = np.sqrt(np.diag(np.linalg.inv(precision))) * complements
        # Near 0 or 1 the posterior is skewed like a gamma, with its long tail pointing inward.
        skew = 11 * sd**2 * (1 / weights - 1 / complements)
        lows.append(weights - 6.4 * sd + np.minimum(skew, 0))
        highs.append(weights + 6.4 * sd + np.maximum(skew, 0))
        conditional_sds.append(complements / np.sqrt(np.diag(precision)))
    box = _WeightBox(np.min(lows, axis=0), np.max(highs, axis=0)).snapped()
    # Gauss nodes are denser toward the ends of the box, so a mode there needs fewer.
    centre = -np.expm1(-modes[0].hazards)
    span = 2 * np.sqrt((centre - box.low) * (box.high - centre))
    return box, np.ceil(4 + 1.4 * span / np.min(conditional_sds, axis=0))


def _axis_rule(size: int, low: float, high: float, a: float, b: float) -> _AxisRule:
    # Whole powers are polynomial; the fractional rest is what a Jacobi rule must absorb.
    left = a - max(math.floor(a), 1) if low == 0 else 0.0
    right = b - max(math.floor(b), 1) if high == 1 else 0.0
    unit, log_weights = _jacobi(size, left, right)
    width = high - low
    nodes = low + width * unit
    log_prior = (a - 1) * np.log(nodes) + (b - 1) * np.log(1 - high + width * (1 - unit))
    return _AxisRule(unit, nodes, log_weights + log_prior + math.log(width))


@cache
def _jacobi(size: int, left: float, right: float) -> tuple[np.ndarray, np.ndarray]:
    """A rule on [0, 1] for integrands that behave as x^left at 0 and (1 - x)^right at 1."""
    nodes, weights = roots_jacobi(size, right, left)
    log_weights = np.log(weights / 2) - left * np.log1p(nodes) - right * np.log1p(-nodes)
    return (nodes + 1) / 2, log_weights


def _face_masses(unit: np.ndarray, mass: np.ndarray) -> tuple[float, float]:
    """The mass in the lowest and highest twentieth of the box, which exceeds what lies beyond."""
    return mass[unit <= max(0.05, unit[0])].sum(), mass[unit >= min(0.95, unit[-1])].sum()


def _roughness(unit: np.ndarray, mass: np.ndarray) -> float:
    """The size of a marginal's two highest polynomial coefficients."""
    alternating = mass * np.sqrt(unit * (1 - unit)) * (-1.0) ** np.arange(len(unit))
    return 3 * (abs(alternating.sum()) + abs(alternating @ (2 * unit - 1)))


@kernel
def _integrate(
    family: FamilyCounts,
    sizes: np.ndarray,
    nodes: np.ndarray,
    log_weights: np.ndarray,
    log_shift: float,
) -> tuple[np.ndarray, float]:
    """The product rule's sum over exp(log_shift), by (weight, node); and the points evaluated.

    It is a depth-first search that fixes the weights one after another. A pattern is scored once
    its last weight is fixed. Until then it is bounded by its maximum likelihood, so that branches
    of negligible mass are skipped whole.
    """
    last, patterns = len(sizes) - 1, len(family.successes)
    first_unscored = np.zeros(last + 2, np.int64)  # on reaching each depth
    upper_bound = np.zeros(last + 2)  # on what this weight and the later ones can add
    first_unscored[last + 1] = patterns
    for depth in range(last, -1, -1):
        max_log_weight = -np.inf
        for node in range(sizes[depth]):
            max_log_weight = max(max_log_weight, log_weights[depth, node])
        upper_bound[depth] += max_log_weight + upper_bound[depth + 1]
        pattern = first_unscored[depth + 1]
        while pattern > 0 and family.present[pattern - 1, depth]:
            pattern -= 1
            successes, failures = family.successes[pattern], family.failures[pattern]
            trials = successes + failures
            upper_bound[depth] += log_bernoulli(
                successes, failures, successes / trials, failures / trials
            )
        first_unscored[depth] = pattern
        if depth == last:
            max_last_log_weight = max_log_weight
    # The noisy-OR's two products, and the log mass, over the weights fixed before each depth.
    no_causes, no_preventers = np.ones((last + 1, patterns)), np.ones((last + 1, patterns))
    log_masses, index = np.zeros(last + 1), np.full(last + 1, -1)
    masses = np.zeros(nodes.shape)
    log_masses[0], depth, evaluations, best_node = -log_shift, 0, 0.0, 0
    while depth >= 0:
        index[depth] += 1
        if index[depth] == sizes[depth]:
            index[depth] = -1
            depth -= 1
            continue
        evaluations += 1
        log_mass = log_masses[depth] + log_weights[depth, index[depth]]
        complement = 1 - nodes[depth, index[depth]]
        for pattern in range(first_unscored[depth], patterns):
            no_cause, no_preventer = no_causes[depth, pattern], no_preventers[depth, pattern]
            if family.present[pattern, depth]:
                no_cause, no_preventer = _add_cause(
                    no_cause, no_preventer, complement, family.preventive[depth]
                )
            if pattern < first_unscored[depth + 1]:
                log_mass += _log_likelihood(family, pattern, no_cause, no_preventer)
            no_causes[depth + 1, pattern] = no_cause
            no_preventers[depth + 1, pattern] = no_preventer
        if not log_mass + upper_bound[depth + 1] > _NEGLIGIBLE:
            continue
        if depth + 1 < last:
            depth += 1
            log_masses[depth] = log_mass
            continue
        # The likelihood is log-concave in the last weight: walk outward from its previous mode.
        line_mass, highest, start = 0.0, -np.inf, best_node
        for direction in (1, -1):
            node = start if direction == 1 else start - 1
            while 0 <= node < sizes[last]:
                evaluations += 1
                log_value, complement = log_mass, 1 - nodes[last, node]
                for pattern in range(first_unscored[last], patterns):
                    no_cause, no_preventer = no_causes[last, pattern], no_preventers[last, pattern]
                    no_cause, no_preventer = _add_cause(
                        no_cause, no_preventer, complement, family.preventive[last]
                    )
                    log_value += _log_likelihood(family, pattern, no_cause, no_preventer)
                if log_value > highest:
                    highest, best_node = log_value, node
                elif not log_value + max_last_log_weight > _NEGLIGIBLE:
                    break
                mass = math.exp(log_value + log_weights[last, node])
                masses[last, node] += mass
                line_mass += mass
                node += direction
        for k in range(last):
            masses[k, index[k]] += line_mass
    return masses, evaluations


@inline_kernel
def _add_cause(
    no_cause: float, no_preventer: float, complement: float, preventive: bool
) -> tuple[float, float]:
    if preventive:
        return no_cause, no_preventer * complement
    return no_cause * complement, no_preventer


@inline_kernel
def _log_likelihood(
    family: FamilyCounts, pattern: int, no_cause: float, no_preventer: float
) -> float:
    p_success, p_failure = noisy_or(no_cause, no_preventer)
    return log_bernoulli(family.successes[pattern], family.failures[pattern], p_success, p_failure)
