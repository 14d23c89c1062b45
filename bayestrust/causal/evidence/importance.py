"""Evidence of many causes, by adaptive importance sampling.

A hazard is written as scale * softplus(x): logarithmic close to 0, where the posterior meets its
boundary, and linear beyond, where correlated causes trade off along straight ridges. The proposal
for x mixes independent t variables, whose tails are heavier than the posterior's, so the weights
are bounded. It is frozen before the draws that count.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from bayestrust.causal.evidence.noisy_or import Evidence, Family, Peak, log_likelihoods
from bayestrust.core.checks import check_count
from bayestrust.core.errors import LimitError
from bayestrust.core.parallel import blocks
from bayestrust.core.tasks import checkpoint

_BATCH = 2048
_MAX_TUNING = 12
_MAX_DRAWS = 10_000_000
_MAX_WORK = 3e10  # patterns times draws
_BLOCK_PATTERNS = 16_384


class _Proposal(NamedTuple):
    scale: np.ndarray
    centre: np.ndarray
    root: np.ndarray  # lower triangular; mixes the t variables


def check_draws(draws: int) -> None:
    check_count(draws, "draws", 1000)
    if draws > _MAX_DRAWS:
        raise LimitError(f"{draws:,} draws are past the limit of {_MAX_DRAWS:,}; use fewer")


def sampled_evidence(
    family: Family, shapes: np.ndarray, peaks: list[Peak], draws: int, rng: np.random.Generator
) -> Evidence:
    """The log integral under the unnormalised prior, and its standard error."""
    if len(family.hits) * draws > _MAX_WORK:
        raise LimitError(
            f"{draws:,} draws over {len(family.hits):,} distinct patterns of causes are past the "
            f"limit of {_MAX_WORK:.0e} for their product; use fewer draws or fewer causes"
        )
    proposal = _tune(family, shapes, _first_proposal(peaks[0]), rng)
    batches = [_BATCH] * (draws // _BATCH) + [draws % _BATCH]
    log_ratios = np.concatenate([_draw(family, shapes, proposal, n, rng)[1] for n in batches if n])
    ratios = np.exp(log_ratios - log_ratios.max())
    error = ratios.std(ddof=1) / ratios.mean() / math.sqrt(draws)
    # When a few draws carry the variance, it is itself uncertain and usually understated.
    squares = (ratios - ratios.mean()) ** 2
    error *= 1 + 2 * math.sqrt((squares**2).sum()) / squares.sum()
    error += _share_out_of_reach(peaks, proposal)
    return Evidence(float(log_ratios.max() + math.log(ratios.mean())), float(error), "sampling")


def _share_out_of_reach(peaks: list[Peak], proposal: _Proposal) -> float:
    """The mass of a second peak that the proposal would seldom visit, relative to the first."""
    for peak in peaks[1:]:
        offset = _position(peak.hazards, proposal.scale) - proposal.centre
        if np.sum(np.linalg.solve(proposal.root, offset) ** 2) > 25 + len(offset):
            return math.exp(peak.log_integral - peaks[0].log_integral)
    return 0.0


def _position(hazards: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return hazards / scale + np.log(-np.expm1(-hazards / scale))


def _first_proposal(peak: Peak) -> _Proposal:
    scale = np.minimum(1 / np.sqrt(np.diag(peak.precision)), 1.0)
    gradient = -scale * np.expm1(-peak.hazards / scale)
    covariance = np.linalg.inv(peak.precision) / np.outer(gradient, gradient)
    return _Proposal(scale, _position(peak.hazards, scale), np.linalg.cholesky(covariance))


def _tune(
    family: Family, shapes: np.ndarray, proposal: _Proposal, rng: np.random.Generator
) -> _Proposal:
    """Match the posterior's moments, until they stop growing and enough draws pin them down."""
    size = len(proposal.centre)
    for attempt in range(_MAX_TUNING):
        points, log_ratios = _draw(family, shapes, proposal, _BATCH * (1 + attempt // 3), rng)
        weights = np.exp(log_ratios - log_ratios.max())
        weights /= weights.sum()
        effective = 1 / (weights @ weights)
        # A poor batch moves the proposal only part of the way.
        faith = effective / (effective + 2 * size)
        centre = proposal.centre + faith * (points @ weights - proposal.centre)
        offsets = points - centre[:, None]
        old = proposal.root @ proposal.root.T
        spread = faith * 0.75 * (offsets * weights) @ offsets.T + (1 - faith) * old
        proposal = proposal._replace(centre=centre, root=np.linalg.cholesky(spread))
        growth = np.linalg.eigvals(np.linalg.solve(old, spread)).real.max()
        if effective > max(40 * size, 500) and growth < 2.5:
            break
    return proposal


def _draw(
    family: Family, shapes: np.ndarray, proposal: _Proposal, draws: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Points from the proposal, by (weight, draw), and ln(posterior / proposal) at each."""
    scale, centre, root = proposal
    size = len(centre)
    # Student's t with 4 degrees of freedom, whose quantile function has a closed form.
    share = rng.random((size, draws)) - 0.5 + 2.0**-54
    base = np.sqrt((1 - 2 * share) * (1 + 2 * share))
    squares = np.maximum(np.cos(np.arccos(base) / 3) / base - 1, 0)
    points = centre[:, None] + root @ np.copysign(2 * np.sqrt(squares), share)
    log_proposal = np.log(0.375 / np.diag(root)).sum() - 2.5 * np.log1p(squares).sum(axis=0)

    softplus = np.maximum(points, 0) + np.log1p(np.exp(-np.abs(points)))
    hazards = scale[:, None] * softplus
    log_prior = np.log(scale).sum() + (points - softplus).sum(axis=0) - shapes[:, 1] @ hazards
    if (shapes[:, 0] != 1).any():
        log_prior += (shapes[:, 0] - 1) @ np.log(-np.expm1(-np.maximum(hazards, 1e-300)))
    log_ratios, spared = log_prior - log_proposal, np.exp(-hazards)
    present, preventive, hits, misses = family
    for rows in blocks(len(hits), _BLOCK_PATTERNS):
        checkpoint(0)
        part = Family(present[rows], preventive, hits[rows], misses[rows])
        log_ratios += log_likelihoods(part, spared)
    return points, log_ratios
