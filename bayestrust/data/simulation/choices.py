"""Which items the simulated users rate, and when."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import kernel
from bayestrust.data.links import Links
from bayestrust.data.simulation.model import EntityParameters
from bayestrust.data.simulation.timeline import Lifetimes, attention, pick_time
from bayestrust.data.sparse import Rows

_P_FOLLOW = 0.35  # the share of choices that follow a trusted user, for those who have one
_UNCHOSEN = -1


class _Slots(NamedTuple):
    """One row per rating, grouped by user. The kernel fills them in."""

    start: np.ndarray  # each user's first row
    item: np.ndarray
    time: np.ndarray  # from 0 to 1; a uniform draw until the item is chosen


class _Preferences(NamedTuple):
    """What a user who chooses alone goes by."""

    urn: np.ndarray  # every item, repeated in proportion to its popularity
    user_factors: np.ndarray
    item_factors: np.ndarray
    lifetimes: Lifetimes


def draw_counts(total: int, weight: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Counts in proportion to `weight` that sum to `total`, none above `most`."""
    counts = np.zeros(len(weight), np.int64)
    while (left := total - counts.sum()) > 0:
        has_room = np.flatnonzero((counts < most) & (weight > 0))
        counts[has_room] += rng.multinomial(left, weight[has_room] / weight[has_room].sum())
        counts = np.minimum(counts, most)
    return counts


def draw_choices(
    counts: np.ndarray,
    users: EntityParameters,
    items: EntityParameters,
    trusted: Links,
    lifetimes: Lifetimes,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The user, the item and the time (from 0 to 1) of each rating, oldest first.

    `counts` is each user's number of ratings. Items with a higher bias are more popular.
    """
    popularity = rng.lognormal(0.8 * items.effect, 1.2)
    copies = np.ceil(50 * popularity / popularity.mean()).astype(int)
    urn = np.repeat(np.arange(len(copies), dtype=np.int32), copies)
    preferences = _Preferences(urn, users.factors, items.factors, lifetimes)
    total = counts.sum()
    slots = _Slots(
        np.r_[0, np.cumsum(counts)], np.full(total, _UNCHOSEN, np.int32), rng.random(total)
    )
    chosen_alone = rng.binomial(counts, 1 - _P_FOLLOW)
    # Everyone first chooses alone, so that the second round has choices to follow.
    no_links = trusted.select(np.empty(0, int))
    _fill_slots(slots, chosen_alone, preferences, no_links.outgoing, rng)
    _fill_slots(slots, counts, preferences, trusted.outgoing, rng)
    user = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    order = np.argsort(slots.time)
    return user[order], slots.item[order], slots.time[order]


@kernel
def _fill_slots(
    slots: _Slots,
    counts: np.ndarray,
    preferences: _Preferences,
    trusted: Rows,
    rng: np.random.Generator,
) -> None:
    """Fill each user's first `counts` slots with distinct items.

    A slot copies a random choice of a random trusted user, at a later time. Failing that, items
    are drawn by popularity, and accepted with probability 0.03 + expit(3 u.v - 1), times the
    attention that the item gets after the user's arrival.
    """
    start, item, time = slots
    urn, user_factors, item_factors, lifetimes = preferences
    last_chooser = np.full(len(item_factors), -1)
    for user in range(len(counts)):
        degree = trusted.start[user + 1] - trusted.start[user]
        arrival = lifetimes.arrival[user]
        for row in range(start[user], start[user] + counts[user]):
            if item[row] == _UNCHOSEN and degree:
                other = trusted.column[trusted.start[user] + int(rng.random() * degree)]
                other_row = start[other] + int(rng.random() * (start[other + 1] - start[other]))
                candidate = item[other_row] if other_row < start[other + 1] else _UNCHOSEN
                if candidate != _UNCHOSEN and last_chooser[candidate] != user:
                    item[row] = candidate
                    since = max(arrival, time[other_row])
                    time[row] = pick_time(lifetimes, candidate, since, time[row])
            while item[row] == _UNCHOSEN:
                candidate, affinity = urn[int(rng.random() * len(urn))], 0.0
                if last_chooser[candidate] == user:
                    continue
                for dimension in range(user_factors.shape[1]):
                    affinity += user_factors[user, dimension] * item_factors[candidate, dimension]
                fading, lasting = attention(lifetimes, candidate, arrival)
                if rng.random() < (0.03 + 1 / (1 + np.exp(1 - 3 * affinity))) * (fading + lasting):
                    item[row] = candidate
                    time[row] = pick_time(lifetimes, candidate, arrival, time[row])
            last_chooser[item[row]] = user
