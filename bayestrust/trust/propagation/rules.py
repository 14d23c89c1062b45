"""The propagation rules and their thresholds."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayestrust.core.checks import check_choice, check_count, check_limit, check_range

GAO_RULES = ("gao", "average", "discounted")  # Gao's rule and two variants of its divisor
RULES = (*GAO_RULES, "tidal", "mole")
# Kernels know a rule by its position in RULES.
GAO, AVERAGE, DISCOUNTED, TIDAL, MOLE = range(len(RULES))

MAX_DEPTH = 6
# Thresholds are lowered by this share, so that rounding, in single precision too, never decides
# a tie with one.
_TOLERANCE = 1e-7


class PropagationSettings(NamedTuple):
    """A rule with its thresholds, in the form that the kernels take."""

    depth: int  # the most links in a path
    rule: int
    sigma: float  # the least weight of a link that trust passes through
    tau: float  # the least size of an indirect opinion
    min_direct: float = -np.inf  # the least weight of a link that counts as a direct opinion

    @classmethod
    def checked(cls, depth: int, rule: str, sigma: float, tau: float) -> PropagationSettings:
        """The settings for a caller's arguments."""
        check_count(depth, "depth")
        check_choice(rule, RULES, "rule")
        remedy = "in a social graph, depth=3 or 4 already reaches most people"
        check_limit(depth, MAX_DEPTH, "depth", remedy)
        sigma = check_range(sigma, "sigma", 0, 1, above_low=True) * (1 - _TOLERANCE)
        tau = check_range(tau, "tau", 0, 1) * (1 - _TOLERANCE)
        return cls(int(depth), RULES.index(rule), sigma, tau)

    @property
    def shortest_paths_only(self) -> bool:
        return self.rule in (TIDAL, MOLE)
