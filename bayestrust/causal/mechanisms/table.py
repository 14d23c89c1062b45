"""A full table: any distribution over the child's levels for each configuration of its parents.

The prior is `Dirichlet`: a cell's imagined trials are the sample size times the product of its
levels' shares. That makes the evidence a BDe score.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, softmax

from bayestrust.causal.evidence.noisy_or import MarginalLikelihood
from bayestrust.causal.limits import MAX_TABLE_CELLS
from bayestrust.causal.mechanisms.base import Mechanism
from bayestrust.causal.observations import FamilyRows, Observations, Values
from bayestrust.causal.priors import Dirichlet
from bayestrust.core.compiled import inline_kernel, kernel


@dataclass(frozen=True, eq=False)
class DirichletTable(Mechanism):
    """Its parameters are probabilities, by (draw, configuration, level)."""

    kind = "table"

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_configurations(self.parents), self.data.sizes[self.child]

    @property
    def n_parameters(self) -> int:
        return self.shape[0] * (self.shape[1] - 1)

    @cached_property
    def alpha(self) -> np.ndarray:
        prior = self.scoring.table_prior
        shares = [level_shares(self.data, k, prior) for k in self.members]
        return prior.sample_size * reduce(np.multiply.outer, shares).reshape(self.shape)

    def evidence(self, rows: FamilyRows) -> MarginalLikelihood:
        (counts,), alpha, total = self._counts(rows, 1), self.alpha, self.alpha.sum(axis=1)
        value = (gammaln(counts + alpha) - gammaln(alpha)).sum()
        value -= (gammaln(counts.sum(axis=1) + total) - gammaln(total)).sum()
        return MarginalLikelihood(float(value), 1e-10 + 2e-14 * float(counts.sum()), "exact")

    def draw(self, rows: FamilyRows, n: int, rng: np.random.Generator) -> np.ndarray:
        return self._dirichlet(np.broadcast_to(self._counts(rows, 1), (n, *self.shape)), rng)

    def move(
        self, theta: np.ndarray, seen: FamilyRows, filled: FamilyRows, rng: np.random.Generator
    ) -> np.ndarray:
        return self._dirichlet(self._counts(seen, 1) + self._counts(filled, len(theta)), rng)

    def predict(self, theta: np.ndarray, values: Values) -> np.ndarray:
        index = self.data.configurations(self.parents, values)
        return theta[np.arange(len(theta))[:, None], index]

    def log_likelihood(self, theta: np.ndarray, values: Values) -> np.ndarray:
        return np.log(np.maximum(theta.take(self._cells(values, len(theta))), 1e-300))

    def _cells(self, values: Values, n: int) -> np.ndarray:
        """Each row's flat position among `n` tables."""
        starts = math.prod(self.shape) * np.arange(n)[:, None]
        return starts + self.data.configurations(self.members, values)

    def _counts(self, rows: FamilyRows, n: int) -> np.ndarray:
        cells = self._cells(rows.values, n)
        weights = np.broadcast_to(rows.counts, cells.shape).ravel()
        counts = np.bincount(cells.ravel(), weights, n * math.prod(self.shape))
        return counts.reshape(n, *self.shape)

    def _dirichlet(self, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        # A Gamma(a) variable underflows for small a; it is Gamma(a + 1) times U^(1/a).
        shapes = counts + self.alpha
        logs = np.log(rng.standard_gamma(shapes + 1))
        return softmax(logs - rng.standard_exponential(shapes.shape) / shapes, axis=-1)


def level_shares(data: Observations, variable: int, prior: Dirichlet) -> np.ndarray:
    weights = (data.frequencies[variable, : data.sizes[variable]] + 1) ** prior.skew
    return weights / weights.sum()


class CodedColumns(NamedTuple):
    """Observations without gaps, and the prior, as `table_evidences` reads them."""

    codes: np.ndarray  # by (variable, row)
    sizes: np.ndarray
    shares: np.ndarray  # by (variable, level)
    sample_size: float

    @classmethod
    def of(cls, data: Observations, prior: Dirichlet) -> CodedColumns:
        codes = np.array(
            [data.bins(k, column) for k, column in enumerate(data.values.T)], np.uint16
        )
        shares = np.zeros(data.frequencies.shape)
        for k, size in enumerate(data.sizes):
            shares[k, :size] = level_shares(data, k, prior)
        return cls(codes, np.array(data.sizes), shares, float(prior.sample_size))


@kernel
def table_evidences(
    coded: CodedColumns, counts: np.ndarray, child: int, sets: np.ndarray
) -> np.ndarray:
    """`DirichletTable.evidence` for each row of parents, which is padded with -1.

    A table past the limit of size gets -inf.
    """
    codes, sizes, shares, sample_size = coded
    n_rows, n_levels = len(counts), sizes[child]
    found, cells = np.empty(len(sets)), np.empty(n_rows, np.uint16)
    table, alphas = np.zeros(MAX_TABLE_CELLS), np.empty(MAX_TABLE_CELLS)
    for s in range(len(sets)):
        size, alphas[0] = 1, sample_size  # by configuration of the parents
        for row in range(n_rows):
            cells[row] = codes[child, row]
        for parent in sets[s]:
            if parent < 0:
                break
            if size * sizes[parent] * n_levels > MAX_TABLE_CELLS:
                size = 0
                break
            stride, column = np.uint16(size * n_levels), codes[parent]
            for row in range(n_rows):
                cells[row] += stride * column[row]
            for level in range(sizes[parent] - 1, -1, -1):
                for j in range(size):
                    alphas[level * size + j] = alphas[j] * shares[parent, level]
            size *= sizes[parent]
        found[s] = 0.0 if size else -np.inf
        for row in range(n_rows if size else 0):
            table[cells[row]] += counts[row]
        for j in range(size):
            total = 0.0
            for level in range(n_levels):
                count = table[j * n_levels + level]
                if count > 0:
                    found[s] += _log_rising(alphas[j] * shares[child, level], count)
                    total += count
                    table[j * n_levels + level] = 0.0
            if total > 0:
                found[s] -= _log_rising(alphas[j], total)
    return found


@inline_kernel
def _log_rising(alpha: float, count: float) -> float:
    """ln of alpha (alpha + 1) ... (alpha + count - 1). Most counts are small."""
    if count > 24:
        return math.lgamma(alpha + count) - math.lgamma(alpha)
    product = 1.0
    for k in range(int(count)):
        product *= alpha + k
    return math.log(product)
