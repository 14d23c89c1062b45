"""One cause under any prior, by nested quadrature that follows the posterior however thin it is.

With a generative cause, likelihood times prior is (w0 + w1 - w0 w1)^a times, for each weight, a
factor w^p (1 - w)^q exp(tilt w). A preventive cause is the same with the columns swapped and w0
mirrored. Given one weight, the other has a single peak in its log odds.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from bayestrust.causal.evidence.curve import Curve, expit, resolve
from bayestrust.causal.evidence.exact import uniform_support
from bayestrust.causal.priors import UNIFORM, Mixture, Prior
from bayestrust.core.compiled import inline_kernel, kernel

BACKGROUND, STRENGTH = 0, 1
_DEPTH = 36.0  # how far below its peak, in nats, a density is followed


class Joint(NamedTuple):
    """Likelihood times prior, over the weights' log odds, in generative form."""

    both: float  # trials with cause and effect
    factors: np.ndarray  # (components, weights, 3): p, q, tilt
    log_scale: np.ndarray  # (components,)
    mirrored: bool
    tolerance: float

    @classmethod
    def of(cls, counts: np.ndarray, preventive: bool, prior: Mixture) -> Joint:
        """From a 2 x 2 table. A prior over one weight makes it the graph without the edge."""
        factors, log_scale = prior.shapes.copy(), prior.log_scale
        # Below this, differences between log densities are rounding noise.
        tolerance = 1e-9 + 4e-15 * float(counts.sum() + factors[0, :, :2].sum())
        if factors.shape[1] == 1:
            factors[:, 0, :2] += counts.sum(axis=0)
            return cls(0.0, factors, log_scale, False, tolerance)
        if preventive:
            log_scale = log_scale + factors[:, 0, 2]
            factors[:, 0] = factors[:, 0, [1, 0, 2]] * [1, 1, -1]
        (a, b), (c, d) = counts[:, ::-1] if preventive else counts
        factors += [[c, b + d, 0], [0, b, 0]]
        return cls(float(a), factors, log_scale, preventive, tolerance)

    def margin(self, weight: int) -> Curve:
        """The posterior of one weight; its `log_integral` is the log evidence."""
        side = -1 if self.mirrored and weight == BACKGROUND else 1
        return resolve(
            lambda log_odds: np.logaddexp.reduce(self._components(weight, side * log_odds)),
            self.tolerance,
        )

    def draw_backgrounds(self, strengths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A background rate for each strength, the strengths being log odds."""
        shares = self._components(STRENGTH, strengths)
        chosen = (shares + rng.gumbel(size=shares.shape)).argmax(axis=0)
        factors = self.factors[chosen, BACKGROUND]
        log_odds = _quantiles(self.both, strengths, factors, rng.random(len(strengths)))
        return expit(-log_odds if self.mirrored else log_odds)

    def _components(self, weight: int, log_odds: np.ndarray) -> np.ndarray:
        rows = np.empty((len(self.log_scale), len(log_odds)))
        for row, factors, log_scale in zip(rows, self.factors, self.log_scale, strict=True):
            row[:] = log_scale + _log_factors(log_odds, factors[weight])
            if len(factors) == 2:
                row += _log_integrals(self.both, log_odds, factors[1 - weight], self.tolerance)
        return rows


def both_graphs(counts: np.ndarray, preventive: bool, prior: Prior) -> tuple[Joint, Joint]:
    """Without the edge and with it."""
    return (
        Joint.of(counts, preventive, prior.mixture([], prevented=preventive)),
        Joint.of(counts, preventive, prior.mixture([preventive])),
    )


def table_support(counts: np.ndarray, preventive: bool, prior: Prior) -> tuple[float, float]:
    """The support of one table, and a bound on its error."""
    without, with_edge = both_graphs(counts, preventive, prior)
    if prior == UNIFORM:
        support = uniform_support(*(counts[:, ::-1] if preventive else counts).ravel())
        return support, 1e-10 + 4e-15 * abs(support)
    alone, caused = without.margin(BACKGROUND), with_edge.margin(STRENGTH)
    return caused.log_integral - alone.log_integral, alone.error + caused.error


@inline_kernel
def _chances(log_odds: float) -> tuple[float, float]:
    """w and 1 - w, each to full relative precision."""
    small = math.exp(-abs(log_odds))
    large = 1 / (1 + small)
    return (large, small * large) if log_odds > 0 else (small * large, large)


@kernel
def _log_slice(z: float, both: float, other: tuple[float, float], factor: np.ndarray) -> float:
    """The log density at log odds z, given the other weight and its complement."""
    if abs(z) > 700:
        return -np.inf
    small = math.exp(-abs(z))
    log_large = -math.log1p(small)
    large = 1 / (1 + small)
    w, spared = (large, small * large) if z > 0 else (small * large, large)
    total = factor[0] * (log_large + min(z, 0.0)) + factor[1] * (log_large - max(z, 0.0))
    if both > 0:
        neither = other[1] * spared
        total += both * (
            math.log1p(-neither) if neither < 0.5 else math.log(other[0] + other[1] * w)
        )
    return total + factor[2] * w


@kernel
def _log_factors(log_odds: np.ndarray, factor: np.ndarray) -> np.ndarray:
    out = np.empty(len(log_odds))
    for i in range(len(out)):
        out[i] = _log_slice(log_odds[i], 0.0, (0.0, 1.0), factor)
    return out


@kernel
def _slice_peak(both: float, other: tuple[float, float], factor: np.ndarray) -> tuple[float, float]:
    """The log odds of the peak, by Newton's method within a bracket, and its width."""
    low, high, z, bend = -60.0, 60.0, 0.0, 1.0
    for _ in range(100):
        w, spared = _chances(z)
        share = other[1] / (other[0] + other[1] * w)
        rise = both * share + factor[0] / w + max(factor[2], 0.0)
        fall = factor[1] / spared + max(-factor[2], 0.0)
        rise_bend = (both * share**2 + factor[0] / w**2) * w * spared
        fall_bend = factor[1] / spared * w
        bend = (rise_bend + fall_bend) * w * spared
        # ln(rise / fall) is close to a straight line in z.
        step = math.log(rise / fall) / (rise_bend / rise + fall_bend / fall)
        if step * step * bend < 1e-4 and abs(step) < 0.1:
            break
        low, high = (z, high) if step > 0 else (low, z)
        z = z + step if low < z + step < high else (low + high) / 2
    return z, min(1 / math.sqrt(bend), 2.0)


@kernel
def _log_integrals(
    both: float, others: np.ndarray, factor: np.ndarray, tolerance: float
) -> np.ndarray:
    """Integrate one weight out at each value of the other: trapezoids in t, z = peak + sinh t."""
    out = np.empty(len(others))
    for i in range(len(others)):
        other = _chances(others[i])
        peak, width = _slice_peak(both, other, factor)
        top = _log_slice(peak, both, other, factor)
        total, previous, step, stride = 1.0, np.inf, 0.25, 1
        while True:
            for side in (-3 * width, 3 * width):
                multiple, drop = 1, 0.0
                while drop > -_DEPTH:
                    grown = math.exp(multiple * step)
                    drop = (
                        _log_slice(peak + side * (grown - 1 / grown) / 2, both, other, factor) - top
                    )
                    total += math.exp(drop) * (grown + 1 / grown) / 2
                    multiple += stride
            # Each halving about squares the error, so this change vouches for far more digits.
            if abs(previous / (total * step) - 1) < 1e-7 + tolerance or step < 1e-3:
                break
            previous, step, stride = total * step, step / 2, 2
        out[i] = top + math.log(3 * width * total * step)
    return out


@kernel
def _quantiles(
    both: float, others: np.ndarray, factors: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """One quantile of each slice, in log odds, from cells of equal width in t."""
    cells, step = 512, 1 / 36
    out, below = np.empty(len(others)), np.zeros(cells + 1)
    for i in range(len(others)):
        other = _chances(others[i])
        peak, width = _slice_peak(both, other, factors[i])
        top = _log_slice(peak, both, other, factors[i])
        for cell in range(cells):
            t = (cell + 0.5 - cells / 2) * step
            drop = _log_slice(peak + width * math.sinh(t), both, other, factors[i]) - top
            below[cell + 1] = below[cell] + math.exp(drop) * math.cosh(t)
        wanted, cell = shares[i] * below[cells], 0
        while below[cell + 1] <= wanted:
            cell += 1
        part = (wanted - below[cell]) / (below[cell + 1] - below[cell])
        out[i] = peak + width * math.sinh((cell + part - cells / 2) * step)
    return out
