"""Accounts whose choice of items is another account's, as when a fake copies a real profile."""

from __future__ import annotations

import numpy as np

from bayestrust.core.compiled import inline_kernel, kernel
from bayestrust.data.dataset import Dataset
from bayestrust.data.search import find_entry
from bayestrust.data.sparse import Rows

_RAREST = 12  # so many of a user's items are compared
_LEAST_SHARED = 3
_LARGEST_AUDIENCE = 256  # originals are sought among the raters of items that have no more
_LONGEST_ORIGINAL = 1.5  # times the length of the copy
_ODDS_AGAINST_CHANCE = 100.0  # that any account matches a given one so well
_MOST_MATCHES = 4  # a choice that more accounts share is a series or a questionnaire


def originals(data: Dataset, users: np.ndarray) -> np.ndarray:
    """The account that each of these users seems to have copied, or -1."""
    least_surprise = np.log(_ODDS_AGAINST_CHANCE * len(data.users))
    found, rarest = np.full(len(users), -1, np.int32), np.empty(_RAREST + 1, np.int32)
    _find_originals(data.by_user, data.by_item, users, least_surprise, rarest, found)
    return found


@kernel
def _find_originals(
    by_user: Rows,
    by_item: Rows,
    users: np.ndarray,
    least_surprise: float,
    rarest: np.ndarray,
    found: np.ndarray,
) -> None:
    for n in range(len(users)):
        user, matches = users[n], 0
        length = _length(by_user, user)
        if length <= _LEAST_SHARED:
            continue
        count = _sort_rarest(by_user, by_item, user, rarest)
        # One item may be missing from the original, so it has rated one of the two rarest.
        for first in range(2):
            if _length(by_item, rarest[first]) > _LARGEST_AUDIENCE:
                break
            for element in range(by_item.start[rarest[first]], by_item.start[rarest[first] + 1]):
                other = by_item.column[element]
                its_length = _length(by_user, other)
                if other == user or not length - 1 <= its_length <= _LONGEST_ORIGINAL * length:
                    continue
                surprise, misses = 0.0, 0
                for place in range(count):
                    if find_entry(by_user, other, rarest[place]) < 0:
                        misses += 1
                    elif place < first:
                        misses = 2  # It was a candidate by the rarest item already.
                    else:
                        chance = _length(by_item, rarest[place]) / len(by_user.column) * its_length
                        surprise -= np.log(min(chance, 1.0))
                    if misses > 1:
                        break
                if misses <= 1 and surprise > least_surprise:
                    matches += 1
                    # Two copies of one account match each other too, but the original is shorter.
                    if found[n] < 0 or its_length < _length(by_user, found[n]):
                        found[n] = other
        if matches > _MOST_MATCHES:
            found[n] = -1


@inline_kernel
def _length(rows: Rows, row: int) -> int:
    return rows.start[row + 1] - rows.start[row]


@inline_kernel
def _sort_rarest(by_user: Rows, by_item: Rows, user: int, rarest: np.ndarray) -> int:
    """Write the user's least rated items into `rarest`, in rising order, and count them."""
    count = 0
    for element in range(by_user.start[user], by_user.start[user + 1]):
        item, place = by_user.column[element], count
        while place > 0 and _length(by_item, rarest[place - 1]) > _length(by_item, item):
            rarest[place] = rarest[place - 1]
            place -= 1
        rarest[place] = item
        count = min(count + 1, _RAREST)
    return count
