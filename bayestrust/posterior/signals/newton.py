"""Newton's method, or Fisher scoring, for the mode of a few weights under normal priors."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bayestrust.core.tasks import checkpoint

_MAX_EVALUATIONS = 50


class NormalPrior(NamedTuple):
    """Independent normal priors."""

    mean: np.ndarray
    sd: np.ndarray


class LocalLikelihood(NamedTuple):
    """A log likelihood at one point, to second order."""

    value: float
    gradient: np.ndarray
    information: np.ndarray  # minus the Hessian, or an estimate of it


class NewtonIterate(NamedTuple):
    """The log posterior at one point, and the step from there to the mode of its quadratic."""

    point: np.ndarray
    log_posterior: float  # without the prior's normalising constant
    improvement: float  # on the iterate before; infinite for the first
    gradient: np.ndarray
    precision: np.ndarray
    step: np.ndarray


def newton_iterates(
    likelihood: Callable[[np.ndarray], LocalLikelihood],
    prior: NormalPrior,
    start: np.ndarray,
    *,
    damped: bool,
) -> Iterator[NewtonIterate]:
    """Climb the log posterior from `start`. The caller stops when an iterate is good enough.

    A posterior that is not log-concave needs `damped`: then no weight moves by more than 1 in a
    step, and a step that goes downhill is halved until it does not.
    """
    point, step, best = start, np.zeros_like(start), -np.inf
    for _ in range(_MAX_EVALUATIONS):
        checkpoint(0)
        trial = point + step
        local = likelihood(trial)
        value = local.value - (((trial - prior.mean) / prior.sd) ** 2).sum() / 2
        if damped and value < best:
            step = step / 2
            continue
        gradient = local.gradient - (trial - prior.mean) / prior.sd**2
        precision = local.information + np.diag(prior.sd**-2)
        step = np.linalg.solve(precision, gradient)
        if damped:
            step /= max(1, np.abs(step).max())
        yield NewtonIterate(trial, value, value - best, gradient, precision, step)
        point, best = trial, value
