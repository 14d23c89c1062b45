"""A sparse accumulator: sums over a few of many keys, at a cost that follows the few."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import inline_kernel, kernel
from bayestrust.data.search import top_k_threshold
from bayestrust.data.sparse import Rows
from bayestrust.posterior.ranking.timeline import decay


class SparseAccumulator(NamedTuple):
    """Sums keyed by user or item code. Whoever reads a sum sets it back to 0.

    The keys in use are `touched[:count]`, where the caller keeps `count`. A key whose sum is set
    to -inf is excluded: adding to it never lists it.
    """

    total: np.ndarray
    touched: np.ndarray
    scratch: np.ndarray  # working space for `keep_largest`

    @classmethod
    def empty(cls, size: int) -> SparseAccumulator:
        return cls(np.zeros(size, np.float32), np.empty(size + 1, np.int32), np.empty(size))


@inline_kernel
def add(total: np.ndarray, touched: np.ndarray, count: int, key: int, weight: float) -> int:
    """Add to one sum, which is positive from then on, and return the new count of keys."""
    at = np.uint32(key)  # unsigned, which spares the test for a negative index
    touched[np.uint32(count)] = key
    count += total[at] == 0
    total[at] += max(np.float32(weight), np.float32(1e-20))
    return count


@inline_kernel
def thinning_stride(length: int, limit: int) -> int:
    """The smallest step that visits at most `limit` of `length` entries."""
    return 1 if length <= limit else (length + limit - 1) // limit


@kernel
def add_rows(
    rows: Rows, chosen: np.ndarray, weights: np.ndarray, max_length: int, sums: SparseAccumulator
) -> int:
    """Add each chosen row's weight to its columns in empty `sums`, and count the keys.

    A row longer than `max_length` is thinned, and its weight is scaled up to match.
    """
    start, column, total, touched = rows.start, rows.column, sums.total, sums.touched
    count = 0
    for n, row in enumerate(chosen):
        stride = thinning_stride(start[row + 1] - start[row], max_length)
        weight = weights[n] * stride
        for key in column[start[row] + row % stride : start[row + 1] : stride]:
            count = add(total, touched, count, key, weight)
    return count


@kernel
def add_decayed_rows(
    rows: Rows,
    chosen: np.ndarray,
    weights: np.ndarray,
    max_length: int,
    half_life: float,
    sums: SparseAccumulator,
) -> int:
    """`add_rows` for rows of ages, latest first. Weights decay, and long rows lose their end."""
    start, column, age = rows.start, rows.column, rows.value
    total, touched, count = sums.total, sums.touched, 0
    for n, row in enumerate(chosen):
        for at in range(start[row], min(start[row + 1], start[row] + max_length)):
            count = add(total, touched, count, column[at], weights[n] * decay(age[at], half_life))
    return count


@kernel
def keep_largest(sums: SparseAccumulator, count: int, limit: int) -> int:
    """Clear all but the `limit` largest sums, and return the new count. Earlier keys win ties."""
    if count <= limit:
        return count
    total, touched, values = sums.total, sums.touched, sums.scratch
    for n in range(count):
        values[n] = total[touched[n]]
    threshold, room_for_ties, kept = top_k_threshold(values[:count], limit), limit, 0
    for n in range(count):
        room_for_ties -= values[n] > threshold
    for n in range(count):
        if values[n] > threshold or (values[n] == threshold and room_for_ties > 0):
            room_for_ties -= values[n] == threshold
            touched[kept] = touched[n]
            kept += 1
        else:
            total[touched[n]] = 0
    return kept
