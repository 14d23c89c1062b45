"""Similarities between users and between items, computed only for those that are asked about.

Every measure is a function of six sums over the ratings that two rows have in common.
"""

from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import inline_kernel, kernel
from bayestrust.data.cache import per_dataset
from bayestrust.data.dataset import Dataset
from bayestrust.data.search import Matches, intersect
from bayestrust.data.sparse import Rows

PEARSON, MSD, _DAMPED_COSINE = 0, 1, 2
# The columns of a table of sums: x is the asked row's value, and y the other row's.
N_SUMS = 6
COUNT, SUM_X, SUM_Y, SUM_XX, SUM_YY, SUM_XY = range(N_SUMS)
# The order of a sum moves its last digits. Rounding keeps equal similarities tied, and 0 at 0.
_RESOLUTION = 2.0**30


class Similarities(NamedTuple):
    """One row per pair of codes, grouped by `first` in the order asked."""

    first: np.ndarray
    second: np.ndarray
    value: np.ndarray
    common: np.ndarray


def pair_similarities(data: Dataset, first: np.ndarray, second: np.ndarray) -> Similarities:
    """Pearson's correlation of the given pairs of users over their common items; 0 if undefined."""
    first, second = np.asarray(first, np.int32), np.asarray(second, np.int32)
    matches = Matches.room_for(data.by_user, first)
    return Similarities(first, second, *_compare_pairs(data.by_user, first, second, matches))


def user_similarities(data: Dataset, users: np.ndarray, min_common: int = 2) -> Similarities:
    """Pearson's correlation of each of `users` with everyone who shares `min_common` items.

    The result can hold a row for each of `users` times each other user: ask in blocks.
    """
    return compare_with_all(data.by_user, data.by_item, users, PEARSON, min_common)


def item_similarities(data: Dataset, items: np.ndarray, min_common: int = 1) -> Similarities:
    """TrustWalker's similarity of each of `items` to every item that shares `min_common` raters.

    It is the correlation of user-centred ratings times 1 / (1 + exp(-n / 2)) for n common raters.
    """
    return compare_with_all(*_user_centred(data), items, _DAMPED_COSINE, min_common)


@per_dataset
def co_rated_bound(data: Dataset) -> np.ndarray:
    """For each item, a bound on how many items share a rater with it."""
    by_raters = np.bincount(data.item, np.bincount(data.user)[data.user], len(data.items))
    return np.minimum(by_raters, len(data.items)).astype(np.int64)


@per_dataset
def _user_centred(data: Dataset) -> tuple[Rows, Rows]:
    mean = np.bincount(data.user, data.rating) / np.bincount(data.user).clip(1)
    centred = (data.rating - mean[data.user]).round(12)
    by_item, by_user = data.by_item, data.by_user
    return (
        by_item._replace(value=centred[by_item.entry]),
        by_user._replace(value=centred[by_user.entry]),
    )


def compare_with_all(
    rows: Rows, columns: Rows, asked: np.ndarray, measure: int, min_common: int
) -> Similarities:
    """Each asked row against all that share a column with it.

    `columns` is `rows` transposed.
    """
    sums = np.zeros((len(rows.start) - 1, N_SUMS))
    asked = np.asarray(asked, np.int32)
    return Similarities(*_compare_all(rows, columns, asked, measure, min_common, sums))


@inline_kernel
def _add_common(sums: np.ndarray, other: int, x: float, y: float) -> None:
    sums[other, COUNT] += 1
    sums[other, SUM_X] += x
    sums[other, SUM_Y] += y
    sums[other, SUM_XX] += x * x
    sums[other, SUM_YY] += y * y
    sums[other, SUM_XY] += x * y


@inline_kernel
def similarity(sums: np.ndarray, other: int, measure: int) -> float:
    """The measure, from the sums over the common ratings; 0 where it is undefined."""
    n, x, y = sums[other, COUNT], sums[other, SUM_X], sums[other, SUM_Y]
    xx, yy, xy = sums[other, SUM_XX], sums[other, SUM_YY], sums[other, SUM_XY]
    value = 0.0
    if measure == PEARSON:
        variation_x, variation_y = n * xx - x * x, n * yy - y * y
        if variation_x > 1e-12 * n * xx and variation_y > 1e-12 * n * yy:
            value = (n * xy - x * y) / np.sqrt(variation_x * variation_y)
    elif measure == MSD:  # 1 / (1 + mean squared difference)
        if n > 0:
            value = n / (n + xx + yy - 2 * xy)
    elif xx * yy > 0:  # the cosine, damped where the rows have few columns in common
        value = xy / np.sqrt(xx * yy) / (1 + np.exp(-n / 2))
    return np.rint(value * _RESOLUTION) / _RESOLUTION


@kernel
def overlap_with_all(
    rows: Rows, columns: Rows, row: int, sums: np.ndarray, touched: np.ndarray
) -> int:
    """Fill the sums of all rows that share a column with `row`; list them and return the count."""
    count = 0
    for at in range(rows.start[row], rows.start[row + 1]):
        column, x = rows.column[at], rows.value[at]
        for position in range(columns.start[column], columns.start[column + 1]):
            other = columns.column[position]
            touched[count] = other
            count += sums[other, COUNT] == 0
            _add_common(sums, other, x, columns.value[position])
    return count


@inline_kernel
def overlap_with_one(
    rows: Rows, row: int, other: int, sums: np.ndarray, slot: int, matches: Matches
) -> None:
    """Add the common columns of two rows to `sums[slot]`. `matches` must have room for `row`."""
    for n in range(intersect(rows, row, rows, other, matches)):
        _add_common(sums, slot, rows.value[matches.first[n]], rows.value[matches.second[n]])


@inline_kernel
def clear(sums: np.ndarray, other: int) -> None:
    for column in range(N_SUMS):
        sums[other, column] = 0


@kernel
def _compare_pairs(
    rows: Rows, first: np.ndarray, second: np.ndarray, matches: Matches
) -> tuple[np.ndarray, np.ndarray]:
    """Pearson's correlation of each pair of rows, and their number of common columns."""
    value, common = np.empty(len(first)), np.empty(len(first), np.int32)
    sums = np.empty((1, N_SUMS))
    for pair in range(len(first)):
        clear(sums, 0)
        overlap_with_one(rows, first[pair], second[pair], sums, 0, matches)
        value[pair], common[pair] = similarity(sums, 0, PEARSON), sums[0, COUNT]
    return value, common


@kernel
def _compare_all(
    rows: Rows, columns: Rows, asked: np.ndarray, measure: int, min_common: int, sums: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The columns of `Similarities`, for each asked row against all that overlap with it."""
    capacity = 0
    for row in asked:
        capacity += min(len(sums), cost_of_overlap_with_all(rows, columns, row))
    first, second = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
    value, common = np.empty(capacity), np.empty(capacity, np.int32)
    touched = np.empty(len(sums) + 1, np.int32)
    size = 0
    for row in asked:
        for other in touched[: overlap_with_all(rows, columns, row, sums, touched)]:
            if other != row and sums[other, COUNT] >= min_common:
                first[size], second[size] = row, other
                value[size], common[size] = similarity(sums, other, measure), sums[other, COUNT]
                size += 1
            clear(sums, other)
    return first[:size], second[:size], value[:size], common[:size]


@inline_kernel
def cost_of_overlap_with_all(rows: Rows, columns: Rows, row: int) -> int:
    """The number of steps that `overlap_with_all` takes for `row`."""
    total = 0
    for at in range(rows.start[row], rows.start[row + 1]):
        total += columns.start[rows.column[at] + 1] - columns.start[rows.column[at]]
    return total
