"""The data that the rating model conditions on, as kernels take it."""

from typing import NamedTuple

import numpy as np

# An entity is a user or an item, and a side is all of one kind. Pairs of sides come in this order.
USERS, ITEMS = 0, 1


class ObservedRatings(NamedTuple):
    """What the model conditions on. Features and covariates hold one variable per row."""

    user: np.ndarray  # uint32, which spares kernels the check for negative indices
    item: np.ndarray
    level: np.ndarray  # uint8
    n_levels: int
    user_features: np.ndarray  # (features, users) float32
    item_features: np.ndarray
    covariates: np.ndarray  # (covariates, ratings) float32
