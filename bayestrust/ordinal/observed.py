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


class Visits(NamedTuple):
    """One side's ratings, grouped by entity and then by time."""

    of_rating: np.ndarray  # (ratings,) uint32
    start: np.ndarray  # entity e has the visits start[e]:start[e + 1], earliest first
    day: np.ndarray  # (visits,)

    @property
    def entity(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.start) - 1), np.diff(self.start))

    @property
    def age(self) -> np.ndarray:
        """Each visit's days since its entity's first."""
        return self.day - self.day[self.start[self.entity]]

    @property
    def gap(self) -> np.ndarray:
        """Each visit's days since its entity's one before; 0 for the first."""
        return np.where(self.age > 0, np.diff(self.day, prepend=0), 0)
