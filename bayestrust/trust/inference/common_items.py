"""The items that both users of a pair rated."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import kernel
from bayestrust.data.sparse import Rows, group_rows

_BLOCK_RATINGS = 2_000_000


class LinkBlock(NamedTuple):
    """The links of one task, grouped by whichever of their two users has more ratings."""

    link: np.ndarray
    source: np.ndarray
    target: np.ndarray


class CommonItems(NamedTuple):
    """Link `link[k]` has its common items in `start[k]:start[k + 1]`. No link here has none."""

    link: np.ndarray
    start: np.ndarray
    source_row: np.ndarray  # for each common item, the row of the source's rating
    target_row: np.ndarray  # and of the target's

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.start)


def link_blocks(by_user: Rows, source: np.ndarray, target: np.ndarray) -> list[LinkBlock]:
    """Blocks of about equal work. A link costs the shorter of its two lists of ratings."""
    count, link = np.diff(by_user.start), np.arange(len(source))
    busier = np.where(count[source] >= count[target], source, target)
    link = group_rows(busier, link, link, (len(count), len(link))).entry
    work = np.cumsum(np.minimum(count[source], count[target])[link])
    cuts = np.flatnonzero(np.diff(work // _BLOCK_RATINGS)) + 1
    return [LinkBlock(part, source[part], target[part]) for part in np.split(link, cuts)]


def find_common_items(
    block: LinkBlock, by_user: Rows, n_items: int, time: np.ndarray | None
) -> CommonItems:
    """Given the `time` of each rating, the items that the source rated first are left out."""
    link, source_row, target_row = _match_ratings(block, by_user, n_items)
    if time is not None:
        kept = time[target_row] <= time[source_row]
        link, source_row, target_row = link[kept], source_row[kept], target_row[kept]
    first = np.flatnonzero(np.diff(link, prepend=-1))
    return CommonItems(link[first], np.append(first, len(link)), source_row, target_row)


@kernel
def _match_ratings(
    block: LinkBlock, by_user: Rows, n_items: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The link, the source's row and the target's row of each common item, by a hash join.

    The busier user's ratings are indexed by item once for all of that user's links. A link then
    costs one look-up for each of the other's ratings, where `data.search.intersect` has to search.
    """
    start, item, entry = by_user.start, by_user.column, by_user.entry
    most = 0
    for k in range(len(block.link)):
        source, target = block.source[k], block.target[k]
        most += min(start[source + 1] - start[source], start[target + 1] - start[target])
    link = np.empty(most, np.int32)
    source_row, target_row = np.empty(most, np.int32), np.empty(most, np.int32)
    position = np.full(n_items, -1, np.int32)
    found, indexed = 0, -1
    for k in range(len(block.link)):
        source, target = block.source[k], block.target[k]
        swap = start[source + 1] - start[source] < start[target + 1] - start[target]
        busier, other = (target, source) if swap else (source, target)
        busier_row, other_row = (target_row, source_row) if swap else (source_row, target_row)
        first, last = start[busier], start[busier + 1]
        if busier != indexed:
            indexed = busier
            for at in range(first, last):
                position[item[at]] = at
        for at in range(start[other], start[other + 1]):
            # Positions left by earlier users fall outside this range, so none needs clearing.
            if first <= position[item[at]] < last:
                link[found] = block.link[k]
                busier_row[found], other_row[found] = entry[position[item[at]]], entry[at]
                found += 1
    return link[:found], source_row[:found], target_row[:found]
