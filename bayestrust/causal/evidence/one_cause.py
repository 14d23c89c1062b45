"""One cause under any prior, by nested quadrature that follows the posterior however thin it is.

For the table [[a, b], [c, d]] and a generative cause, likelihood times prior is
(w0 + w1 - w0 w1)^a times, for each weight, a factor w^p (1 - w)^q exp(tilt w). Here w0 is the
background rate and w1 the strength. A preventive cause is the same with the columns swapped and
1 - w0 in place of w0. Given one weight, the other has a single mode in its log odds.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from bayestrust.causal.evidence.exact import table_uniform_support
from bayestrust.causal.evidence.marginal import MarginalDensity, integrate_adaptively
from bayestrust.causal.priors import UNIFORM, Prior, PriorMixture, prior_mixture
from bayestrust.core.compiled import inline_kernel, kernel

BACKGROUND, STRENGTH = 0, 1  # positions on an axis of weights
_TAIL_DEPTH = 36.0  # how far below its mode, in nats, a density is followed


class TiltedBeta(NamedTuple):
    """The factor w^p (1 - w)^q exp(tilt w). The fields are numbers, or arrays of one shape."""

    p: Any
    q: Any
    tilt: Any

    def at(self, component: int | np.ndarray, weight: int) -> TiltedBeta:
        return TiltedBeta(*(field[component, weight] for field in self))


class WeightValue(NamedTuple):
    """w and 1 - w, each to full relative precision."""

    w: float
    complement: float


class JointDensity(NamedTuple):
    """Likelihood times prior, over the weights' log odds, in the generative form above."""

    a: float  # trials with both the cause and the effect
    factors: TiltedBeta  # each field is (the prior's components, weights)
    log_scale: np.ndarray  # (components,)
    mirrored: bool  # whether the background weight stands for 1 - w0
    tolerance: float

    @classmethod
    def from_table(cls, counts: np.ndarray, preventive: bool, prior: PriorMixture) -> JointDensity:
        """From a 2 x 2 table. A prior over one weight makes it the graph without the edge."""
        # Below this, differences between log densities are rounding noise.
        tolerance = 1e-9 + 4e-15 * float(counts.sum() + (prior.a[0] + prior.b[0]).sum())
        if prior.a.shape[1] == 1:
            successes, failures = counts.sum(axis=0)
            factors = TiltedBeta(prior.a + successes, prior.b + failures, prior.tilt)
            return cls(0.0, factors, prior.log_scale, False, tolerance)
        p, q, tilt, log_scale = prior.a.copy(), prior.b.copy(), prior.tilt.copy(), prior.log_scale
        if preventive:
            p[:, BACKGROUND], q[:, BACKGROUND] = prior.b[:, BACKGROUND], prior.a[:, BACKGROUND]
            log_scale = log_scale + tilt[:, BACKGROUND]
            tilt[:, BACKGROUND] *= -1
        (a, b), (c, d) = counts[:, ::-1] if preventive else counts
        p[:, BACKGROUND] += c
        q[:, BACKGROUND] += b + d
        q[:, STRENGTH] += b
        return cls(float(a), TiltedBeta(p, q, tilt), log_scale, preventive, tolerance)

    def marginal(self, weight: int) -> MarginalDensity:
        """The posterior of one weight; its `log_integral` is the log evidence."""
        sign = -1 if self.mirrored and weight == BACKGROUND else 1
        return integrate_adaptively(
            lambda log_odds: np.logaddexp.reduce(self._log_marginals(weight, sign * log_odds)),
            self.tolerance,
        )

    def draw_backgrounds(self, strengths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A draw of the background rate given each strength, the strengths being log odds."""
        log_masses = self._log_marginals(STRENGTH, strengths)
        components = (log_masses + rng.gumbel(size=log_masses.shape)).argmax(axis=0)
        factors = self.factors.at(components, BACKGROUND)
        log_odds = _conditional_quantiles(self.a, strengths, factors, rng.random(len(strengths)))
        return expit(-log_odds if self.mirrored else log_odds)

    def _log_marginals(self, weight: int, log_odds: np.ndarray) -> np.ndarray:
        """The unnormalised log marginal density of one weight, by (component, log odds)."""
        rows = np.empty((len(self.log_scale), len(log_odds)))
        for component, log_scale in enumerate(self.log_scale):
            rows[component] = log_scale + _log_factors(log_odds, self.factors.at(component, weight))
            if self.factors.p.shape[1] == 2:
                other = self.factors.at(component, STRENGTH if weight == BACKGROUND else BACKGROUND)
                rows[component] += _log_integrals(self.a, log_odds, other, self.tolerance)
        return rows


def joint_densities(
    counts: np.ndarray, preventive: bool, prior: Prior
) -> tuple[JointDensity, JointDensity]:
    """Of the graph without the edge, and of the graph with it."""
    without = prior_mixture(prior, [], only_prevented=preventive)
    return (
        JointDensity.from_table(counts, preventive, without),
        JointDensity.from_table(counts, preventive, prior_mixture(prior, [preventive])),
    )


def table_support(counts: np.ndarray, preventive: bool, prior: Prior) -> tuple[float, float]:
    """The support of one table, and a bound on its error."""
    if prior == UNIFORM:
        support = table_uniform_support(counts, preventive)
        return support, 1e-10 + 4e-15 * abs(support)
    without, with_edge = joint_densities(counts, preventive, prior)
    null, alternative = without.marginal(BACKGROUND), with_edge.marginal(STRENGTH)
    return alternative.log_integral - null.log_integral, null.error + alternative.error


@inline_kernel
def _from_log_odds(log_odds: float) -> WeightValue:
    ratio = math.exp(-abs(log_odds))  # of the smaller of w and 1 - w to the larger
    larger = 1 / (1 + ratio)
    if log_odds > 0:
        return WeightValue(larger, ratio * larger)
    return WeightValue(ratio * larger, larger)


@kernel
def _log_conditional(z: float, a: float, other: WeightValue, factor: TiltedBeta) -> float:
    """ln of (w + other - w other)^a times the factor, where w has log odds z."""
    if abs(z) > 700:
        return -np.inf
    ratio = math.exp(-abs(z))  # as in _from_log_odds, and shared with the logarithms
    log_larger = -math.log1p(ratio)
    larger = 1 / (1 + ratio)
    w, complement = (larger, ratio * larger) if z > 0 else (ratio * larger, larger)
    total = factor.p * (log_larger + min(z, 0.0)) + factor.q * (log_larger - max(z, 0.0))
    if a > 0:
        neither = other.complement * complement
        total += a * (
            math.log1p(-neither) if neither < 0.5 else math.log(other.w + other.complement * w)
        )
    return total + factor.tilt * w


@kernel
def _log_factors(log_odds: np.ndarray, factor: TiltedBeta) -> np.ndarray:
    """p ln w + q ln(1 - w) + tilt w at each log odds."""
    out = np.empty(len(log_odds))
    for i in range(len(out)):
        out[i] = _log_conditional(log_odds[i], 0.0, WeightValue(0.0, 1.0), factor)
    return out


@kernel
def _conditional_mode(a: float, other: WeightValue, factor: TiltedBeta) -> tuple[float, float]:
    """The mode of `_log_conditional`, by Newton's method within a bracket, and its width."""
    low, high, z, curvature = -60.0, 60.0, 0.0, 1.0
    for _ in range(100):
        w, complement = _from_log_odds(z)
        # The derivative in w is rise - fall, both positive. Their slopes in z are as follows.
        per_trial = other.complement / (other.w + other.complement * w)
        rise = a * per_trial + factor.p / w + max(factor.tilt, 0.0)
        fall = factor.q / complement + max(-factor.tilt, 0.0)
        rise_slope = (a * per_trial**2 + factor.p / w**2) * w * complement  # negated
        fall_slope = factor.q / complement * w
        curvature = (rise_slope + fall_slope) * w * complement
        # ln(rise / fall) is close to a straight line in z, so its root is the one to seek.
        step = math.log(rise / fall) / (rise_slope / rise + fall_slope / fall)
        if step * step * curvature < 1e-4 and abs(step) < 0.1:
            break
        low, high = (z, high) if step > 0 else (low, z)
        z = z + step if low < z + step < high else (low + high) / 2
    return z, min(1 / math.sqrt(curvature), 2.0)


@kernel
def _log_integrals(
    a: float, others: np.ndarray, factor: TiltedBeta, tolerance: float
) -> np.ndarray:
    """Integrate one weight out at each log odds of the other.

    It is the trapezoid rule in t, where z = mode + 3 width sinh t, with the step halved as needed.
    """
    out = np.empty(len(others))
    for i in range(len(others)):
        other = _from_log_odds(others[i])
        mode, width = _conditional_mode(a, other, factor)
        at_mode = _log_conditional(mode, a, other, factor)
        total, previous, step, stride = 1.0, np.inf, 0.25, 1
        while True:
            for scale in (-3 * width, 3 * width):
                multiple, log_ratio = 1, 0.0
                while log_ratio > -_TAIL_DEPTH:
                    exp_t = math.exp(multiple * step)
                    z = mode + scale * (exp_t - 1 / exp_t) / 2
                    log_ratio = _log_conditional(z, a, other, factor) - at_mode
                    total += math.exp(log_ratio) * (exp_t + 1 / exp_t) / 2
                    multiple += stride
            # Each halving about squares the error, so the result is far closer than this change.
            if abs(previous / (total * step) - 1) < 1e-7 + tolerance or step < 1e-3:
                break
            previous, step, stride = total * step, step / 2, 2
        out[i] = at_mode + math.log(3 * width * total * step)
    return out


@kernel
def _conditional_quantiles(
    a: float, others: np.ndarray, factors: TiltedBeta, probabilities: np.ndarray
) -> np.ndarray:
    """One quantile of each conditional, in log odds z = mode + width sinh t, from cells in t."""
    cells, step = 512, 1 / 36
    out, cdf = np.empty(len(others)), np.zeros(cells + 1)
    for i in range(len(others)):
        other = _from_log_odds(others[i])
        factor = TiltedBeta(factors.p[i], factors.q[i], factors.tilt[i])
        mode, width = _conditional_mode(a, other, factor)
        at_mode = _log_conditional(mode, a, other, factor)
        for cell in range(cells):
            t = (cell + 0.5 - cells / 2) * step
            log_ratio = _log_conditional(mode + width * math.sinh(t), a, other, factor) - at_mode
            cdf[cell + 1] = cdf[cell] + math.exp(log_ratio) * math.cosh(t)
        target, cell = probabilities[i] * cdf[cells], 0
        while cdf[cell + 1] <= target:
            cell += 1
        fraction = (target - cdf[cell]) / (cdf[cell + 1] - cdf[cell])
        out[i] = mode + width * math.sinh((cell + fraction - cells / 2) * step)
    return out
