"""One Gibbs sweep over the whole rating model."""

import numpy as np
from numpy.random import Generator
from scipy.linalg import cho_solve, solve_triangular

from bayestrust.core.compiled import kernel
from bayestrust.ordinal.gibbs.cutpoints import draw_cutpoints
from bayestrust.ordinal.gibbs.factors import draw_biases_and_factors
from bayestrust.ordinal.gibbs.latent import draw_latent
from bayestrust.ordinal.gibbs.noise import draw_noise
from bayestrust.ordinal.gibbs.rescaling import (
    draw_amplitude,
    rebalance_factors,
    rescale_factors,
    rescale_latent,
)
from bayestrust.ordinal.gibbs.state import ChainState, SweepPlan
from bayestrust.ordinal.priors import Hyperpriors, Priors


@kernel
def sweep(state: ChainState, priors: Hyperpriors, plan: SweepPlan, rng: Generator) -> float:
    """Everything but the covariates' slopes and what moves in time.

    It starts and ends with valid latent scores, and returns what it multiplied their scale by.
    """
    multiplier = 1.0
    draw_biases_and_factors(state, priors, plan, rng)
    draw_noise(state.scores, state.users, state.items, priors.noise_shape, plan, rng)
    if plan.shared:
        if len(state.users.value) > 1:
            draw_amplitude(state, priors, rng)
            rescale_factors(state, rng)
            rebalance_factors(state, priors, rng)
        multiplier = rescale_latent(state, priors, rng)
        draw_cutpoints(state.scores, state.cutpoints, priors.cutpoint, rng)
    draw_latent(state.scores, state.cutpoints, rng)
    return multiplier


def draw_slopes(state: ChainState, covariates: np.ndarray, priors: Priors, rng: Generator) -> None:
    """The covariates' slopes | everything else: jointly normal."""
    residual, slopes = state.scores.residual, state.slopes
    root = np.sqrt(state.scores.weight)
    weighted = covariates * root
    curvature = (weighted @ weighted.T).astype(float)
    # The jitter keeps collinear covariates positive definite in single precision.
    cholesky = np.linalg.cholesky(
        curvature + np.diag(priors.slope**-2 + 1e-5 * curvature.diagonal())
    )
    gradient = weighted @ (root * residual) - slopes / priors.slope**2
    step = cho_solve((cholesky, True), gradient)
    step += solve_triangular(cholesky.T, rng.standard_normal(len(slopes)))
    slopes += step
    move = step.astype(np.float32) @ covariates
    residual -= move
    state.offset[:] += move
