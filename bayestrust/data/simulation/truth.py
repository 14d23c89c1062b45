"""What a simulated community knows about itself."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr

from bayestrust.core.display import Result, Summary
from bayestrust.core.errors import InputError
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
from bayestrust.data.simulation.timeline import Drift, drift_at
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
    time : ndarray
        The date of each rating in `history`.
    period : ndarray
        The first and the last date that were simulated.
    drift : Drift or None
        The paths of the overall level and of the biases, if they drift.
    arrival, release : ndarray
        The date from which each user and each item is there, by code.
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
    time: np.ndarray
    period: np.ndarray
    drift: Drift | None
    arrival: np.ndarray
    release: np.ndarray

    @property
    def arrivals(self) -> pd.Series:
        """The date on which each user arrived: the start of the period, but for newcomers."""
        return pd.Series(self.arrival, self.declared.users.labels.rename("user"), name="arrival")

    @property
    def releases(self) -> pd.Series:
        """The date on which each item came out: the start of the period, but for new releases."""
        return pd.Series(self.release, self.items.labels.rename("item"), name="release")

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
            The columns `user` and `item`, with ids that were simulated, and optionally `time`.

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

        A pair is taken just before its `time`, which may lie past the end of the period. Without
        that column, a pair that was rated is taken just before its rating, any other at the end.

        Parameters
        ----------
        pairs : DataFrame
            The columns `user` and `item`, with ids that were simulated, and optionally `time`.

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
        time, earlier = self._moments(pairs, user, item)
        mean, noise_sd = latent_moments(self.user_traits, self.item_traits, user, item)
        mean += drift_at(self.drift, self.period, user, item, time)
        below = ndtr((self.cutpoints - mean[:, None]) / noise_sd[:, None])
        # The noise's CDF is 2 (1 - p) Phi below its centre, and 1 - 2 p (1 - Phi) above it.
        tilt = 2 * self._p_positive_noise(user, item, time, earlier)[:, None] - 1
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

    def _moments(
        self, pairs: pd.DataFrame, user: np.ndarray, item: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The date at which each pair is taken, and how many ratings of `history` came before."""
        rated = pd.Index(pair_keys(self.history.user, self.history.item))
        row = rated.get_indexer(pd.Index(pair_keys(user, item)))
        time = tables.times(pairs, "pairs")
        if time is None:
            time = np.where(row >= 0, self.time[row], self.period[1])
        elif time.dtype.kind != "M":
            raise InputError("time in pairs must hold dates, as the simulated ratings do")
        # Ratings can share a second, so a rating's own moment is its row.
        is_own = (row >= 0) & (time == self.time[row])
        return time, np.where(is_own, row, np.searchsorted(self.time, time))

    def _p_positive_noise(
        self, user: np.ndarray, item: np.ndarray, time: np.ndarray, earlier: np.ndarray
    ) -> np.ndarray:
        """Replay the ratings of these items, with each pair as a query after `earlier` ratings."""
        replayed = np.flatnonzero(np.isin(self.history.item, item))
        early = time - self.period[0] < self.period[1] - time
        queries = RatingHistory(user, item, early, np.full(len(user), np.nan))
        order = np.argsort(np.r_[earlier, replayed], kind="stable")
        columns = zip(queries, self.history, strict=True)
        history = RatingHistory(*(np.r_[new, past[replayed]][order] for new, past in columns))
        probability = np.empty(len(order))
        probability[order] = p_positive_noise(
            history, self.declared, self.true_links, self.category
        )
        return probability[: len(user)]
