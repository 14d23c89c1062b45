"""Checks of a table's ratings against their scale."""

from __future__ import annotations

import numpy as np
import pandas as pd

from bayestrust.data import tables
from bayestrust.data.scale import Scale


def check_on_scale(ratings: pd.DataFrame, rating: np.ndarray, scale: Scale) -> None:
    """Refuse ratings that are not on the scale."""
    if not scale.holds(pd.unique(rating)).all():
        off = ~scale.holds(rating)
        why = f"is off the scale of {scale}; scale= (--scale) states another"
        tables.refuse(ratings, "rating", off, "ratings", why)


def check_no_outliers(ratings: pd.DataFrame, rating: np.ndarray) -> None:
    """Refuse a slip such as 44, or a code such as 99, which would stretch a short scale."""
    values, counts = np.unique(rating, return_counts=True)
    # The central 95% of the ratings run from values[low] to values[high].
    low, high = np.searchsorted(counts.cumsum(), np.array([0.025, 0.975]) * len(rating))
    is_short_scale = 2 <= high - low <= 20
    if not is_short_scale:
        return
    # A gap of over twice that range starts a new cluster of values.
    cluster = np.r_[0, np.cumsum(np.diff(values) > 2 * (values[high] - values[low]))]
    if cluster[-1] > 0:
        first, last = values[cluster == cluster[low]][[0, -1]]
        why = (
            f"is far from the others, which run from {first:g} to {last:g}; correct it, or if "
            "it is meant, give scale=(low, high) (--scale LOW,HIGH)"
        )
        tables.refuse(ratings, "rating", (rating < first) | (rating > last), "ratings", why)
