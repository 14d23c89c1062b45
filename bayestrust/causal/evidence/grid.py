"""Evidence of two or three causes, by Gauss quadrature on a box around the posterior.

The likelihood is a polynomial in the weights, so the rule converges very fast. The box grows until
its open faces hold no mass, and the rule is refined until two passes agree.
"""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from bayestrust.causal.evidence.noisy_or import Evidence, Family, Peak, log_binary, noisy_or
from bayestrust.core.compiled import inline_kernel, kernel
from bayestrust.core.tasks import checkpoint

_AGREEMENT = 2e-7
_EDGE_MASS = 2e-8
_NEGLIGIBLE = -29.0  # ln of the share of the integral below which a point is skipped
_MAX_VISITS = 6e7
_MAX_NODES = 2000


def grid_evidence(family: Family, shapes: np.ndarray, peaks: list[Peak]) -> Evidence | None:
    """The log integral under the unnormalised prior, or None if the grid cannot resolve it."""
    family = _by_last_weight(family)
    box, sizes = _first_box(peaks)
    # A rule of this size is already exact for the polynomial.
    sizes = np.minimum(sizes, (family.hits + family.misses) @ family.present // 2 + 4)
    guess, previous = peaks[0].log_integral, math.nan
    cost = np.prod(sizes[:-2]) * sizes[-2:].max() * 30  # what pruning leaves of a thin ridge
    while cost < _MAX_VISITS and sizes.max() <= _MAX_NODES:
        checkpoint(0)
        rules = [
            _rule(int(n), *ends, *shape[:2])
            for n, ends, shape in zip(sizes, box, shapes, strict=True)
        ]
        nodes, log_weights = np.zeros((2, len(rules), int(sizes.max())))
        for k, (_, points, weights) in enumerate(rules):
            nodes[k, : len(points)], log_weights[k, : len(points)] = points, weights
        masses, visits = _integrate(family, sizes.astype(np.int64), nodes, log_weights, guess)
        total = masses[0].sum()
        if not 0 < total < math.inf:
            return None
        value = guess + math.log(total)
        margins = [(unit, masses[k, : len(unit)] / total) for k, (unit, _, _) in enumerate(rules)]
        edges = np.array([_edge_masses(*margin) for margin in margins]) * (box != [0, 1])
        old = sizes
        if edges.max() > _EDGE_MASS:
            width = box[:, 1] - box[:, 0]
            reach = np.where(edges > 1e-5, 0.6, 0.25) * (edges > _EDGE_MASS / 4)
            box = _snap(box + reach * width[:, None] * [-1, 1])
            sizes = np.ceil(sizes * ((box[:, 1] - box[:, 0]) / width) ** 0.7)
            previous = math.nan
        else:
            change = abs(value - previous)
            rough = np.array([_roughness(*margin) for margin in margins])
            if change < _AGREEMENT + family.rounding():
                return Evidence(value, 2 * _AGREEMENT + change + edges.sum(), "quadrature")
            slow = (rough > max(rough.max() / 10, 0.01)) & (not change < 10 * _AGREEMENT)
            sizes = np.ceil(sizes * np.where(slow, 1.45, 1.12) + 1)
            previous = value
        guess = max(value, peaks[0].log_integral - 5)
        cost = visits * np.prod(sizes / old)
    return None


def _by_last_weight(family: Family) -> Family:
    order = np.argsort(family.present @ 2 ** np.arange(len(family.preventive)))
    return Family(
        family.present[order], family.preventive, family.hits[order], family.misses[order]
    )


def _first_box(peaks: list[Peak]) -> tuple[np.ndarray, np.ndarray]:
    """Bounds for each weight, and enough nodes to resolve it with the others held fixed."""
    lows, highs, finest = [], [], []
    for hazards, precision, _ in peaks:
        spared, weights = np.exp(-hazards), -np.expm1(-hazards)
        spread = np.sqrt(np.diag(np.linalg.inv(precision))) * spared
        # Near 0 or 1 the posterior is skewed like a gamma, with its long tail pointing inward.
        skew = 11 * spread**2 * (1 / weights - 1 / spared)
        lows.append(weights - 6.4 * spread + np.minimum(skew, 0))
        highs.append(weights + 6.4 * spread + np.maximum(skew, 0))
        finest.append(spared / np.sqrt(np.diag(precision)))
    box = _snap(np.column_stack([np.min(lows, axis=0), np.max(highs, axis=0)]))
    # Gauss nodes crowd toward the ends of the box, so a peak there needs fewer.
    centre = -np.expm1(-peaks[0].hazards)
    span = 2 * np.sqrt((centre - box[:, 0]) * (box[:, 1] - centre))
    return box, np.ceil(4 + 1.4 * span / np.min(finest, axis=0))


def _snap(box: np.ndarray) -> np.ndarray:
    """Move a face that is past or near 0 or 1 onto it, where the rule absorbs the prior's power."""
    near = 0.05 * (box[:, 1] - box[:, 0])
    low, high = box.T
    return np.column_stack([np.where(low < near, 0, low), np.where(high > 1 - near, 1, high)])


def _rule(
    size: int, low: float, high: float, a: float, b: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Nodes on [0, 1] and on [low, high], and log weights that include w^(a-1) (1-w)^(b-1)."""
    # Whole powers are polynomial; the fractional rest is what a Jacobi rule must absorb.
    left = a - max(math.floor(a), 1) if low == 0 else 0.0
    right = b - max(math.floor(b), 1) if high == 1 else 0.0
    unit, log_weights = _jacobi(size, left, right)
    width = high - low
    nodes = low + width * unit
    prior = (a - 1) * np.log(nodes) + (b - 1) * np.log(1 - high + width * (1 - unit))
    return unit, nodes, log_weights + prior + math.log(width)


@cache
def _jacobi(size: int, left: float, right: float) -> tuple[np.ndarray, np.ndarray]:
    """A rule on [0, 1] for integrands that behave as x^left at 0 and (1 - x)^right at 1."""
    from scipy.special import roots_jacobi

    nodes, weights = roots_jacobi(size, right, left)
    log_weights = np.log(weights / 2) - left * np.log1p(nodes) - right * np.log1p(-nodes)
    return (nodes + 1) / 2, log_weights


def _edge_masses(unit: np.ndarray, mass: np.ndarray) -> tuple[float, float]:
    """The mass in the outer twentieths of the box, which exceeds what lies beyond them."""
    return mass[unit <= max(0.05, unit[0])].sum(), mass[unit >= min(0.95, unit[-1])].sum()


def _roughness(unit: np.ndarray, mass: np.ndarray) -> float:
    """The size of a margin's two highest polynomial coefficients."""
    wave = mass * np.sqrt(unit * (1 - unit)) * (-1.0) ** np.arange(len(unit))
    return 3 * (abs(wave.sum()) + abs(wave @ (2 * unit - 1)))


@kernel
def _integrate(
    family: Family, sizes: np.ndarray, nodes: np.ndarray, log_weights: np.ndarray, guess: float
) -> tuple[np.ndarray, float]:
    """Each node's share of the integral over exp(guess), by weight; and the points visited.

    The weights are fixed one after another. A pattern is scored once its last weight is fixed,
    and until then is credited with a perfect fit, so that hopeless branches are skipped whole.
    """
    last, patterns = len(sizes) - 1, len(family.hits)
    first_open = np.zeros(last + 2, np.int64)  # patterns before it are scored by that depth
    perfect = np.zeros(last + 2)  # the most that this weight and the later ones can add
    for depth in range(last, -1, -1):
        best = -np.inf
        for node in range(sizes[depth]):
            best = max(best, log_weights[depth, node])
        perfect[depth] += best + perfect[depth + 1]
        first_open[depth + 1] = patterns if depth == last else first_open[depth + 1]
        pattern = first_open[depth + 1]
        while pattern > 0 and family.present[pattern - 1, depth]:
            pattern -= 1
            hits, misses = family.hits[pattern], family.misses[pattern]
            perfect[depth] += log_binary(
                hits, misses, hits / (hits + misses), misses / (hits + misses)
            )
        first_open[depth] = pattern
        if depth == last:
            heaviest = best
    products = np.ones((last + 1, 2, patterns))  # of 1 - w, over generative and preventive causes
    scores, index = np.zeros(last + 1), np.full(last + 1, -1)
    masses = np.zeros(nodes.shape)
    scores[0], depth, visits, top = -guess, 0, 0.0, 0
    while depth >= 0:
        index[depth] += 1
        if index[depth] == sizes[depth]:
            index[depth] = -1
            depth -= 1
            continue
        visits += 1
        score = scores[depth] + log_weights[depth, index[depth]]
        spared = 1 - nodes[depth, index[depth]]
        for pattern in range(first_open[depth], patterns):
            uncaused, unblocked = products[depth, 0, pattern], products[depth, 1, pattern]
            if family.present[pattern, depth]:
                uncaused, unblocked = _apply(uncaused, unblocked, spared, family.preventive[depth])
            if pattern < first_open[depth + 1]:
                score += _score(family, pattern, uncaused, unblocked)
            products[depth + 1, 0, pattern], products[depth + 1, 1, pattern] = uncaused, unblocked
        if not score + perfect[depth + 1] > _NEGLIGIBLE:
            continue
        if depth + 1 < last:
            depth += 1
            scores[depth] = score
            continue
        # The likelihood is log-concave in one weight: walk out from where it last peaked.
        line, highest, start = 0.0, -np.inf, top
        for direction in (1, -1):
            node = start if direction == 1 else start - 1
            while 0 <= node < sizes[last]:
                visits += 1
                height, spared = score, 1 - nodes[last, node]
                for pattern in range(first_open[last], patterns):
                    uncaused, unblocked = products[last, 0, pattern], products[last, 1, pattern]
                    uncaused, unblocked = _apply(
                        uncaused, unblocked, spared, family.preventive[last]
                    )
                    height += _score(family, pattern, uncaused, unblocked)
                if height > highest:
                    highest, top = height, node
                elif not height + heaviest > _NEGLIGIBLE:
                    break
                mass = math.exp(height + log_weights[last, node])
                masses[last, node] += mass
                line += mass
                node += direction
        for k in range(last):
            masses[k, index[k]] += line
    return masses, visits


@inline_kernel
def _apply(
    uncaused: float, unblocked: float, spared: float, preventive: bool
) -> tuple[float, float]:
    return (uncaused, unblocked * spared) if preventive else (uncaused * spared, unblocked)


@inline_kernel
def _score(family: Family, pattern: int, uncaused: float, unblocked: float) -> float:
    chance, against = noisy_or(uncaused, unblocked)
    return log_binary(family.hits[pattern], family.misses[pattern], chance, against)
