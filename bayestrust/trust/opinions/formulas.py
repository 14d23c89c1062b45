"""The formulas of subjective logic, and the shapes that map a similarity to an opinion."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayestrust.core.checks import check_choice, check_range

# The number of observations that the base rate counts as.
PRIOR_WEIGHT = 2.0
# An opinion without uncertainty is given this much, so that such opinions outweigh all others,
# and average among themselves.
MIN_UNCERTAINTY = 1e-150

SHAPES = ("linear", "sine", "arcsine", "root", "power")


# The next two take numbers or arrays, and the two-hop kernel compiles them.
def discounted(trust: Any, belief: Any, disbelief: Any, uncertainty: Any) -> tuple[Any, Any, Any]:
    """An opinion, as passed on by someone in whom the belief is `trust`."""
    return trust * belief, trust * disbelief, 1 - trust + trust * uncertainty


def evidence_counts(belief: Any, disbelief: Any, uncertainty: Any) -> tuple[Any, Any]:
    """The agreements and disagreements (r, s) = 2 (b, d) / u that give this opinion."""
    scale = PRIOR_WEIGHT / (uncertainty + MIN_UNCERTAINTY)
    return belief * scale, disbelief * scale


class SimilarityShape(NamedTuple):
    """A map of [0, 1] onto itself, and its inverse."""

    forward: Callable[[np.ndarray], np.ndarray]
    inverse: Callable[[np.ndarray], np.ndarray]


def similarity_shape(shape: str, k: float) -> SimilarityShape:
    """The shape of this name. `k` is the exponent of "power", whose inverse is "root"."""
    check_choice(shape, SHAPES, "shape")
    k = check_range(k, "k", 1)
    if shape in ("sine", "arcsine"):
        maps = SimilarityShape(lambda x: np.sin(np.pi / 2 * x), lambda x: 2 / np.pi * np.arcsin(x))
    else:
        exponent = 1.0 if shape == "linear" else k
        maps = SimilarityShape(lambda x: x**exponent, lambda x: x ** (1 / exponent))
    return SimilarityShape(maps.inverse, maps.forward) if shape in ("arcsine", "root") else maps
