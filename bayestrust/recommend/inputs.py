"""What an algorithm reads: the data, and draws of link weights and baselines."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayestrust.core.errors import InputError
from bayestrust.data.cache import per_dataset
from bayestrust.data.dataset import Dataset
from bayestrust.data.search import find_entries

# Koren's baseline, fitted by alternating least squares with the settings that Surprise uses.
_USER_SHRINKAGE, _ITEM_SHRINKAGE, _SWEEPS = 15, 10, 10


@dataclass(frozen=True, eq=False, repr=False)
class Inputs:
    """What an algorithm reads: a data set, and draws of its link weights and baselines.

    The baseline b_ik of user i and item k is `user_baseline[i] + item_baseline[k]`, in rating
    units. The arrays are kept as float32.

    Parameters
    ----------
    data : Dataset
        The ratings and links.
    weights : array_like
        The link weights, of shape (links, draws), in the order of `data.links`.
    user_baseline : array_like
        The user biases, of shape (users, draws).
    item_baseline : array_like
        The overall mean plus the item biases, of shape (items, draws).

    Examples
    --------
    Two draws that differ in which neighbour is trusted:

    >>> import pandas as pd
    >>> import bayestrust as bt
    >>> ratings = pd.DataFrame({"user": ["b", "c"], "item": "film", "rating": [5, 2]})
    >>> links = pd.DataFrame({"source": "a", "target": ["b", "c"], "weight": [0.75, 0.25]})
    >>> data = bt.Dataset(ratings, links, scale=(1, 5))
    >>> inputs = bt.recommend.Inputs(data, [[1, 0], [0, 1]], [[0, 0]] * 3, [[3.5, 3.5]])
    >>> bt.recommend.TrustWeighted().estimate(inputs, [data.users.code("a")], [0]).value.tolist()
    [[5.0, 2.0]]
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
        """Build inputs with one draw: the declared weights, and baselines from shrunken means.

        The biases are shrunk by 15 ratings for a user and 10 for an item, over ten alternating
        sweeps.

        Parameters
        ----------
        data : Dataset
            The ratings and links.

        Returns
        -------
        Inputs
            The inputs that `Algorithm.predict` uses.

        Examples
        --------
        >>> import pandas as pd
        >>> import bayestrust as bt
        >>> ratings = pd.DataFrame({"user": ["b", "c"], "item": "film", "rating": [5, 2]})
        >>> links = pd.DataFrame({"source": "a", "target": ["b", "c"], "weight": [0.75, 0.25]})
        >>> data = bt.Dataset(ratings, links, scale=(1, 5))
        >>> inputs = bt.recommend.Inputs.plain(data)
        >>> inputs.weights.tolist(), inputs.item_baseline.tolist()
        ([[0.75], [0.25]], [[3.5]])
        """
        return cls(data, *_plain_columns(data))

    @property
    def draws(self) -> int:
        """Number of draws, which is the number of columns of each array."""
        return self.weights.shape[1]

    def ratings_of(self, item: int) -> tuple[np.ndarray, np.ndarray]:
        """Look up who rated an item, and how.

        Parameters
        ----------
        item : int
            The item's code.

        Returns
        -------
        people : numpy.ndarray
            The raters' user codes, in rising order.
        ratings : numpy.ndarray
            Their ratings.

        Examples
        --------
        >>> import pandas as pd
        >>> import bayestrust as bt
        >>> ratings = pd.DataFrame({"user": ["b", "c"], "item": "film", "rating": [5, 2]})
        >>> links = pd.DataFrame({"source": "a", "target": ["b", "c"], "weight": [0.75, 0.25]})
        >>> data = bt.Dataset(ratings, links, scale=(1, 5))
        >>> people, ratings = bt.recommend.Inputs.plain(data).ratings_of(data.items.code("film"))
        >>> data.users.labels[people].tolist(), ratings.tolist()
        (['b', 'c'], [5.0, 2.0])
        """
        rows = self.data.by_item
        span = slice(rows.start[item], rows.start[item + 1])
        return rows.column[span].copy(), rows.value[span].copy()

    def trust(
        self, source: np.ndarray | int, target: np.ndarray | int, missing: float = 0.0
    ) -> np.ndarray:
        """Look up the weights of direct links, in every draw.

        Parameters
        ----------
        source, target : int or array_like of int
            User codes, which are broadcast against each other.
        missing : float, default 0
            The weight to give where there is no link.

        Returns
        -------
        numpy.ndarray
            The weights, of shape (pairs, draws).

        Examples
        --------
        >>> import pandas as pd
        >>> import bayestrust as bt
        >>> ratings = pd.DataFrame({"user": ["b", "c"], "item": "film", "rating": [5, 2]})
        >>> links = pd.DataFrame({"source": "a", "target": ["b", "c"], "weight": [0.75, 0.25]})
        >>> data = bt.Dataset(ratings, links, scale=(1, 5))
        >>> a, b = data.users.codes(["a", "b"])
        >>> bt.recommend.Inputs.plain(data).trust([a, b], [b, a]).tolist()
        [[0.75], [0.0]]
        """
        link = find_entries(self.data.links.outgoing, source, target)
        weight = np.full((len(link), self.draws), missing, np.float32)
        weight[link >= 0] = self.weights[link[link >= 0]]
        return weight


@per_dataset
def _plain_columns(data: Dataset) -> tuple[np.ndarray, ...]:
    """The declared weights and the two baselines, each as one column."""
    rows, n_users, n_items = data.by_user, len(data.users), len(data.items)
    rated = sparse.csr_array((np.ones(len(data)), rows.column, rows.start), (n_users, n_items))
    mean = data.rating.mean() if len(data) else data.scale.levels.mean()
    user_total = np.bincount(data.user, data.rating - mean, n_users)
    item_total = np.bincount(data.item, data.rating - mean, n_items)
    user_count, item_count = np.diff(rows.start), np.diff(data.by_item.start)
    user_bias = np.zeros(n_users)
    for _ in range(_SWEEPS):
        item_bias = (item_total - rated.T @ user_bias) / (_ITEM_SHRINKAGE + item_count)
        user_bias = (user_total - rated @ item_bias) / (_USER_SHRINKAGE + user_count)
    columns = data.links.weight, user_bias, mean + item_bias
    return tuple(column.astype(np.float32)[:, None] for column in columns)
