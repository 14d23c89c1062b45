"""Ratings' times as the model sees them: whole days, visits and periods.

A *visit* is all of a user's ratings on one day. For an item it is all of its ratings in one band of
its age, where each band is about twice as long as the one before. A bias has one value a visit. The
overall level has one value a *period*, and periods hold about equally many ratings.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayestrust.core.errors import InputError
from bayestrust.data.sparse import pair_keys, split_keys
from bayestrust.ordinal.observed import ITEMS, USERS, Visits

_DAY = 86_400.0
# Numbers from 1985 to 2096 in seconds, or in thousandths of those, are taken for Unix times.
_UNIX_SECONDS = 0.5e9, 4e9
_LEAST_DAYS, _DAYS_OF_ANY_SPAN = 32, 256
_FARTHEST_DAY = 2**29
_MOST_PERIODS, _RATINGS_PER_PERIOD = 16, 200


class Clock(NamedTuple):
    """Turns times into days since the first rating.

    Where times are not dates, or span under 32 days, a "day" is 1/256 of their span.
    """

    origin: float
    day_length: float
    takes_dates: bool

    @classmethod
    def of(cls, time: np.ndarray) -> Clock:
        first, last = _as_numbers(time).min(), _as_numbers(time).max()
        takes_dates = time.dtype.kind == "M"
        low, high = _UNIX_SECONDS
        units = [1.0] if takes_dates else [u for u in (1, 1e3, 1e6, 1e9) if low <= first / u < high]
        if units and last - first >= _LEAST_DAYS * (day := _DAY * units[0]):
            return cls(float(first // day * day), day, takes_dates)
        return cls(float(first), float(last - first) / _DAYS_OF_ANY_SPAN, takes_dates)

    def days(self, time: np.ndarray) -> np.ndarray:
        if len(time) and (time.dtype.kind == "M") != self.takes_dates:
            given, fitted = ("numbers", "dates") if self.takes_dates else ("dates", "numbers")
            raise InputError(f"time holds {given} here, and {fitted} in the fitted ratings")
        days = np.floor((_as_numbers(time) - self.origin) / self.day_length)
        return days.clip(-_FARTHEST_DAY, _FARTHEST_DAY).astype(np.int32)


def is_dated(time: np.ndarray | None) -> bool:
    """Whether there are times, and they tell some ratings from others."""
    return time is not None and len(time) > 0 and bool(time.min() < time.max())


def _as_numbers(time: np.ndarray) -> np.ndarray:
    if time.dtype.kind == "M":
        return (time - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return time.astype(float)


class Timeline(NamedTuple):
    """When each rating was given."""

    clock: Clock
    span: int  # the day of the last rating
    period_start: np.ndarray  # (periods,) the first day of each
    period_day: np.ndarray  # (periods,) the mean day of its ratings
    visits: tuple[Visits, Visits]  # the users' and the items'

    @classmethod
    def of(
        cls, user: np.ndarray, item: np.ndarray, time: np.ndarray, sizes: tuple[int, int]
    ) -> Timeline:
        clock = Clock.of(time)
        day = clock.days(time)
        periods = min(2 + len(day) // _RATINGS_PER_PERIOD, _MOST_PERIODS)
        start = np.unique(np.quantile(day, np.arange(periods) / periods, method="lower"))
        period = period_of(start, day)
        visits = (
            find_visits(USERS, user, day, sizes[USERS]),
            find_visits(ITEMS, item, day, sizes[ITEMS]),
        )
        mean_day = np.bincount(period, day) / np.bincount(period)
        return cls(clock, int(day.max()), start, mean_day, visits)


def period_of(period_start: np.ndarray, day: np.ndarray) -> np.ndarray:
    return (np.searchsorted(period_start, day, side="right") - 1).clip(0)


def visit_day(side: int, day: np.ndarray, first_day: np.ndarray) -> np.ndarray:
    """The first day of the visit that a day belongs to. An item's start at ages 0, 1, 3, 7, ..."""
    if side == USERS:
        return day
    age = day - first_day
    _, exponent = np.frexp(age.clip(0) + 1)
    return first_day + np.minimum(2 ** (exponent - 1) - 1, age)


def find_visits(side: int, code: np.ndarray, day: np.ndarray, entities: int) -> Visits:
    first_day = np.full(entities, _FARTHEST_DAY, np.int32)
    np.minimum.at(first_day, code, day)
    keys = visit_keys(code, visit_day(side, day, first_day[code]))
    keys, of_rating = np.unique(keys, return_inverse=True)
    entity, shifted_day = split_keys(keys)
    return Visits(
        of_rating=of_rating.astype(np.uint32),
        start=np.searchsorted(entity, np.arange(entities + 1)),
        day=(shifted_day - _FARTHEST_DAY).astype(np.int32),
    )


def visit_keys(entity: np.ndarray, day: np.ndarray) -> np.ndarray:
    """Keys that sort by entity, and then by day."""
    return pair_keys(entity, day + _FARTHEST_DAY)


def age_covariate(age: np.ndarray, span: int) -> np.ndarray:
    """The log of the days since an entity's first rating. It is 1 at the span of the data."""
    return (np.log1p(np.maximum(age, 0)) / np.log1p(span)).astype(np.float32)
