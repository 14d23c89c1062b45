"""The ranker's sparse accumulator against dense arithmetic."""

import numpy as np
import pytest

from bayestrust.data.sparse import group_rows
from bayestrust.posterior.ranking.accumulator import SparseAccumulator, add_rows, keep_largest

COLUMNS = 60


def summed(matrix, weights, max_length=COLUMNS, excluded=()):
    row, column = np.nonzero(matrix)
    rows = group_rows(row, column, np.ones(len(row)), matrix.shape)
    sums = SparseAccumulator.empty(COLUMNS)
    sums.total[list(excluded)] = -np.inf
    return sums, add_rows(rows, np.arange(len(matrix), dtype=np.int32), weights, max_length, sums)


def test_rows_add_up_and_excluded_keys_are_never_listed():
    rng = np.random.default_rng(0)
    matrix, weights = rng.random((8, COLUMNS)) < 0.2, rng.random(8)
    matrix[:, 3] = True
    sums, count = summed(matrix, weights, excluded=[3])
    listed = np.sort(sums.touched[:count])
    assert listed.tolist() == sorted(set(np.flatnonzero(matrix.any(0))) - {3})
    np.testing.assert_allclose(sums.total[listed], (weights @ matrix)[listed], rtol=1e-6)


def test_thinned_rows_keep_their_weight_and_start_at_different_offsets():
    one, count = summed(np.ones((1, COLUMNS)), np.ones(1), max_length=20)
    assert count == 20 and one.total.sum() == COLUMNS
    three, _ = summed(np.ones((3, COLUMNS)), np.ones(3), max_length=20)
    assert (three.total == 3).all()


@pytest.mark.parametrize("limit", [1, 7, 30, COLUMNS])
def test_the_largest_sums_are_kept_and_earlier_keys_win_ties(limit):
    weights = np.random.default_rng(0).integers(1, 6, COLUMNS).astype(float)
    sums, count = summed(np.eye(COLUMNS), weights)
    kept = sums.touched[: keep_largest(sums, count, limit)]
    assert kept.tolist() == sorted(np.argsort(-weights, kind="stable")[:limit])
    assert np.flatnonzero(sums.total).tolist() == kept.tolist()
