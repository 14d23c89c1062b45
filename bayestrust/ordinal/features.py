"""Who rated what, as features that set the prior means of biases and factors."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32
from scipy import sparse

# The rows of the features. Before they are mixed, a constant precedes them.
ACTIVITY, COMPONENTS = 0, slice(1, None)
_RAW_ACTIVITY, _RAW_COMPONENTS = slice(2), slice(2, None)

_POWER_STEPS = 3
_SPARE_COMPONENTS = 8
# Added to each partner's count, so that a few people who rated only each other's obscure items do
# not form the leading components.
_DAMPING = 5
# The activity is this many times a component's size, which widens its prior.
_ACTIVITY_SIZE = 3.0


class FeatureMap(NamedTuple):
    """Turns the items that a user rated into the user's features, and likewise for an item.

    These implicit features are the log of the number of ratings, and leading principal components
    of who rated what. The ratings' values play no part. There is no constant feature: through one,
    the biases would drift into the factors.
    """

    loadings: np.ndarray  # (partners, components)
    mixing: np.ndarray  # (features, 2 + components): centres and scales them

    @classmethod
    def learn(
        cls, rated: sparse.csr_array, components: int, rng: np.random.Generator
    ) -> FeatureMap:
        count = np.diff(rated.indptr)
        # Entities count by how much their ratings can say about the coefficients.
        weight = (count / (count + 10)).astype(f32)
        weight /= weight.sum()
        loadings = _leading_loadings(rated, weight, components, rng)
        raw = _raw_features(rated, loadings)
        moments = ((raw * weight) @ raw.T).astype(float)
        activity = np.array([-moments[0, 1], 1]) / np.sqrt(moments[1, 1] - moments[0, 1] ** 2 + 0.1)
        plain = np.pad(np.array([[1, 0], activity]), ((0, 0), (0, len(raw) - 2)))
        rest = np.eye(len(raw))[2:] - moments[2:] @ plain.T @ plain
        variances, axes = np.linalg.eigh(rest @ moments @ rest.T)
        leading = axes[:, ::-1][:, :components].T @ rest
        size = np.sqrt(variances[::-1][:components].sum() / max(components, 1) + 1e-4)
        return cls(loadings, np.vstack([_ACTIVITY_SIZE * plain[1:], leading / size]).astype(f32))

    def features(self, rated: sparse.csr_array) -> np.ndarray:
        """One column per row of `rated`. Partners that are newer than the map have no loading."""
        features = self.mixing @ _raw_features(rated, self.loadings)
        _cap_length(features[COMPONENTS])
        return np.ascontiguousarray(features)

    def activity(self, log_count: np.ndarray) -> np.ndarray:
        """The activity feature of entities with this log of the number of ratings."""
        intercept, slope = self.mixing[ACTIVITY, _RAW_ACTIVITY]
        return intercept + slope * log_count

    def loading_sums(self, rated: sparse.csr_array) -> np.ndarray:
        return _loading_sums(rated, self.loadings)

    def components(self, raw: np.ndarray) -> np.ndarray:
        """The change of the components that a change of the scaled loading sums brings."""
        return _cap_length(self.mixing[COMPONENTS, _RAW_COMPONENTS] @ raw)


def _cap_length(components: np.ndarray) -> np.ndarray:
    """A soft cap, in place. Without it the most active entities would set every coefficient."""
    components *= np.sqrt(2 / (1 + (components**2).sum(axis=0) / max(len(components), 1)))
    return components


def who_rated(row: np.ndarray, column: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(row), f32), (row, column)), shape=shape)


def _row_scale(rated: sparse.csr_array) -> np.ndarray:
    return (np.maximum(np.diff(rated.indptr), 1) ** -0.5).astype(f32)


def _raw_features(rated: sparse.csr_array, loadings: np.ndarray) -> np.ndarray:
    scale = _row_scale(rated)
    sums = _loading_sums(rated, loadings)
    return np.vstack([np.ones_like(scale), -2 * np.log(scale), sums.T * scale])


def _loading_sums(rated: sparse.csr_array, loadings: np.ndarray) -> np.ndarray:
    known = rated if rated.shape[1] == len(loadings) else rated[:, : len(loadings)]
    return known @ loadings


def _leading_loadings(
    rated: sparse.csr_array, weight: np.ndarray, components: int, rng: np.random.Generator
) -> np.ndarray:
    """Randomised subspace iteration on the matrix with its rows and columns normalised."""
    partners = rated.shape[1]
    if not components:
        return np.zeros((partners, 0), f32)
    popularity = np.bincount(rated.indices, minlength=partners)
    column_scale = ((popularity + _DAMPING) ** -0.5).astype(f32)[:, None]
    row_weight = (weight * _row_scale(rated) ** 2)[:, None]
    span = rng.standard_normal((partners, min(components + _SPARE_COMPONENTS, partners)), dtype=f32)
    for _ in range(_POWER_STEPS):
        span = column_scale * (rated.T @ (row_weight * (rated @ (column_scale * span))))
        lengths, axes = np.linalg.eigh((span.T @ span).astype(float))
        span = span @ (axes / np.sqrt(np.abs(lengths) + 1e-6 * lengths[-1])).astype(f32)
    return column_scale * span
