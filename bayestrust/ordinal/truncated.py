"""A standard normal variable that is known to lie in an interval."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import float32 as f32

from bayestrust.core.compiled import inline_kernel, kernel


class TruncatedMoments(NamedTuple):
    """The probability of the interval, and the variable's mean and variance within it."""

    mass: Any
    mean: Any
    variance: Any


@inline_kernel
def in_lower_tail(low: Any, high: Any) -> tuple[Any, Any, Any]:
    """A sign, and the interval times that sign, which centres it at or below 0.

    A CDF is accurate relative to its size only there.
    """
    sign = f32(-1) if low + high > 0 else f32(1)
    return sign, min(sign * low, sign * high), max(sign * low, sign * high)


@inline_kernel
def moments_within(
    low: Any, high: Any, cdf: Callable[[Any], Any], pdf: Callable[[Any], Any], least_mass: Any
) -> TruncatedMoments:
    """The moments on one interval in the lower tail, in the precision of `cdf` and `pdf`."""
    mass = max(cdf(high) - cdf(low), least_mass)
    mean = (pdf(low) - pdf(high)) / mass
    variance = f32(1) - mean * mean - (high * pdf(high) - low * pdf(low)) / mass
    return TruncatedMoments(mass, mean, variance)


@kernel
def exact_moments(low: float, high: float) -> TruncatedMoments:
    """The moments on any one interval with finite ends, in double precision."""
    sign, low, high = in_lower_tail(low, high)
    mass, mean, variance = moments_within(low, high, _cdf, _pdf, 1e-300)
    return TruncatedMoments(mass, sign * mean, variance)


@kernel
def truncated_moments(low: np.ndarray, high: np.ndarray) -> TruncatedMoments:
    """`exact_moments` for each of many intervals."""
    mass, mean, variance = np.empty(len(low)), np.empty(len(low)), np.empty(len(low))
    for n in range(len(low)):
        mass[n], mean[n], variance[n] = exact_moments(low[n], high[n])
    return TruncatedMoments(mass, mean, variance)


@kernel
def _cdf(x: float) -> float:
    return math.erfc(-x / math.sqrt(2)) / 2


@kernel
def _pdf(x: float) -> float:
    return math.exp(-x * x / 2) / math.sqrt(2 * math.pi)
