"""Compiled searches in sparse rows: one entry, the columns that two rows share, the top k."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import inline_kernel, kernel
from bayestrust.core.errors import InputError
from bayestrust.data.sparse import Rows, pair_keys, split_keys

# Past this ratio of lengths, skipping through the longer row beats reading all of it.
_SKEW = 8

# The same keys for single codes, inside kernels.
pair_key = inline_kernel(pair_keys)
split_key = inline_kernel(split_keys)


class Matches(NamedTuple):
    """Where `intersect` writes the positions, in each of two `Rows`, of their common columns."""

    first: np.ndarray
    second: np.ndarray

    @classmethod
    def room_for(cls, rows: Rows, asked: np.ndarray) -> Matches:
        """Enough room to intersect any of the `asked` rows with any other row."""
        size = int((rows.start[asked + 1] - rows.start[asked]).max(initial=0))
        return cls(np.empty(size, np.int64), np.empty(size, np.int64))


@inline_kernel
def intersect(first: Rows, first_row: int, second: Rows, second_row: int, matches: Matches) -> int:
    """Count the common columns of two rows, at a cost that follows the shorter row."""
    left, left_end = first.start[first_row], first.start[first_row + 1]
    right, right_end = second.start[second_row], second.start[second_row + 1]
    skewed = max(left_end - left, right_end - right) > _SKEW * min(
        left_end - left, right_end - right
    )
    count = 0
    while left < left_end and right < right_end:
        left_column, right_column = first.column[left], second.column[right]
        if skewed and left_column < right_column:
            left = _skip_to(first.column, left, left_end, right_column)
        elif skewed and right_column < left_column:
            right = _skip_to(second.column, right, right_end, left_column)
        else:
            # Writing first and counting after spares a branch that cannot be predicted.
            matches.first[count], matches.second[count] = left, right
            count += left_column == right_column
            left += left_column <= right_column
            right += right_column <= left_column
    return count


@inline_kernel
def _skip_to(values: np.ndarray, at: int, end: int, wanted: int) -> int:
    """The first position from `at` whose value is at least `wanted`, by doubling steps."""
    while at < end and values[at] < wanted:
        step = 1
        while at + 2 * step < end and values[at + 2 * step] < wanted:
            step *= 2
        at += step
    return at


def linked_raters(
    neighbours: Rows, raters: Rows, user: np.ndarray, item: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each rating of an asked item by a neighbour of the asking user: its pair, link and row.

    A pair with an unknown user or item, whose code is -1, has none.
    """
    matches = Matches.room_for(neighbours, user[user >= 0])
    return _linked_raters(neighbours, raters, user, item, matches)


@kernel
def _linked_raters(
    neighbours: Rows, raters: Rows, user: np.ndarray, item: np.ndarray, matches: Matches
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    found = [(0, np.int32(0), np.int32(0))][:0]
    for pair in range(len(user)):
        if user[pair] >= 0 and item[pair] >= 0:
            for n in range(intersect(neighbours, user[pair], raters, item[pair], matches)):
                link, row = neighbours.entry[matches.first[n]], raters.entry[matches.second[n]]
                found.append((pair, link, row))
    pairs, links = np.empty(len(found), np.int64), np.empty(len(found), np.int64)
    rows = np.empty(len(found), np.int64)
    for n, (pair, link, row) in enumerate(found):
        pairs[n], links[n], rows[n] = pair, link, row
    return pairs, links, rows


def find_entries(rows: Rows, row: np.ndarray | int, column: np.ndarray | int) -> np.ndarray:
    """The entry of each (row, column), or -1."""
    row, column = (np.array(codes, np.int32, ndmin=1) for codes in np.broadcast_arrays(row, column))
    if len(row) and not 0 <= row.min() <= row.max() < len(rows.start) - 1:
        raise InputError(f"user codes run from 0 to {len(rows.start) - 2}")
    return _find_entries(rows, row, column)


@kernel
def _find_entries(rows: Rows, row: np.ndarray, column: np.ndarray) -> np.ndarray:
    found = np.empty(len(row), np.int32)
    for pair in range(len(row)):
        found[pair] = find_entry(rows, row[pair], column[pair])
    return found


@inline_kernel
def find_entry(rows: Rows, row: int, column: int) -> int:
    """One of `find_entries`, inside kernels."""
    low, high, found = rows.start[row], rows.start[row + 1], -1
    while low < high:
        middle = (low + high) // 2
        if rows.column[middle] == column:
            found = rows.entry[middle]
            break
        if rows.column[middle] < column:
            low = middle + 1
        else:
            high = middle
    return found


@kernel
def top_k_threshold(values: np.ndarray, limit: int) -> float:
    """The smallest of the `limit` largest positive values, or 0 if that leaves nobody out.

    Callers keep every value that reaches it, so that a tie is never broken by id or by row order.
    """
    if len(values) <= limit:
        return 0.0
    # Quickselect without branches on the values: they come in no order, and many are tied.
    left, size = values.copy(), len(values)
    while True:
        pivot, above, tied = left[size // 2], 0, 0
        for n in range(size):
            above += left[n] > pivot
            tied += left[n] == pivot
        if above < limit <= above + tied:
            return max(pivot, 0.0)
        side, kept = (1.0 if above >= limit else -1.0), 0
        for n in range(size):
            value = left[n]
            left[np.uint64(kept)] = value
            kept += side * value > side * pivot
        size, limit = kept, limit if above >= limit else limit - above - tied
        if size < limit:  # only where values are NaN
            return 0.0
