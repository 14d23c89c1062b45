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

from bayestrust.causal.evidence.laplace import PosteriorMode, find_modes
from bayestrust.causal.evidence.noisy_or import FamilyCounts, MarginalLikelihood, log_likelihoods
from bayestrust.causal.priors import BetaShapes
from bayestrust.core.checks import check_count, check_limit
from bayestrust.core.errors import LimitError
from bayestrust.core.parallel import blocks
from bayestrust.core.tasks import checkpoint

_BATCH = 2048
_MAX_ADAPTATIONS = 12
_MAX_DRAWS = 10_000_000
_MAX_WORK = 3e10  # patterns times draws
_BLOCK_PATTERNS = 16_384


class _StudentProposal(NamedTuple):
    """x = centre + cholesky_factor @ t, and hazards = scale * softplus(x)."""

    scale: np.ndarray
    centre: np.ndarray
    cholesky_factor: np.ndarray


def check_draws(draws: int) -> None:
    check_count(draws, "draws", 1000)
    check_limit(draws, _MAX_DRAWS, "the number of draws", "use fewer")


def sampled_evidence(
    family: FamilyCounts,
    shapes: BetaShapes,
    modes: list[PosteriorMode],
    draws: int,
    rng: np.random.Generator,
) -> MarginalLikelihood:
    """The log integral under the unnormalised prior, and its standard error."""
    if len(family.successes) * draws > _MAX_WORK:
        raise LimitError(
            f"{draws:,} draws over {len(family.successes):,} distinct patterns of causes are "
            f"past the limit of {_MAX_WORK:.0e} for their product; use fewer draws or fewer causes"
        )
    proposal = _adapt(family, shapes, _first_proposal(modes[0]), rng)
    batches = [_BATCH] * (draws // _BATCH) + [draws % _BATCH]
    samples = (_draw(family, shapes, proposal, n, rng) for n in batches if n)
    log_ratios = np.concatenate([batch_ratios for _, batch_ratios in samples])
    found = mean_of_ratios(log_ratios)
    return found._replace(error=found.error + _missed_mass(modes, proposal))


def mean_of_ratios(log_ratios: np.ndarray) -> MarginalLikelihood:
    """An importance sampling estimate, from ln(posterior / proposal) at each draw."""
    ratios = np.exp(log_ratios - log_ratios.max())
    error = ratios.std(ddof=1) / ratios.mean() / math.sqrt(len(ratios))
    # When a few draws carry the variance, it is itself uncertain and usually understated.
    squares = (ratios - ratios.mean()) ** 2
    error *= 1 + 2 * math.sqrt((squares**2).sum()) / squares.sum()
    return MarginalLikelihood(
        float(log_ratios.max() + math.log(ratios.mean())), float(error), "sampling"
    )


def weighted_hazards(
    family: FamilyCounts, shapes: BetaShapes, draws: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Hazards by (weight, draw), and each draw's log importance weight."""
    proposal = _adapt(family, shapes, _first_proposal(find_modes(family, shapes)[0]), rng)
    points, log_ratios = _draw(family, shapes, proposal, draws, rng)
    return proposal.scale[:, None] * np.logaddexp(points, 0), log_ratios


def _missed_mass(modes: list[PosteriorMode], proposal: _StudentProposal) -> float:
    """The mass of a second mode that the proposal would seldom visit, relative to the first."""
    for mode in modes[1:]:
        offset = _inverse_softplus(mode.hazards, proposal.scale) - proposal.centre
        if np.sum(np.linalg.solve(proposal.cholesky_factor, offset) ** 2) > 25 + len(offset):
            return math.exp(mode.log_integral - modes[0].log_integral)
    return 0.0


def _inverse_softplus(hazards: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return hazards / scale + np.log(-np.expm1(-hazards / scale))


def _first_proposal(mode: PosteriorMode) -> _StudentProposal:
    """The Laplace approximation, carried over from the hazards to x."""
    scale = np.minimum(1 / np.sqrt(np.diag(mode.precision)), 1.0)
    gradient = -scale * np.expm1(-mode.hazards / scale)
    covariance = np.linalg.inv(mode.precision) / np.outer(gradient, gradient)
    return _StudentProposal(
        scale, _inverse_softplus(mode.hazards, scale), np.linalg.cholesky(covariance)
    )


def _adapt(
    family: FamilyCounts, shapes: BetaShapes, proposal: _StudentProposal, rng: np.random.Generator
) -> _StudentProposal:
    """Match the posterior's moments, until they stop growing and enough draws pin them down."""
    size = len(proposal.centre)
    for attempt in range(_MAX_ADAPTATIONS):
        points, log_ratios = _draw(family, shapes, proposal, _BATCH * (1 + attempt // 3), rng)
        weights = np.exp(log_ratios - log_ratios.max())
        weights /= weights.sum()
        effective_size = 1 / (weights @ weights)
        # A poor batch moves the proposal only part of the way.
        step = effective_size / (effective_size + 2 * size)
        centre = proposal.centre + step * (points @ weights - proposal.centre)
        offsets = points - centre[:, None]
        old = proposal.cholesky_factor @ proposal.cholesky_factor.T
        scatter = step * 0.75 * (offsets * weights) @ offsets.T + (1 - step) * old
        proposal = proposal._replace(centre=centre, cholesky_factor=np.linalg.cholesky(scatter))
        growth = np.linalg.eigvals(np.linalg.solve(old, scatter)).real.max()
        if effective_size > max(40 * size, 500) and growth < 2.5:
            break
    return proposal


def _draw(
    family: FamilyCounts,
    shapes: BetaShapes,
    proposal: _StudentProposal,
    draws: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Points from the proposal, by (weight, draw), and ln(posterior / proposal) at each."""
    scale, centre, cholesky_factor = proposal
    size = len(centre)
    # Student's t with 4 degrees of freedom, whose quantile function has a closed form.
    uniform = rng.random((size, draws)) - 0.5 + 2.0**-54
    base = np.sqrt((1 - 2 * uniform) * (1 + 2 * uniform))
    squares = np.maximum(np.cos(np.arccos(base) / 3) / base - 1, 0)
    points = centre[:, None] + cholesky_factor @ np.copysign(2 * np.sqrt(squares), uniform)
    log_proposal = np.log(0.375 / np.diag(cholesky_factor)).sum() - 2.5 * np.log1p(squares).sum(
        axis=0
    )

    softplus = np.maximum(points, 0) + np.log1p(np.exp(-np.abs(points)))
    hazards = scale[:, None] * softplus
    log_prior = np.log(scale).sum() + (points - softplus).sum(axis=0) - shapes.b @ hazards
    if (shapes.a != 1).any():
        log_prior += (shapes.a - 1) @ np.log(-np.expm1(-np.maximum(hazards, 1e-300)))
    log_ratios, complements = log_prior - log_proposal, np.exp(-hazards)
    for rows in blocks(len(family.successes), _BLOCK_PATTERNS):
        checkpoint(0)
        log_ratios += log_likelihoods(family.select(rows), complements)
    return points, log_ratios
