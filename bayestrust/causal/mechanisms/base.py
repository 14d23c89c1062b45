"""What every mechanism offers: its evidence, draws of its parameters, and predictions.

Parameters are arrays whose first axis runs over draws. Predictions are by (draw, row).
"""

from __future__ import annotations

import math
import zlib
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.linalg import helmert

from bayestrust.causal.evidence.noisy_or import MarginalLikelihood
from bayestrust.causal.observations import FamilyRows, Observations, Values
from bayestrust.causal.priors import UNIFORM, WEAK_TABLE, Dirichlet, Prior

_METROPOLIS_STEPS = 3
_STEP_MEMORY = 0.7


class Scoring(NamedTuple):
    """The priors under which families are scored, and the effort spent on them."""

    prior: Prior = UNIFORM
    table_prior: Dirichlet = WEAK_TABLE
    shrinkage: float = 1.0  # multiplies the prior precision of every regression weight
    mechanisms: str = "all"
    draws: int = 0  # of importance sampling; with none, Laplace's approximation stands
    seed: int = 0
    only_prevented: tuple[int, ...] = ()  # the variables for which `prior_mixture` is told so

    def rng(self, *content: np.ndarray) -> np.random.Generator:
        """Seeded by content, so that an answer does not depend on what else is being scored."""
        checksum = zlib.crc32(b"".join(part.tobytes() for part in content))
        return np.random.default_rng([self.seed, checksum])


@dataclass(frozen=True, eq=False)
class Mechanism:
    """One form of a variable's dependence on its parents, with a prior on its parameters."""

    data: Observations  # for the variables' levels and scales; the rows are passed in
    child: int
    parents: tuple[int, ...]
    scoring: Scoring

    kind: ClassVar[str]

    @property
    def name(self) -> str:
        return self.kind

    @property
    def members(self) -> tuple[int, ...]:
        return (*self.parents, self.child)

    @property
    def n_parameters(self) -> int:
        raise NotImplementedError

    def evidence(self, rows: FamilyRows) -> MarginalLikelihood:
        """ln P(child | parents) of these rows, with the parameters integrated out."""
        raise NotImplementedError

    def draw(self, rows: FamilyRows, n: int, rng: np.random.Generator) -> np.ndarray:
        """Draws of the parameters from their posterior."""
        raise NotImplementedError

    def predict(self, theta: np.ndarray, values: Values) -> np.ndarray:
        """On the last axis, each level's probability, or a continuous child's mean and sd."""
        raise NotImplementedError

    def log_prior(self, theta: np.ndarray) -> np.ndarray:
        """Up to a constant. Only a mechanism without its own `move` needs it."""
        raise NotImplementedError

    def log_likelihood(self, theta: np.ndarray, values: Values) -> np.ndarray:
        """ln P(child | parents) in each row."""
        child = np.atleast_2d(values[self.child]).astype(np.intp)
        chance = np.take_along_axis(self.predict(theta, values), child[..., None], axis=-1)
        return np.log(np.maximum(chance[..., 0], 1e-300))

    def move(
        self, theta: np.ndarray, seen: FamilyRows, filled: FamilyRows, rng: np.random.Generator
    ) -> np.ndarray:
        """A Markov step for each draw, given the `seen` rows and its own `filled` ones.

        Crank-Nicolson proposals leave the population's Gaussian fit invariant.
        """

        def log_ratio(scores: np.ndarray) -> np.ndarray:
            at = centre + scores @ factor.T
            fit = sum(self.log_likelihood(at, r.values) @ r.counts for r in (seen, filled))
            return fit + self.log_prior(at) + (scores**2).sum(axis=1) / 2

        centre, covariance = theta.mean(axis=0), np.atleast_2d(np.cov(theta.T))
        ridge = np.diag(0.02 * np.diag(covariance) + 1e-10)
        factor = np.linalg.cholesky(1.3 * covariance + ridge)
        scores = np.linalg.solve(factor, (theta - centre).T).T
        current = log_ratio(scores)
        for _ in range(_METROPOLIS_STEPS):
            noise = math.sqrt(1 - _STEP_MEMORY**2) * rng.standard_normal(scores.shape)
            proposed = log_ratio(proposal := _STEP_MEMORY * scores + noise)
            accept = rng.standard_exponential(len(theta)) > current - proposed
            scores[accept], current[accept] = proposal[accept], proposed[accept]
        return centre + scores @ factor.T

    def n_configurations(self, variables: tuple[int, ...]) -> int:
        return math.prod(self.data.sizes[k] for k in variables)


@cache
def contrasts(n_levels: int) -> np.ndarray:
    """Orthonormal columns that sum to 0, so that a prior on their weights favours no level."""
    return np.ascontiguousarray(helmert(n_levels).T)


def n_terms(data: Observations, terms: tuple[int, ...]) -> int:
    """The number of columns of `design`."""
    return 1 + sum(len(data.levels[k]) - 1 if data.levels[k] else 1 for k in terms)


def design(data: Observations, terms: tuple[int, ...], values: Values) -> np.ndarray:
    """A regression's columns: 1, each continuous term, and the contrasts of each labelled one."""
    shape = np.broadcast_shapes((1,), *(column.shape for column in values.values()))
    matrix, start = np.ones((*shape, n_terms(data, terms))), 1
    for k in terms:
        size = len(data.levels[k])
        part = contrasts(size)[values[k].astype(np.intp)] if size else values[k][..., None]
        matrix[..., start : start + part.shape[-1]] = part
        start += part.shape[-1]
    return matrix


def resample(log_weights: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """Systematic resampling, in random order."""
    below = np.cumsum(np.exp(log_weights - log_weights.max()))
    return rng.permutation(np.searchsorted(below, (np.arange(n) + rng.random()) / n * below[-1]))
