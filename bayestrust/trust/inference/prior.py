"""The prior of a link given what was declared, learned from all links together."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bayestrust.core.compiled import fast_kernel, inline_kernel
from bayestrust.trust.inference.likelihood import CELLS, STRENGTHS, WEIGHT, Evidence

# Declared weights are told apart in steps of 1 / _STEPS; each such value is a "claim".
_STEPS = 20
CLAIMS = np.arange(-_STEPS, _STEPS + 1) / _STEPS
NO_CLAIM = _STEPS
NONE = CELLS  # the column of "no edge" in a prior's table
EXCEPTION = np.append(np.full(CELLS, 2 / 3 / CELLS), 1 / 3)

# Every parameter is given for the faintest and for the fullest claim, and is linear in between.
# The first five pairs are log odds, and the last two the Beta shapes of the strength.
_DEFAULT = np.ravel(
    [
        (-0.9, 2.2),  # declared trust: trust against no edge
        (-2.6, -3.8),  # declared trust: distrust against trust
        (-0.9, 2.2),  # declared distrust: distrust against no edge
        (-2.6, -3.8),  # declared distrust: trust against distrust
        (-2.5, -2.5),  # declared 0: either sign against no edge
        (1.2, 3.0),
        (4.0, 1.5),
    ]
)
# The learned prior is used as if it were known, so it must not grow too narrow.
_ODDS, _SHAPE = (-15.0, 15.0), (1.0, 10.0)
# Whatever other links show, declared distrust stays likelier to be distrust than trust.
_BOUNDS = [_ODDS] * 6 + [(-15.0, -0.4)] * 2 + [_ODDS] * 2 + [_SHAPE] * 4
# The default counts as this many fully observed links at each of five claims.
_PRIOR_LINKS = 3.0
_ANCHORS = np.array([0, _STEPS - 1, _STEPS, _STEPS + 1, 2 * _STEPS])


def claim_of(weight: np.ndarray) -> np.ndarray:
    """The position in `CLAIMS` of each declared weight. No weight loses its sign."""
    steps = np.sign(weight) * np.maximum(np.rint(np.abs(weight) * _STEPS), 1)
    return (steps + _STEPS).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class LinkPrior:
    """`ordered` says that an item is evidence only if the source did not rate it first.

    A share `exceptions` of the weights ignores what was declared, and follows `EXCEPTION`.
    """

    parameters: np.ndarray = field(default_factory=_DEFAULT.copy)
    ordered: bool = False
    exceptions: float = 0.0

    @cached_property
    def table(self) -> np.ndarray:
        """For each claim, the probability of each cell, and last that of no edge."""
        return (1 - self.exceptions) * _table(
            *_parts(self.parameters)
        ) + self.exceptions * EXCEPTION

    @property
    def mean(self) -> np.ndarray:
        """For each claim, the mean weight."""
        return self.table[:, :CELLS] @ WEIGHT

    def strength_shapes(self, claim: int) -> np.ndarray:
        return self.parameters[-4:].reshape(2, 2) @ _BLEND[claim]


def kind_shares(table: np.ndarray) -> np.ndarray:
    """Sum the cells into distrust, trust and no edge."""
    return np.add.reduceat(table, [0, STRENGTHS, NONE], axis=-1)


def learn_prior(
    evidence: Evidence, claim: np.ndarray, count: np.ndarray
) -> tuple[np.ndarray, float]:
    """The likeliest parameters given all links' evidence, and their log posterior density.

    `claim` and `count`, the number of links that a row stands for, have one entry per row.
    """
    from scipy.optimize import minimize

    imagined = np.zeros((len(CLAIMS), CELLS + 1))
    imagined[_ANCHORS] = _PRIOR_LINKS * LinkPrior().table[_ANCHORS]
    no_edge = no_edge_ratio(evidence)

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        shares, strength = _parts(parameters)
        table = _table(shares, strength)
        fit, expected = _expected_counts(table, claim, evidence.relative, no_edge, count)
        # The gradient of a mixture's likelihood is that of the expected counts' likelihood.
        seen = expected + imagined
        of_strength = seen[:, STRENGTHS - 1 :: -1] + seen[:, STRENGTHS:NONE]
        slope = _score(kind_shares(seen), shares, _KIND_TERMS)
        slope += _score(of_strength, strength, _BETA_TERMS)
        return -fit - np.vdot(imagined, np.log(table)), -slope

    best = minimize(loss, _DEFAULT, jac=True, bounds=_BOUNDS, options={"ftol": 1e-9, "gtol": 0.02})
    return best.x, float(-best.fun - count @ np.log(no_edge))


def no_edge_ratio(evidence: Evidence) -> np.ndarray:
    """The likelihood of no edge on the scale of `evidence.relative`, kept within a float."""
    return np.exp(-evidence.log_peak.clip(-600, 600))


def _design() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How the parameters enter each claim's log probabilities of kinds and of strengths."""
    blend = np.c_[1 - np.abs(CLAIMS), np.abs(CLAIMS)]
    kind = np.zeros((len(CLAIMS), 3, 7))
    kind[CLAIMS > 0, :2, 0] = kind[CLAIMS > 0, 0, 1] = 1
    kind[CLAIMS < 0, :2, 2] = kind[CLAIMS < 0, 1, 3] = 1
    kind[CLAIMS == 0, :2, 4] = 1
    position = (np.arange(STRENGTHS) + 0.5) / STRENGTHS
    beta = np.zeros((len(CLAIMS), STRENGTHS, 7))
    beta[..., 5], beta[..., 6] = np.log(position), np.log1p(-position)
    kind, beta = (
        (terms[..., None] * blend[:, None, None]).reshape(*terms.shape[:2], -1)
        for terms in (kind, beta)
    )
    return blend, kind, beta


_BLEND, _KIND_TERMS, _BETA_TERMS = _design()


def _parts(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shares, strength = np.exp(_KIND_TERMS @ parameters), np.exp(_BETA_TERMS @ (parameters - 1))
    return shares / shares.sum(1, keepdims=True), strength / strength.sum(1, keepdims=True)


def _table(shares: np.ndarray, strength: np.ndarray) -> np.ndarray:
    distrust, trust, none = shares.T[..., None]
    return np.hstack([distrust * strength[:, ::-1], trust * strength, none])


def _score(counts: np.ndarray, chance: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """The gradient of a log-linear model's log likelihood."""
    surplus = counts - counts.sum(1, keepdims=True) * chance
    return surplus.ravel() @ terms.reshape(surplus.size, -1)


@inline_kernel
def joint(prior: np.ndarray, relative: np.ndarray, no_edge: float, out: np.ndarray) -> float:
    """Write prior times likelihood into `out`, and return its sum."""
    total = out[NONE] = prior[NONE] * no_edge
    for cell in range(CELLS):
        out[cell] = prior[cell] * relative[cell]
        total += out[cell]
    return total


@fast_kernel
def _expected_counts(
    table: np.ndarray,
    claim: np.ndarray,
    relative: np.ndarray,
    no_edge: np.ndarray,
    count: np.ndarray,
) -> tuple[float, np.ndarray]:
    """The log likelihood of all links, and the sum of their posteriors by claim."""
    fit, expected, mass = 0.0, np.zeros(table.shape), np.empty(CELLS + 1)
    for k in range(len(claim)):
        total = joint(table[claim[k]], relative[k], no_edge[k], mass)
        fit += count[k] * np.log(total)
        share, sums = count[k] / total, expected[claim[k]]
        for cell in range(CELLS + 1):
            sums[cell] += share * mass[cell]
    return fit, expected
