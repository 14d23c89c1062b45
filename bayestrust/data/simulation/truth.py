"""What a simulated community knows about itself."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr

from bayestrust.core.display import Result, Summary
from bayestrust.data import tables
from bayestrust.data.ids import UNKNOWN, IdIndex
from bayestrust.data.links import Links
from bayestrust.data.simulation.model import (
    EntityParameters,
    RatingHistory,
    TrueLinks,
    latent_moments,
    p_positive_noise,
)
from bayestrust.data.sparse import pair_keys


@dataclass(frozen=True, eq=False, repr=False)
class Truth(Result):
    """The values that a simulated community was drawn from.

    Attributes
    ----------
    declared : Links
        The links as their users stated them.
    items : IdIndex
        The items' ids.
    category : ndarray
        Each item's position in `genres`.
    genres : tuple of str
        The names of the categories.
    user_traits, item_traits : EntityParameters
        Each user's and item's bias (`effect`), latent `factors` and `noise_scale`.
    true_links : TrueLinks
        The true weight of each declared link. `links` gives it as a table.
    history : RatingHistory
        The ratings in order of time, with the draws that set the signs of their noise.
    cutpoints : ndarray
        The latent scores at which one level ends and the next begins.
    levels : ndarray
        The rating of each level.
    """

    declared: Links
    items: IdIndex
    category: np.ndarray
    genres: tuple[str, ...]
    user_traits: EntityParameters
    item_traits: EntityParameters
    true_links: TrueLinks
    history: RatingHistory
    cutpoints: np.ndarray
    levels: np.ndarray

    @property
    def links(self) -> pd.DataFrame:
        """Each declared link in the data's order, with its true kind and weight at the end."""
        weight, turned, exception = self.true_links
        kind_of_sign = np.array(["none", "trust", "distrust"])  # at 0, 1 and -1
        return self.declared.to_frame().assign(
            weight=weight,
            kind=kind_of_sign[np.sign(weight).astype(int)],
            turned=turned,
            exception=pd.Categorical.from_codes(exception, self.genres),
        )

    def expected_rating(self, pairs: pd.DataFrame) -> np.ndarray:
        """The true mean of each pair's rating, under `probabilities`.

        Parameters
        ----------
        pairs : DataFrame
            The columns `user` and `item`, with ids that were simulated.

        Returns
        -------
        ndarray
            One mean for each pair.

        Examples
        --------
        >>> from bayestrust import datasets
        >>> data = datasets.simulate(users=20)
        >>> error = data.rating - data.truth.expected_rating(data.ratings)
        >>> bool(error.std() < data.rating.std())
        True
        """
        return self.probabilities(pairs) @ self.levels

    def probabilities(self, pairs: pd.DataFrame) -> np.ndarray:
        """The true probability of each level, given how linked users had rated the item.

        A pair that was rated is taken at the moment before its rating, any other pair at the end.

        Parameters
        ----------
        pairs : DataFrame
            The columns `user` and `item`, with ids that were simulated.

        Returns
        -------
        ndarray
            One row for each pair, and one column for each level.

        Examples
        --------
        >>> from bayestrust import datasets
        >>> data = datasets.simulate(users=20)
        >>> found = data.truth.probabilities(data.ratings[:2])
        >>> found.shape, found.sum(axis=1).round(9).tolist()
        ((2, 5), [1.0, 1.0])
        """
        user, item = self._codes(pairs)
        mean, noise_sd = latent_moments(self.user_traits, self.item_traits, user, item)
        below = ndtr((self.cutpoints - mean[:, None]) / noise_sd[:, None])
        # The noise's CDF is 2 (1 - p) Phi below its centre, and 1 - 2 p (1 - Phi) above it.
        tilt = 2 * self._p_positive_noise(user, item)[:, None] - 1
        return np.diff(below - tilt * np.minimum(below, 1 - below), prepend=0.0, append=1.0)

    def summary(self) -> Summary:
        """Count the declared links by their true kind, and list them."""
        weight = self.true_links.weight
        return Summary(
            f"Of {len(weight):,} declared links, {(weight > 0).sum():,} are truly trust, "
            f"{(weight < 0).sum():,} distrust and {(weight == 0).sum():,} nothing",
            self.links[["source", "target", "kind", "weight"]],
        )

    def _codes(self, pairs: pd.DataFrame) -> list[np.ndarray]:
        tables.require_columns(pairs, ["user", "item"], "pairs")
        codes = [self.declared.users.codes(pairs["user"]), self.items.codes(pairs["item"])]
        for column, code in zip(("user", "item"), codes, strict=True):
            if (code == UNKNOWN).any():
                tables.refuse(pairs, column, code == UNKNOWN, "pairs", "was not simulated")
        return codes

    def _p_positive_noise(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        """Replay the ratings of these items, with the pairs as queries at the end."""
        replayed = np.isin(self.history.item, item)
        queries = RatingHistory(user, item, np.zeros(len(user), bool), np.full(len(user), np.nan))
        columns = zip(self.history, queries, strict=True)
        history = RatingHistory(*(np.r_[past[replayed], new] for past, new in columns))
        probability = p_positive_noise(history, self.declared, self.true_links, self.category)
        # A pair that was rated takes the probability of its first row, which is the rating.
        keys = pair_keys(history.user, history.item)
        _, first_row, pair = np.unique(keys, return_index=True, return_inverse=True)
        return probability[first_row[pair[replayed.sum() :]]]
