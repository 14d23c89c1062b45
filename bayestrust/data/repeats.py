"""Repeated pairs: of two ratings of one item by one user, or two links, the latest counts."""

from __future__ import annotations

import numpy as np
import pandas as pd

from bayestrust.core.errors import InputError
from bayestrust.data.sparse import pair_keys


def latest_rows(first: np.ndarray, second: np.ndarray, time: np.ndarray | None) -> np.ndarray:
    """The positions, rising, of the last row of each pair: by time, then by row order."""
    keys = pair_keys(first, second)
    # Repeats are rare, and a plain sort finds them far sooner than hashing every pair.
    ordered = np.sort(keys)
    repeats = ordered[1:][ordered[1:] == ordered[:-1]]
    kept = np.ones(len(keys), bool)
    if len(repeats):
        rows = np.flatnonzero(pd.Index(keys, copy=False).isin(repeats))
        rows = rows if time is None else rows[np.argsort(time[rows], kind="stable")]
        kept[rows[pd.Index(keys[rows]).duplicated(keep="last")]] = False
    return np.flatnonzero(kept)


def joined_times(old: np.ndarray | None, new: np.ndarray | None, count: int) -> np.ndarray | None:
    """The times of old rows and `count` new ones. New rows without a time count as the latest."""
    if old is None:
        return None
    if new is None or not count:
        return np.r_[old, np.full(count, old.max())] if count else old
    if (old.dtype.kind == "M") != (new.dtype.kind == "M"):
        raise InputError("time holds dates in one table and numbers in the other")
    return np.r_[old, new]
