"""What an algorithm reads: the data, and draws of link weights and baselines."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayestrust.core.errors import InputError
from bayestrust.data.dataset import Dataset, per_dataset
from bayestrust.data.search import find_entries

# Koren's shrunken means, with the settings that Surprise uses.
_USER_SHRINKAGE, _ITEM_SHRINKAGE, _SWEEPS = 15, 10, 10


@dataclass(frozen=True, eq=False, repr=False)
class Inputs:
    """The data, with one column of weights and baselines per draw.

    `weights` has a row per link, in the order of `data.links`.
    `user_baseline[i] + item_baseline[k]` is b_ik, in rating units.
    """

    data: Dataset
    weights: np.ndarray
    user_baseline: np.ndarray
    item_baseline: np.ndarray

    def __post_init__(self) -> None:
        data, draws = self.data, np.shape(self.weights)[-1]
        sizes = len(data.links), len(data.users), len(data.items)
        for name, rows in zip(("weights", "user_baseline", "item_baseline"), sizes, strict=True):
            array = np.ascontiguousarray(getattr(self, name), np.float32)
            if array.shape != (rows, draws):
                raise InputError(f"{name} must be {rows} by {draws}; got {array.shape}")
            object.__setattr__(self, name, array)

    @classmethod
    def plain(cls, data: Dataset) -> Inputs:
        """One draw: the declared weights, and baselines from shrunken means."""
        return cls(data, *_plain_columns(data))

    @property
    def draws(self) -> int:
        return self.weights.shape[1]

    def ratings_of(self, item: int) -> tuple[np.ndarray, np.ndarray]:
        """The codes of the people who rated an item, and their ratings."""
        rows = self.data.by_item
        span = slice(rows.start[item], rows.start[item + 1])
        return rows.column[span].copy(), rows.value[span].copy()

    def trust(
        self, source: np.ndarray | int, target: np.ndarray | int, missing: float = 0.0
    ) -> np.ndarray:
        """The weights (pairs, draws) of direct links, with `missing` where there is none."""
        link = find_entries(self.data.links.outgoing, source, target)
        weight = np.full((len(link), self.draws), missing, np.float32)
        weight[link >= 0] = self.weights[link[link >= 0]]
        return weight


@per_dataset
def _plain_columns(data: Dataset) -> tuple[np.ndarray, ...]:
    rows, shape = data.by_user, (len(data.users), len(data.items))
    rated = sparse.csr_array((np.ones(len(data)), rows.column, rows.start), shape)
    mean = data.rating.mean() if len(data) else data.scale.levels.mean()
    user_total = np.bincount(data.user, data.rating - mean, shape[0])
    item_total = np.bincount(data.item, data.rating - mean, shape[1])
    user_count, item_count = np.diff(rows.start), np.diff(data.by_item.start)
    user = np.zeros(shape[0])
    for _ in range(_SWEEPS):
        item = (item_total - rated.T @ user) / (_ITEM_SHRINKAGE + item_count)
        user = (user_total - rated @ item) / (_USER_SHRINKAGE + user_count)
    return tuple(x.astype(np.float32)[:, None] for x in (data.links.weight, user, mean + item))
