"""Ratings and links under one id index."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, wraps
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from bayestrust.core.display import Result, Summary, counted
from bayestrust.core.errors import DataWarning, InputError
from bayestrust.core.storage.netcdf import Saveable
from bayestrust.data import tables
from bayestrust.data.ids import IdIndex
from bayestrust.data.links import Links
from bayestrust.data.scale import Scale
from bayestrust.data.sparse import Rows, group_rows


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Dataset(Result, Saveable):
    """Ratings, and the links between the people who gave them.

    `ratings` has the columns user, item, rating and optionally time. `trust` has source, target
    and optionally weight and time, or is a networkx graph. `scale` is (low, high) or every level;
    by default it is read off the ratings. Link weights are divided by `max_weight`.
    Of a repeated pair the latest row counts; the display reports all that was merged or dropped.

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

    def __init__(
        self,
        ratings: pd.DataFrame,
        trust: Any = None,
        *,
        scale: Sequence[float] | Scale | None = None,
        max_weight: float = 1.0,
    ) -> None:
        rating = _rating_values(ratings)
        if not len(rating):
            raise InputError(f"{ratings.attrs.get('file', 'ratings')} holds no ratings")
        if scale is None:
            _check_no_strays(ratings, rating)
        scale = scale if isinstance(scale, Scale) else Scale.infer(rating, scale)
        _check_on_scale(ratings, rating, scale)
        users, user = IdIndex.empty("user").extend(ratings["user"])
        items, item = IdIndex.empty("item").extend(ratings["item"])
        links = Links.of(trust, users, max_weight)
        if trust is not None:
            _check_links_reach_raters(links, user)
        columns = _merged(user, item, rating, tables.times(ratings, "ratings"))
        self.__dict__.update(links=links, items=items, scale=scale, **columns)

    @property
    def users(self) -> IdIndex:
        return self.links.users

    @property
    def ratings(self) -> pd.DataFrame:
        columns = {"user": self.users.labels[self.user], "item": self.items.labels[self.item]}
        time = {} if self.time is None else {"time": self.time}
        return pd.DataFrame({**columns, "rating": self.rating, **time})

    @property
    def trust(self) -> pd.DataFrame:
        return self.links.to_frame()

    @cached_property
    def level(self) -> np.ndarray:
        """Each rating's level on the scale, from 0."""
        return self.scale.level_of(self.rating)

    @cached_property
    def by_user(self) -> Rows:
        return group_rows(self.user, self.item, self.rating, (len(self.users), len(self.items)))

    @cached_property
    def by_item(self) -> Rows:
        return group_rows(self.item, self.user, self.rating, (len(self.items), len(self.users)))

    def __len__(self) -> int:
        return len(self.rating)

    def encode(self, pairs: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The user and item codes of `pairs`, with -1 for ids that the data does not hold."""
        tables.require_columns(pairs, ["user", "item"], "pairs")
        return self.users.codes(pairs["user"]), self.items.codes(pairs["item"])

    def select(self, rows: np.ndarray) -> Dataset:
        """Some of the ratings, by position or mask, with the same ids, links and scale."""
        time = None if self.time is None else self.time[rows]
        return self.replaced(
            user=self.user[rows], item=self.item[rows], rating=self.rating[rows], time=time
        )

    def without(self, rows: np.ndarray | None) -> Dataset:
        """All the ratings but those at these positions."""
        if rows is None or not len(rows):
            return self
        return self.select(np.delete(np.arange(len(self)), rows))

    def with_trust(self, trust: Any, *, max_weight: float = 1.0) -> Dataset:
        """The same ratings with another graph, or with none."""
        links = Links.of(trust, self.users, max_weight)
        if trust is not None:
            _check_links_reach_raters(links, self.user)
        return self.replaced(links=links)

    def extend(
        self, ratings: pd.DataFrame | None = None, trust: Any = None, *, max_weight: float = 1.0
    ) -> Dataset:
        """This data and more. Known ids keep their codes, and a repeated pair is replaced."""
        users, changes = self.users, dict[str, Any]()
        if ratings is not None:
            rating = _rating_values(ratings)
            _check_on_scale(ratings, rating, self.scale)
            users, user = users.extend(ratings["user"])
            items, item = self.items.extend(ratings["item"])
            time = _joined_times(self.time, tables.times(ratings, "ratings"), len(rating))
            joined = np.r_[self.user, user], np.r_[self.item, item], np.r_[self.rating, rating]
            changes = {"items": items, **_merged(*joined, time)}
            changes["repeated"] += self.repeated
        old, new = self.links, Links.of(trust, users, max_weight)
        source, target = np.r_[old.source, new.source], np.r_[old.target, new.target]
        time = _joined_times(old.time, new.time, len(new)) if len(old) else new.time
        links = Links(new.users, source, target, np.r_[old.weight, new.weight], time)
        links = links.select(tables.latest(source, target, time)) if len(new) else links
        repeated = old.repeated + new.repeated + len(source) - len(links)
        self_links, learned = old.self_links + new.self_links, old.learned or new.learned
        links = replace(links, repeated=repeated, self_links=self_links, learned=learned)
        return self.replaced(links=links, **changes)

    def summary(self) -> Summary:
        links = self.links
        rates = np.bincount(self.user, minlength=len(self.users)) > 0
        graph = f"{counted(len(links), 'link')}, {(links.weight < 0).sum():,} of distrust"
        counts = {
            "Repeated ratings, replaced by the later one": self.repeated,
            "Repeated links, replaced by the later one": links.repeated,
            "Links from a user to themselves, dropped": links.self_links,
            "Linked users with no rating, kept": (_linked(links) & ~rates).sum(),
        }
        items = np.count_nonzero(np.bincount(self.item))
        return Summary(
            f"{counted(len(self), 'rating')} of {counted(items, 'item')} by "
            f"{counted(rates.sum(), 'user')}, on a scale of {self.scale}; "
            f"{graph if len(links) else 'no links'}",
            notes=tuple(f"{what}: {count:,}" for what, count in counts.items() if count),
        )

    def replaced(self, **changes: Any) -> Dataset:
        """A copy with some fields changed, unchecked."""
        data = object.__new__(Dataset)
        data.__dict__.update({f.name: getattr(self, f.name) for f in fields(Dataset)} | changes)
        return data


def check_data(data: Dataset) -> None:
    if not isinstance(data, Dataset):
        raise InputError(
            f"data must be a Dataset, as bt.Dataset(ratings); got {type(data).__name__}"
        )


def per_dataset[T](derive: Callable[[Dataset], T]) -> Callable[[Dataset], T]:
    """Keep a result for as long as its data set lives. The result must not hold the data set."""
    kept: WeakKeyDictionary[Dataset, T] = WeakKeyDictionary()
    deriving = threading.Lock()

    @wraps(derive)
    def cached(data: Dataset) -> T:
        with deriving:
            if data not in kept:
                kept[data] = derive(data)
            return kept[data]

    return cached


def _rating_values(ratings: pd.DataFrame) -> np.ndarray:
    tables.require_columns(ratings, ["user", "item", "rating"], "ratings")
    return tables.numbers(ratings, "rating", "ratings")


def _check_on_scale(ratings: pd.DataFrame, rating: np.ndarray, scale: Scale) -> None:
    if not scale.holds(pd.unique(rating)).all():
        off = ~scale.holds(rating)
        why = f"is off the scale of {scale}; scale= (--scale) states another"
        tables.refuse(ratings, "rating", off, "ratings", why)


def _check_no_strays(ratings: pd.DataFrame, rating: np.ndarray) -> None:
    """A slip such as 44, or a code such as 99, would stretch a short scale to reach it."""
    values, counts = np.unique(rating, return_counts=True)
    low, high = np.searchsorted(counts.cumsum(), np.array([0.025, 0.975]) * len(rating))
    if not 2 <= high - low <= 20:
        return
    island = np.r_[0, np.cumsum(np.diff(values) > 2 * (values[high] - values[low]))]
    if island[-1]:
        first, last = values[island == island[low]][[0, -1]]
        why = (
            f"is far from the others, which run from {first:g} to {last:g}; correct it, or if "
            "it is meant, give scale=(low, high) (--scale LOW,HIGH)"
        )
        tables.refuse(ratings, "rating", (rating < first) | (rating > last), "ratings", why)


def _merged(
    user: np.ndarray, item: np.ndarray, rating: np.ndarray, time: np.ndarray | None
) -> dict[str, Any]:
    kept = tables.latest(user, item, time)
    return {
        "user": user[kept],
        "item": item[kept],
        "rating": rating[kept],
        "time": None if time is None else time[kept],
        "repeated": len(rating) - len(kept),
    }


def _joined_times(old: np.ndarray | None, new: np.ndarray | None, count: int) -> np.ndarray | None:
    """New rows without a time count as the latest."""
    if old is None:
        return None
    if new is None or not count:
        return np.r_[old, np.full(count, old.max())] if count else old
    if (old.dtype.kind == "M") != (new.dtype.kind == "M"):
        raise InputError("time holds dates in one table and numbers in the other")
    return np.r_[old, new]


def _linked(links: Links) -> np.ndarray:
    return np.bincount(np.r_[links.source, links.target], minlength=len(links.users)) > 0


def _check_links_reach_raters(links: Links, user: np.ndarray) -> None:
    if not len(links):
        raise InputError("trust holds no links; leave it out to work without a graph")
    rates = np.bincount(user, minlength=len(links.users)) > 0
    linked = np.flatnonzero(_linked(links))
    if rates[linked].mean() < 0.05:
        labels = links.users.labels
        stranger, rater = labels[[linked[~rates[linked]][0], user[0]]].tolist()
        message = (
            f"{rates[linked].sum():,} of the {len(linked):,} ids in trust match a user who rated: "
            f"trust has ids such as {stranger!r}, and ratings such as {rater!r}"
        )
        if not rates[linked].any():
            raise InputError(message)
        warnings.warn(message, DataWarning, stacklevel=3)
