"""Exact causal support under uniform priors, as kernels that other kernels can call.

The Bayes factor is a sum of positive terms. Divided by the evidence of no edge, its first term is
a simple fraction and neighbours differ by a rational factor, so no log-gamma enters the sum.
Any table takes O(sqrt(count)) steps at most.
"""

import math

import numpy as np

from bayestrust.core.compiled import kernel

# Once the sum is this many times its first term, it equals the complete series to rounding.
_SERIES_CAP = 1e30
_A, _B, _C, _D = range(4)  # the cells of a flattened table [[a, b], [c, d]]


@kernel
def uniform_support(a: float, b: float, c: float, d: float) -> float:
    """Generative support of [[a, b], [c, d]]. The preventive support is that of (b, a, d, c).

    The counts are whole numbers, not negative, and are not checked here.
    """
    a, b, c, d = float(a), float(b), float(c), float(d)
    if d == 0 and a > 64 and c * c < 40 * a and c * (b + 1) <= 4 * a:
        return math.log(_bayes_factor_at_ceiling(a, b, c))
    # The same Bayes factor has three series. Take the one that ends soonest.
    if d == 0 and a > 64 and b > c:
        first = (a + c + 1) / ((c + 1) * (a + b + c + 2))
        total = _hypergeometric_series(c + 1, c + 2, a + c + 2, a + b + c + 3)
    elif d == 0 or a + b <= c + d:
        first = 1 / (b + 1)
        total = _hypergeometric_series(b + d + 1, b + 2, -a, -a - c)
    else:
        first = (a + c + 1) / ((c + 1) * (b + d))
        total = _hypergeometric_series(a + c + 2, c + 2, 1 - d, 1 - d - b)
    if total < _SERIES_CAP:
        return math.log(first * total)
    # The whole sum is B(a + 1, b + 1) B(c + 1, d).
    return math.log((a + b + c + d + 1) / ((a + b + 1) * d)) - _log_hypergeometric(a, b, c, d)


def table_uniform_support(counts: np.ndarray, preventive: bool) -> float:
    """The support of one 2 x 2 table, for either kind of edge."""
    return uniform_support(*(counts[:, ::-1] if preventive else counts).ravel())


@kernel
def uniform_supports(tables: np.ndarray) -> np.ndarray:
    """The generative support of each row (a, b, c, d)."""
    out = np.empty(len(tables))
    for row in range(len(tables)):
        out[row] = uniform_support(
            tables[row, _A], tables[row, _B], tables[row, _C], tables[row, _D]
        )
    return out


@kernel
def _hypergeometric_series(p: float, q: float, r: float, s: float) -> float:
    """1 + t(1) + t(2) + ..., where t(i + 1) / t(i) = (p + i)(r + i) / ((q + i)(s + i))."""
    term, total, i = 1.0, 1.0, 0.0
    while r + i != 0 and term > 1e-18 * total and total < _SERIES_CAP:
        term *= (p + i) * (r + i) / ((q + i) * (s + i))
        total += term
        i += 1
    return total


@kernel
def _bayes_factor_at_ceiling(a: float, b: float, c: float) -> float:
    """The Bayes factor when d = 0 and the series converges slowly: a recurrence up from c = 0."""
    # At c = 0 it is 1/(b + 1) + ... + 1/(a + b + 1), which is a difference of digammas.
    factor, low, high = 0.0, b + 1, a + b + 2
    while low < 64:
        factor += 1 / low
        low += 1
    factor += math.log1p((high - low) / low) + (high - low) / (2 * low * high)
    factor += (low**-2 - high**-2) / 12 - (low**-4 - high**-4) / 120 + (low**-6 - high**-6) / 252
    for k in range(1, int(c) + 1):
        factor += factor * (b + 1) / (a + k) - 1 / k
    return factor


@kernel
def _log_hypergeometric(a: float, b: float, c: float, d: float) -> float:
    """ln P(table | its margins), with the large parts of the factorials cancelled beforehand."""
    n = a + b + c + d
    excess = (a * d - b * c) / n
    total = -_stirling_remainder(n)
    for margin in (a + b, c + d, a + c, b + d):
        total += _stirling_remainder(margin)
    for count, deviation, expected in (
        (a, excess, (a + b) * (a + c) / n),
        (b, -excess, (a + b) * (b + d) / n),
        (c, -excess, (c + d) * (a + c) / n),
        (d, excess, (c + d) * (b + d) / n),
    ):
        if count > 0:
            near = 2 * count > expected
            log_ratio = math.log1p(deviation / expected) if near else math.log(count / expected)
            total -= count * log_ratio + _stirling_remainder(count)
    return total


@kernel
def _stirling_remainder(x: float) -> float:
    """ln x! - (x ln x - x)."""
    if x < 100:
        return math.lgamma(x + 1) - x * math.log(max(x, 1.0)) + x
    return 0.5 * math.log(2 * math.pi * x) + 1 / (12 * x) - 1 / (360 * x * x * x)
