"""A continuous child: a linear regression with normal noise, separate in each stratum.

The normal-inverse-gamma prior is the one that the BGe score implies (Geiger and Heckerman 2002;
Kuipers, Moffa and Heckerman 2014), on standard scores. With k slopes and t = 1/2,

    variance ~ InverseGamma((k + 3) / 2, t / 2),  slope ~ N(0, variance / t),
    intercept ~ N(0, variance / 2t).
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import gammaln

from bayestrust.causal.evidence.noisy_or import MarginalLikelihood
from bayestrust.causal.mechanisms.base import Mechanism, design, n_terms
from bayestrust.causal.observations import FamilyRows, Values


@dataclass(frozen=True, eq=False)
class LinearGaussian(Mechanism):
    """Its parameters are by (draw, stratum): the coefficients, and last the noise's sd."""

    strata: tuple[int, ...] = ()  # the parents whose configurations each get their own regression

    kind = "linear"

    @property
    def name(self) -> str:
        if any(not self.data.levels[k] for k in self.strata):
            return "piecewise linear"
        return "linear by group" if self.strata else "linear"

    @property
    def terms(self) -> tuple[int, ...]:
        return tuple(k for k in self.parents if k not in self.strata or not self.data.levels[k])

    @property
    def n_parameters(self) -> int:
        return self.n_configurations(self.strata) * (n_terms(self.data, self.terms) + 1)

    def evidence(self, rows: FamilyRows) -> MarginalLikelihood:
        trials = float(rows.counts.sum())
        value = gram_evidence(self.grams(rows, 1), self.scoring.shrinkage).sum()
        value -= trials * math.log(self.data.scales[self.child])
        return MarginalLikelihood(float(value), 1e-10 + 1e-12 * trials, "exact")

    def draw(self, rows: FamilyRows, n: int, rng: np.random.Generator) -> np.ndarray:
        return self._posterior(self.grams(rows, 1), n, rng)

    def move(
        self, theta: np.ndarray, seen: FamilyRows, filled: FamilyRows, rng: np.random.Generator
    ) -> np.ndarray:
        grams = self.grams(seen, 1) + self.grams(filled, len(theta))
        return self._posterior(grams, len(theta), rng)

    def predict(self, theta: np.ndarray, values: Values) -> np.ndarray:
        stratum = self.data.configurations(self.strata, values)
        own = theta[np.arange(len(theta))[:, None], stratum]
        columns = design(self.data, self.terms, {k: values[k] for k in self.terms})
        mean = np.einsum("...k,...k->...", own[..., :-1], columns)
        return np.stack(np.broadcast_arrays(mean, own[..., -1]), axis=-1)

    def log_likelihood(self, theta: np.ndarray, values: Values) -> np.ndarray:
        mean, sd = np.moveaxis(self.predict(theta, values), -1, 0)
        scale = math.sqrt(2 * math.pi) * self.data.scales[self.child]
        return -0.5 * ((values[self.child] - mean) / sd) ** 2 - np.log(scale * sd)

    def grams(self, rows: FamilyRows, n: int) -> np.ndarray:
        """Sums of products of the design's columns and then the child, by (draw, stratum)."""
        columns = design(self.data, (*self.terms, self.child), rows.values)
        size, n_strata = columns.shape[-1], self.n_configurations(self.strata)
        weighted = columns * rows.counts[:, None]
        if not self.strata:
            return (np.swapaxes(weighted, -1, -2) @ columns).reshape(-1, 1, size, size)
        index = self.data.configurations(self.strata, rows.values)
        index = (n_strata * np.arange(n)[:, None] + index).ravel()
        grams = np.empty((n * n_strata, size, size))
        for i, j in combinations_with_replacement(range(size), 2):
            products = (weighted[..., i] * columns[..., j]).ravel()
            grams[:, i, j] = grams[:, j, i] = np.bincount(index, products, len(grams))
        return grams.reshape(n, n_strata, size, size)

    def _posterior(self, grams: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
        size, shape = grams.shape[-1], (n, grams.shape[1])
        factor = np.linalg.cholesky(grams + np.diag(prior_weights(size, self.scoring.shrinkage)))
        chi_square = rng.chisquare(grams[..., 0, 0] + size + 1, shape)
        sd = (factor[..., -1, -1] / np.sqrt(chi_square))[..., None]
        scores = factor[..., -1, :-1] + sd * rng.standard_normal((*shape, size - 1))
        weights = scores[..., None, :] @ np.linalg.inv(factor[..., :-1, :-1])
        return np.concatenate([weights[..., 0, :], sd], axis=-1)


def prior_weights(size: int, shrinkage: float) -> np.ndarray:
    """What the prior adds to the diagonal of a Gram matrix: 2t for the intercept, then t."""
    weights = np.full(size, shrinkage / 2)
    weights[0] *= 2
    return weights


def gram_evidence(grams: np.ndarray, shrinkage: float) -> np.ndarray:
    """The log evidence of the last column's standard scores, for each Gram matrix."""
    trials, prior = grams[..., 0, 0], prior_weights(grams.shape[-1], shrinkage)
    freedom = len(prior) + 1
    pivots = np.log(np.linalg.cholesky(grams + np.diag(prior)).diagonal(axis1=-2, axis2=-1))
    return (
        gammaln((freedom + trials) / 2)
        - gammaln(freedom / 2)
        - trials / 2 * math.log(math.pi)
        + (np.log(prior[:-1]).sum() + freedom * math.log(prior[-1])) / 2
        - pivots[..., :-1].sum(axis=-1)
        - (freedom + trials) * pivots[..., -1]
    )
