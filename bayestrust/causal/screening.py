"""Posterior probabilities of more sets of causes than can be integrated in full.

Every set gets a Laplace approximation. Those that carry the posterior are then integrated in full,
along with a random sample of the rest (Poisson sampling). The sample corrects the approximations,
by a regression and then a difference estimator, and tells how wrong they are.

A set of causes is a row of signs, one for each candidate: 1 generative, -1 preventive, 0 left out.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from bayestrust.causal.evidence.laplace import laplace_by_signs
from bayestrust.causal.observations import BinaryObservations, Parents
from bayestrust.causal.priors import Prior, prior_mixture
from bayestrust.core.parallel import blocks, map_tasks
from bayestrust.core.tasks import checkpoint

MAX_INTEGRATED_SETS = 1024


class SetScreening(NamedTuple):
    """What is known of every set before any is integrated in full."""

    log_scores: np.ndarray  # approximate log evidence plus log prior
    inclusion: np.ndarray  # the probability of being integrated in full


class SetPosterior(NamedTuple):
    probabilities: np.ndarray  # estimated, of every set
    variances: np.ndarray  # that each integrated set adds to the estimates
    log_total: float  # the normalising constant


def screen_sets(
    by_subset: list[np.ndarray],
    log_priors: np.ndarray,
    data: BinaryObservations,
    prior: Prior,
    *,
    n_jobs: int,
    progress: bool,
) -> SetScreening:
    """`by_subset` has the rows of signs, grouped by which candidates they include."""
    if len(log_priors) <= MAX_INTEGRATED_SETS:
        return SetScreening(np.zeros(len(log_priors)), np.ones(len(log_priors)))
    approximations = map_tasks(
        _laplace_evidence,
        [by_subset[block] for block in blocks(len(by_subset), 8)],
        shared=(data, prior),
        n_jobs=n_jobs,
        progress="Screening sets of causes" if progress else None,
    )
    log_scores = np.concatenate(list(approximations)) + log_priors
    return SetScreening(log_scores, _inclusion_probabilities(log_scores))


def set_posterior(
    signs: np.ndarray,
    screening: SetScreening,
    sampled: np.ndarray,
    log_scores: np.ndarray,
    errors: np.ndarray,
) -> SetPosterior:
    """The difference estimator. `log_scores` and `errors` are those of the `sampled` sets."""
    inclusion = screening.inclusion[sampled]
    exact, masses = np.exp(log_scores - log_scores.max()), np.zeros(len(signs))
    if len(sampled) < len(signs):
        # Laplace's method errs by about the same factor wherever a cause appears with one sign,
        # so a ridge regression on the signs removes most of its bias.
        features = np.hstack([signs == 1, signs == -1, np.ones((len(signs), 1), bool)])
        design = features[sampled].astype(float)
        gram = design.T @ design + np.eye(design.shape[1]) / 10
        bias = np.linalg.solve(gram, design.T @ (log_scores - screening.log_scores[sampled]))
        masses = np.exp(screening.log_scores + features @ bias - log_scores.max())
    residuals = (exact - masses[sampled]) / inclusion
    masses[sampled] += residuals
    total = masses.sum()
    variances = (1 - inclusion) * residuals**2 + (exact * errors) ** 2 / inclusion
    return SetPosterior(masses / total, variances / total**2, math.log(total) + log_scores.max())


def as_parents(signs: np.ndarray) -> Parents:
    return tuple((int(k), bool(signs[k] < 0)) for k in np.flatnonzero(signs))


def _laplace_evidence(
    by_subset: list[np.ndarray], data: BinaryObservations, prior: Prior
) -> np.ndarray:
    found, effect = [], len(data.variables) - 1
    for signs in by_subset:
        family = data.family(effect, as_parents(signs[0]))
        mixture = prior_mixture(prior, family.preventive[1:])
        log_scale, shapes = mixture.log_scale[0], mixture.beta_shapes()
        preventive = np.column_stack([np.zeros(len(signs), bool), signs[:, signs[0] != 0] < 0])
        for block in blocks(len(signs), 64):
            checkpoint(0)
            rows = np.ascontiguousarray(preventive[block])
            found.append(log_scale + laplace_by_signs(family, shapes, rows))
    return np.concatenate(found)


def _inclusion_probabilities(log_scores: np.ndarray) -> np.ndarray:
    """In proportion to each set's approximate posterior probability, up to certainty."""
    probabilities = np.exp(log_scores - np.logaddexp.reduce(log_scores))
    scale = 1e9  # so that sets with under a billionth of the mass are seldom sampled
    while (inclusion := np.minimum(scale * probabilities, 1)).sum() > MAX_INTEGRATED_SETS:
        scale /= 1.25
    return inclusion
