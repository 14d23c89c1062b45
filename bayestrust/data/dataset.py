"""Ratings and links under one id index."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayestrust.core.display import Result, Summary
from bayestrust.core.errors import InputError
from bayestrust.core.storage.netcdf import Saveable
from bayestrust.data import tables
from bayestrust.data.description import description
from bayestrust.data.events import PICK_SCALE, Events, event_table
from bayestrust.data.features import Features, check_ids_match, joined_features, with_rows
from bayestrust.data.ids import IdIndex
from bayestrust.data.links import Links, check_links_match_raters, check_same_scale, joined_links
from bayestrust.data.ratings import checked_codes, checked_scale, rating_table, set_aside
from bayestrust.data.repeats import distinct_rows
from bayestrust.data.rows import added_rows, event_rows, rating_rows, with_unrated_ids
from bayestrust.data.scale import Scale
from bayestrust.data.sparse import Rows, group_rows
from bayestrust.data.splicing import with_more_rows


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Dataset(Result, Saveable):
    """Ratings or events, the links between their users, and what else is known of them.

    Of a repeated rating or link the latest counts: by time if there is one, and then by row.
    The display reports all that was merged or dropped.

    Parameters
    ----------
    ratings : table or sparse matrix
        A pandas, polars or Arrow table of `user`, `item`, `rating` and optionally `time`, under
        any names that `read` knows, such as `userId`. A matrix has a row for each user, and its
        stored entries are the ratings. Other columns are kept for `formula=`.
    trust : table, networkx graph, matrix or Links, optional
        The links: `source`, `target`, and optionally `weight` and `time`. See `Links.of`.
    scale : sequence of float or Scale, optional
        The scale's two ends, or every level. By default it is read off the ratings.
    max_weight : float
        Link weights are divided by this, and must then lie in [-1, 1].
    unrated : float or list of float, optional
        The codes that mean "seen, not rated", such as -1. Their rows are picks, not ratings.
    implicit : bool, default False
        Whether the rows are events, such as clicks: `user`, `item`, and optionally `count` and
        `time`. The events of one pair add up.
    user_features, item_features : table, optional
        A column `user`, or `item`, beside any numbers, dates, labels and tags, with gaps. Tags are
        lists, or text joined by "|". Ids without ratings are welcome.

    Attributes
    ----------
    links : Links
        The links, as codes of `users`.
    items : IdIndex
        The items' ids.
    scale : Scale
        The levels that ratings fall into.
    user, item : ndarray
        Each rating's codes in `users` and `items`.
    rating : ndarray
        Each rating's value or, for events, the pair's total count.
    time : ndarray or None
        Each rating's time, as a number or a datetime in UTC. For events, the pair's first.
    repeated : int
        How many ratings were replaced by a later one.
    unrated : DataFrame or None
        The rows that held one of the `unrated_codes`, under the users' own ids.
    unrated_codes : tuple of float
        The codes that were given as `unrated=`.
    implicit : bool
        Whether the rows are pairs with events, and not ratings.
    events : Events or None
        The row, count and time of each event, if they have times.
    context : DataFrame or None
        The ratings' other columns, row for row: numbers, dates, and up to 1,000 short labels.
    user_features, item_features : Features or None
        The features, with a row for each code.

    Examples
    --------
    >>> ratings = pd.DataFrame({"user": ["a", "a", "b"], "item": "x", "rating": [1, 5, 4]})
    >>> Dataset(ratings, trust=pd.DataFrame({"source": ["c"], "target": ["a"]}))
    2 ratings of 1 item by 2 users, on a scale of 1 to 5 (5 levels); 1 link, 0 of distrust
    Repeated ratings, replaced by the later one: 1
    Linked users with no rating, kept: 1
    """

    links: Links
    items: IdIndex
    scale: Scale
    user: np.ndarray
    item: np.ndarray
    rating: np.ndarray
    time: np.ndarray | None
    repeated: int
    unrated: pd.DataFrame | None
    unrated_codes: tuple[float, ...]
    implicit: bool
    events: Events | None
    context: pd.DataFrame | None
    user_features: Features | None
    item_features: Features | None

    def __init__(
        self,
        ratings: Any,
        trust: Any = None,
        *,
        scale: Sequence[float] | Scale | None = None,
        max_weight: float = 1.0,
        unrated: float | Sequence[float] | None = None,
        implicit: bool = False,
        user_features: Any = None,
        item_features: Any = None,
    ) -> None:
        held = dict.fromkeys(field.name for field in fields(Dataset))
        held |= {"repeated": 0, "unrated_codes": (codes := checked_codes(unrated))}
        if implicit:
            if scale is not None or unrated is not None:
                raise InputError("events have no scale= and no unrated=; drop them, or implicit=")
            table, count = event_table(ratings)
        else:
            table, held["unrated"] = set_aside(rating_table(ratings, may_be_events=True), codes)
        if not (count.any() if implicit else len(table)):
            what = "events" if implicit else "ratings"
            raise InputError(f"{table.attrs.get('file', what)} holds no {what}")
        scale = PICK_SCALE if implicit else checked_scale(table, scale)
        users, user = IdIndex.empty("user").extend(table["user"])
        items, item = IdIndex.empty("item").extend(table["item"])
        users, items = with_unrated_ids(users, items, held["unrated"])
        links = Links.of(trust, users, max_weight)
        if trust is not None:
            check_links_match_raters(links, user)
        if implicit:
            held |= event_rows(None, table, user, item, count)
        else:
            held |= rating_rows(None, table, user, item)
        self.__dict__.update(held, links=links, items=items, scale=scale, implicit=bool(implicit))
        self.__dict__.update(vars(self._with_features(user_features, item_features)))
        check_ids_match(self.user_features, user, self.users)
        check_ids_match(self.item_features, item, self.items)

    @property
    def users(self) -> IdIndex:
        """The ids of everyone who rated or is linked."""
        return self.links.users

    @property
    def ratings(self) -> pd.DataFrame:
        """The ratings as a table of `user`, `item`, `rating` (or `count`) and perhaps `time`."""
        columns = {"user": self.users.labels[self.user], "item": self.items.labels[self.item]}
        time = {} if self.time is None else {"time": self.time}
        return pd.DataFrame(
            {**columns, "count" if self.implicit else "rating": self.rating, **time}
        )

    @property
    def trust(self) -> pd.DataFrame:
        """The links as a table of `source`, `target`, `weight` and perhaps `time`."""
        return self.links.to_frame()

    @cached_property
    def level(self) -> np.ndarray:
        """Each rating's level on the scale, from 0."""
        return np.ones(len(self), np.uint8) if self.implicit else self.scale.level_of(self.rating)

    @cached_property
    def by_user(self) -> Rows:
        """The ratings as sparse rows: one row per user, with items as columns."""
        return group_rows(self.user, self.item, self.rating, (len(self.users), len(self.items)))

    @cached_property
    def by_item(self) -> Rows:
        """The ratings as sparse rows: one row per item, with users as columns."""
        return group_rows(self.item, self.user, self.rating, (len(self.items), len(self.users)))

    def __len__(self) -> int:
        return len(self.rating)

    def encode(self, pairs: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Look up the codes of pairs of ids.

        Parameters
        ----------
        pairs : DataFrame
            The columns `user` and `item`.

        Returns
        -------
        user, item : ndarray
            The codes, with -1 for an id that the data does not hold.

        Examples
        --------
        >>> ratings = pd.DataFrame({"user": ["ann", "bob"], "item": "Up", "rating": [5, 1]})
        >>> user, item = Dataset(ratings).encode(ratings.assign(user=["bob", "cy"]))
        >>> user.tolist(), item.tolist()
        ([1, -1], [0, 0])
        """
        tables.require_columns(pairs, ["user", "item"], "pairs")
        return self.users.codes(pairs["user"]), self.items.codes(pairs["item"])

    def select(self, rows: np.ndarray) -> Dataset:
        """Keep some of the ratings.

        Parameters
        ----------
        rows : ndarray
            Their positions, each at most once, or a mask.

        Returns
        -------
        Dataset
            Those ratings, with the same ids, links and scale.

        Examples
        --------
        >>> ratings = pd.DataFrame({"user": ["ann", "bob"], "item": "Up", "rating": [5, 1]})
        >>> data = Dataset(ratings)
        >>> data.select(data.rating > 3).ratings
          user item  rating
        0  ann   Up     5.0
        """
        rows = distinct_rows(rows, len(self), "ratings")
        return self.replaced(
            user=self.user[rows],
            item=self.item[rows],
            rating=self.rating[rows],
            time=None if self.time is None else self.time[rows],
            events=self.events and self.events.of_rows(rows, len(self)),
            context=None
            if self.context is None
            else self.context.iloc[rows].reset_index(drop=True),
        )

    def without(self, rows: np.ndarray | None) -> Dataset:
        """Leave out some of the ratings.

        Parameters
        ----------
        rows : ndarray or None
            Their positions. None leaves out nothing.

        Returns
        -------
        Dataset
            The other ratings, with the same ids, links and scale.

        Examples
        --------
        >>> ratings = pd.DataFrame({"user": ["ann", "bob"], "item": "Up", "rating": [5, 1]})
        >>> Dataset(ratings).without([0]).ratings
          user item  rating
        0  bob   Up     1.0
        """
        if rows is None or not len(rows):
            return self
        rows = rows if np.asarray(rows).dtype == bool else np.unique(rows)
        left_out = distinct_rows(rows, len(self), "ratings")
        return self.select(np.delete(np.arange(len(self)), left_out))

    def with_trust(self, trust: Any, *, max_weight: float = 1.0) -> Dataset:
        """Replace the links.

        Parameters
        ----------
        trust : DataFrame, networkx graph, Links or None
            The new links, or None for no links.
        max_weight : float
            Link weights are divided by this, and must then lie in [-1, 1].

        Returns
        -------
        Dataset
            The same ratings with these links.

        Examples
        --------
        >>> ratings = pd.DataFrame({"user": ["ann", "bob"], "item": "Up", "rating": [5, 1]})
        >>> links = pd.DataFrame({"source": ["ann"], "target": ["bob"], "weight": [-5]})
        >>> Dataset(ratings).with_trust(links, max_weight=10).trust
          source target  weight
        0    ann    bob    -0.5
        """
        links = Links.of(trust, self.users, max_weight)
        if trust is not None:
            check_links_match_raters(links, self.user)
        return self.replaced(links=links)

    def extend(
        self,
        ratings: pd.DataFrame | None = None,
        trust: Any = None,
        *,
        max_weight: float | None = None,
        user_features: Any = None,
        item_features: Any = None,
    ) -> Dataset:
        """Add ratings, links and features. Known ids keep their codes; a repeated pair is replaced.

        Parameters
        ----------
        ratings : DataFrame, optional
            New ratings, on this data's scale. Rows without a time count as the latest. The
            data's codes for "not rated" still hold. New events add to the old.
        trust : DataFrame, networkx graph or Links, optional
            New links.
        max_weight : float, optional
            The new links' weights are divided by this, and must then lie in [-1, 1]. It is 1 by
            default, and must be given if the earlier links had another and the scale is unclear.
        user_features, item_features : table, optional
            Features of new ids, or new values of the given columns for known ids.

        Returns
        -------
        Dataset
            The old and the new together. This data set is left as it is.

        Examples
        --------
        >>> ratings = pd.DataFrame({"user": ["ann", "bob"], "item": "Up", "rating": [5, 1]})
        >>> Dataset(ratings).extend(ratings.assign(user=["cy", "ann"])).ratings
          user item  rating
        0  bob   Up     1.0
        1   cy   Up     5.0
        2  ann   Up     1.0
        """
        users, changes = (self.users, {}) if ratings is None else added_rows(self, ratings)
        if max_weight is None:
            check_same_scale(self.links, trust)
            max_weight = 1.0
        links = joined_links(self.links, Links.of(trust, users, max_weight))
        if "by_user" in changes:  # Links and unrated rows may bring ids too.
            for name, ids in ("by_user", links.users), ("by_item", changes["items"]):
                changes[name] = with_more_rows(changes[name], len(ids))
        return self.replaced(links=links, **changes)._with_features(user_features, item_features)

    def _with_features(self, user_table: Any, item_table: Any) -> Dataset:
        if user_table is None and item_table is None:
            return self
        of_users, users = joined_features(self.user_features, user_table, self.users)
        of_items, items = joined_features(self.item_features, item_table, self.items)
        links = self.links if users is self.users else replace(self.links, users=users)
        return self.replaced(
            links=links, items=items, user_features=of_users, item_features=of_items
        )

    def summary(self) -> Summary:
        """Count what the data holds.

        Returns
        -------
        Summary
            The counts in a sentence, and a note on each kind of row that was merged or dropped.
        """
        return description(self)

    def replaced(self, **changes: Any) -> Dataset:
        """Copy the data with some attributes changed. Nothing is checked.

        Parameters
        ----------
        **changes
            New values of attributes, which must fit the others in length and codes.

        Returns
        -------
        Dataset
            The copy, which shares all other arrays with this data set.

        Examples
        --------
        >>> ratings = pd.DataFrame({"user": ["ann", "bob"], "item": "Up", "rating": [5, 1]})
        >>> data = Dataset(ratings)
        >>> data.replaced(rating=6 - data.rating).ratings["rating"].tolist()
        [1.0, 5.0]
        """
        data = object.__new__(Dataset)
        data.__dict__.update({f.name: getattr(self, f.name) for f in fields(Dataset)} | changes)
        data.__dict__.update(
            user_features=with_rows(data.user_features, len(data.users)),
            item_features=with_rows(data.item_features, len(data.items)),
        )
        return data


def check_data(data: Dataset, *, implicit: bool = False) -> None:
    """Refuse an argument `data` that is not a `Dataset` of ratings or, if `implicit`, of events."""
    if not isinstance(data, Dataset):
        raise InputError(
            f"data must be a Dataset, as bt.Dataset(ratings); got {type(data).__name__}"
        )
    if data.implicit and not implicit:
        raise InputError("this needs ratings, and the data holds events (implicit=True)")
