"""The evidence of a PyMC model, by sequential Monte Carlo."""

from __future__ import annotations

import logging
import math
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import stdtrit

from bayestrust.causal.evidence.noisy_or import MarginalLikelihood
from bayestrust.core.checks import check_count
from bayestrust.core.errors import InputError

if TYPE_CHECKING:
    import pymc as pm


def check_smc(particles: int, chains: int) -> None:
    # With few particles every chain is off the same way, and their scatter does not show it.
    check_count(particles, "particles", 500)
    check_count(chains, "chains")


def smc_evidence(
    name: Any, model: pm.Model, particles: int, chains: int, rng: np.random.Generator
) -> MarginalLikelihood:
    """It is -inf if the data cannot occur under any particle drawn from the prior."""
    import pymc as pm

    if not model.free_RVs:
        return MarginalLikelihood(float(model.compile_logp()({})), 0.0, "exact")
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        trace = pm.sample_smc(
            particles,
            model=_without_initial_values(model),
            chains=chains,
            cores=1,
            random_seed=rng,
            progressbar=False,
            compute_convergence_checks=False,
            return_inferencedata=False,
        )
    except NotImplementedError as error:
        raise InputError(
            f"model {name!r} needs proper priors to have an evidence: {error}"
        ) from error
    except ValueError as error:
        if "NaN to integer" not in str(error):  # how PyMC fails when every particle has weight 0
            raise
        return MarginalLikelihood(-math.inf, 0.0, "SMC")
    finally:
        logger.setLevel(level)
    # One value per stage, NaN but for the last; a single chain comes without the outer list.
    stages = trace.report.log_marginal_likelihood
    values = np.array([chain[-1] for chain in (stages if chains > 1 else [stages])], float)
    if np.isnan(values).any() or (values == np.inf).any():
        raise InputError(f"model {name!r} gives the data no finite likelihood under its prior")
    return mean_of_chains(values)


def mean_of_chains(values: np.ndarray) -> MarginalLikelihood:
    """The log of the chains' mean evidence. One chain has no variance, so its error is NaN."""
    chains = len(values)
    mean = float(np.logaddexp.reduce(values) - math.log(chains))
    if chains == 1:
        return MarginalLikelihood(mean, math.nan, "SMC")
    # Widened by Student's t, so that two errors cover 95% even when there are few chains.
    widening = stdtrit(chains - 1, 0.975) / 1.96
    return MarginalLikelihood(mean, float(widening * values.std(ddof=1) / math.sqrt(chains)), "SMC")


def _without_initial_values(model: pm.Model) -> pm.Model:
    """SMC would start every particle at a variable's `initval`, and not from its prior."""
    bare = model.__class__.__new__(model.__class__)
    vars(bare).update(vars(model), rvs_to_initial_values=dict.fromkeys(model.free_RVs))
    return bare
