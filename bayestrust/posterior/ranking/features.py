"""The data as the pick model reads it, prepared once per data set."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from threadpoolctl import threadpool_limits

from bayestrust.data.dataset import Dataset, per_dataset
from bayestrust.data.sparse import Rows

_HEAD = 1500  # items in the regression
_WELL_KNOWN = 15_000  # items for which people two links away are heard
_RIDGE = 300
_REGRESSION_USERS = 50_000


class Web(NamedTuple):
    """The head and the well-known items are the most picked: indirect evidence pays only there."""

    by_user: Rows
    by_item: Rows
    known_by_user: Rows  # `by_user` with the well-known items alone
    outgoing: Rows
    incoming: Rows
    gives: np.ndarray  # per user, 1 + the trust that she gives
    gets: np.ndarray  # per user, 1 + the trust that she receives
    voice: np.ndarray  # per user, the weight of each of her picks: less, the more she picks
    traits: np.ndarray  # per item; the first is its log share of all picks
    head: np.ndarray  # item codes
    rank: np.ndarray  # per item, by popularity and from 0
    leads_to: np.ndarray  # (head, head): how much picking one item predicts picking another


@per_dataset
def web_of(data: Dataset) -> Web:
    links, rows, users = data.links, data.by_user, len(data.users)
    trust = links.weight.clip(0)
    gives, gets = (1.0 + np.bincount(end, trust, users) for end in (links.source, links.target))
    picks, popularity = np.diff(rows.start), np.diff(data.by_item.start)
    order = np.argsort(-popularity, kind="stable").astype(np.int32)
    head, rank = order[:_HEAD], np.argsort(order).astype(np.int32)
    well_known = _most_picked(rows, rank, _WELL_KNOWN)
    voice = (picks + 3.0) ** -0.5
    return Web(
        rows,
        data.by_item,
        well_known,
        links.outgoing,
        links.incoming,
        gives,
        gets,
        voice,
        _item_traits(data, popularity, np.log([voice, gives, gets])),
        head,
        rank,
        _item_regression(_most_picked(well_known, rank, _HEAD), rank, len(head)),
    )


def _most_picked(rows: Rows, rank: np.ndarray, count: int) -> Rows:
    kept = np.flatnonzero(rank[rows.column] < count)
    return Rows(np.searchsorted(kept, rows.start), *(column[kept] for column in rows[1:]))


def _item_traits(data: Dataset, popularity: np.ndarray, of_users: np.ndarray) -> np.ndarray:
    """Popularity and its curvature, the kind of people who pick the item, and how they rate it."""

    def shrunken_mean(values: np.ndarray) -> np.ndarray:
        usual = values.mean() if len(values) else 0.0
        return np.bincount(data.item, values - usual, len(popularity)) / (popularity + 1)

    log_share = np.log((popularity + 0.5) / (popularity + 0.5).sum())
    return np.column_stack(
        [
            log_share,
            (log_share - log_share.max()) ** 2 / 10,
            *(shrunken_mean(trait[data.user]) for trait in of_users),
            shrunken_mean(data.rating / (data.scale.high - data.scale.low)),
        ]
    )


def _item_regression(rows: Rows, rank: np.ndarray, size: int) -> np.ndarray:
    """Ridge regression of each item's picks on all the others', in the closed form of EASE."""
    ones, users = np.ones(len(rows.column)), len(rows.start) - 1
    picked = sparse.csr_array((ones, rank[rows.column], rows.start), (users, size))
    active = np.flatnonzero(np.diff(rows.start))
    picked = picked[active[:: 1 + len(active) // _REGRESSION_USERS]]
    count = np.diff(picked.indptr)
    weight = (count + 3.0) ** -0.6
    weight *= count.sum() / max(weight @ count, 1e-9)
    gram = (picked.T @ (picked * weight[:, None])).toarray().astype(np.float32)
    gram[np.diag_indices(size)] += min(_RIDGE, 1 + len(active) / 3)
    with threadpool_limits(1, "blas"):  # the same digits on any number of cores
        precision = linalg.inv(gram, overwrite_a=True, check_finite=False)
    return np.ascontiguousarray(-precision / np.diag(precision))
