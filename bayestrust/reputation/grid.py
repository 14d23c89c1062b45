"""The grid on which a chance, the probability that an interaction succeeds, is represented.

Its cells have equal mass under Jeffreys' prior, Beta(1/2, 1/2). So a density relative to that prior
is a row with mean 1, and an expectation is the mean of a product of rows. The grid is symmetric: a
reversed row is the same function of 1 - chance.
"""

import numpy as np

from bayestrust.core.compiled import fast_kernel, inline_kernel

# Kernels are given np.int64(...) where a literal or a narrower type would compile a second copy.
type Int = int | np.int64

CELLS = 32
CHANCES = (np.sin((np.arange(CELLS) + 0.5) * np.pi / (2 * CELLS)) ** 2).astype(np.float32)
EDGES = np.sin(np.arange(CELLS + 1) * np.pi / (2 * CELLS)) ** 2


@fast_kernel
def normalise(rows: np.ndarray, row: Int) -> np.float32:
    """Bring a row to mean 1, and return the mean that it had."""
    total = np.float32(0)
    for cell in range(CELLS):
        total += rows[row, cell]
    factor = np.float32(CELLS) / total
    for cell in range(CELLS):
        rows[row, cell] *= factor
    return total / np.float32(CELLS)


@inline_kernel
def mean_product(left: np.ndarray, left_row: int, right: np.ndarray, right_row: int) -> np.float32:
    """The expectation of one row under the density in the other."""
    total = np.float32(0)
    for cell in range(CELLS):
        total += left[left_row, cell] * right[right_row, cell]
    return total / np.float32(CELLS)


def central_interval(density: np.ndarray, prob: float) -> tuple[np.ndarray, np.ndarray]:
    """The equal-tailed interval of each row, taking the density as constant within a cell."""
    mass = np.maximum(density / density.sum(axis=1, keepdims=True), 1e-300)
    below = mass.cumsum(axis=1) - mass

    def quantile(share: float) -> np.ndarray:
        prior_share = ((share - below) / mass).clip(0, 1).mean(axis=1)
        return np.sin(prior_share * np.pi / 2) ** 2  # the quantile function of Jeffreys' prior

    return quantile((1 - prob) / 2), quantile((1 + prob) / 2)
