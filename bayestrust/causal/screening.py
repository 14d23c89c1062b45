"""Posterior probabilities of more sets of causes than can be integrated in full.

Every set gets a Laplace approximation. Those that carry the posterior are then integrated in full,
along with a random sample of the rest (Poisson sampling). The sample corrects the approximations,
by a regression and then a difference estimator, and tells how wrong they are.

A set of causes is a row with an entry for each candidate: 0 if it is left out, and otherwise 1 for
generative, -1 for preventive or `UNSIGNED`.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from bayestrust.causal.mechanisms.base import Scoring
from bayestrust.causal.mechanisms.family import score_family
from bayestrust.causal.observations import Observations, Parents
from bayestrust.core.parallel import blocks, map_tasks
from bayestrust.core.tasks import checkpoint

UNSIGNED = 2
MAX_INTEGRATED_SETS = 1024
_COST_OF_UNSIGNED = 16  # so many more integrals stand behind a set without signs


class SetScreening(NamedTuple):
    """What is known of every set before any is integrated in full."""

    log_scores: np.ndarray  # approximate log evidence plus log prior
    inclusion: np.ndarray  # the probability of being integrated in full


class SetPosterior(NamedTuple):
    probabilities: np.ndarray  # estimated, of every set
    variances: np.ndarray  # that each integrated set adds to the estimates
    log_total: float  # the normalising constant


def screen_sets(
    signs: np.ndarray,
    log_priors: np.ndarray,
    data: Observations,
    scoring: Scoring,
    *,
    n_jobs: int,
    progress: bool,
) -> SetScreening:
    """The effect is the last variable."""
    most = MAX_INTEGRATED_SETS // (_COST_OF_UNSIGNED if (signs == UNSIGNED).any() else 1)
    if len(signs) <= most:
        return SetScreening(np.zeros(len(signs)), np.ones(len(signs)))
    approximations = map_tasks(
        _laplace_evidence,
        [signs[block] for block in blocks(len(signs), 64)],
        shared=(data, scoring._replace(draws=0)),
        n_jobs=n_jobs,
        progress="Screening sets of causes" if progress else None,
    )
    log_scores = np.concatenate(list(approximations)) + log_priors
    return SetScreening(log_scores, _inclusion_probabilities(log_scores, most))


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
        # Laplace's method errs by about the same factor wherever a cause appears, so a ridge
        # regression on the candidates removes most of its bias.
        features = np.hstack([signs != 0, np.ones((len(signs), 1), bool)])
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
    return tuple(
        (int(k), 0 if signs[k] == UNSIGNED else int(signs[k])) for k in np.flatnonzero(signs)
    )


def _laplace_evidence(signs: np.ndarray, data: Observations, scoring: Scoring) -> np.ndarray:
    found, effect = [], len(data.variables) - 1
    for row in signs:
        checkpoint(0)
        found.append(score_family(data, (effect, as_parents(row)), scoring).evidence.log_evidence)
    return np.array(found)


def _inclusion_probabilities(log_scores: np.ndarray, most: int) -> np.ndarray:
    """In proportion to each set's approximate posterior probability, up to certainty."""
    probabilities = np.exp(log_scores - np.logaddexp.reduce(log_scores))
    scale = 1e9  # so that sets with under a billionth of the mass are seldom sampled
    while (inclusion := np.minimum(scale * probabilities, 1)).sum() > most:
        scale /= 1.25
    return inclusion
