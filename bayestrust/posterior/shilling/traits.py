"""What the fake accounts of one attack tend to share, apart from their ratings of its target."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayestrust.data.dataset import Dataset
from bayestrust.data.search import find_entries
from bayestrust.data.sparse import elements_of, lengths, pair_keys, ragged_range, split_keys
from bayestrust.ordinal.drift.timeline import Clock, is_dated
from bayestrust.posterior.shilling.copies import originals

PUSH, SINK = 0, 1
# A rating's grade: how near it lies to the end of the scale that an attack aims for.
FAR, NEAR, EXTREME = range(3)
_GRADE_EDGES = 0.7, 0.9  # as shares of the way along the levels
_MOST_STEPS = 10  # a finer scale is read in tenths

TRAITS = (
    "any",
    "short burst",
    "long burst",
    "same items",
    "same opinions",
    "few ratings",
    "obscure items",
    "same friends",
    "copied profile",
)
_BURST_DAYS = 2, 30
_FEW_RATINGS = 3
_OBSCURE_SHARE = 0.2  # of all ratings go to the items that count as obscure
_LEAST_LIKE_MINDED = 15  # fewer people agree on three items by chance, among so many triples
_SAMPLED, _LEAST_SHARED = 8, 3
_FRIENDS = 3


class Yardsticks(NamedTuple):
    """The measures that traits are read with. They are taken once, from the fitted data."""

    clock: Clock | None  # None without times
    obscure_count: int  # an item with at most so many ratings is obscure
    longest_profile: int  # longer ones share items with everyone, so they do not count as sharing

    @classmethod
    def of(cls, data: Dataset) -> Yardsticks:
        ratings_by_count = np.bincount(counts := np.bincount(data.item), counts)
        obscure = np.searchsorted(ratings_by_count.cumsum(), _OBSCURE_SHARE * len(data))
        clock = Clock.of(data.time) if data.time is not None and is_dated(data.time) else None
        mean_profile = len(data) // np.count_nonzero(np.bincount(data.user))
        return cls(clock, int(obscure), 50 + 3 * int(mean_profile))


class ItemRaters(NamedTuple):
    """The ratings of some items, item after item and in the order of time."""

    items: np.ndarray
    position: np.ndarray  # of each rating's item in `items`
    user: np.ndarray
    level: np.ndarray
    day: np.ndarray | None
    has_few_ratings: np.ndarray
    picks_obscure_items: np.ndarray
    departs_from_original: np.ndarray  # the rater's items are another's, who did not rate this one

    @classmethod
    def of(
        cls, data: Dataset, items: np.ndarray, yardsticks: Yardsticks, without: np.ndarray
    ) -> ItemRaters:
        """The raters of `items`, but for the users `without`."""
        position, element = elements_of(data.by_item, items)
        kept = ~np.isin(data.by_item.column[element], without)
        position, row, day = position[kept], data.by_item.entry[element[kept]], None
        if yardsticks.clock is not None and data.time is not None:
            day = yardsticks.clock.days(data.time[row]).astype(np.int64)
            order = np.argsort((position << 32) + day)
            row, day = row[order], day[order]
        user = data.user[row]
        users, of_rating = np.unique(user, return_inverse=True)
        owner, element = elements_of(data.by_user, users)
        is_obscure = lengths(data.by_item, data.by_user.column[element]) <= yardsticks.obscure_count
        # The item in question is left out, or an obscure one would lend all its raters the trait.
        obscure = np.bincount(owner, is_obscure, len(users))[of_rating]
        obscure -= (lengths(data.by_item, items) <= yardsticks.obscure_count)[position]
        others = lengths(data.by_user, user) - 1
        level = data.scale.level_of(data.rating[row])
        picks_obscure = obscure > 2 * _OBSCURE_SHARE * others
        original = originals(data, users)[of_rating]
        departs = original >= 0
        departs[departs] = (
            find_entries(data.by_user, original[departs], data.item[row[departs]]) < 0
        )
        return cls(items, position, user, level, day, others < _FEW_RATINGS, picks_obscure, departs)

    def traits(self, data: Dataset, grade_of: np.ndarray, yardsticks: Yardsticks) -> np.ndarray:
        """Whether each rating has each of `TRAITS`, as (traits, ratings)."""
        is_extreme = grade_of[self.level] == EXTREME
        return np.array(
            [
                np.ones(len(is_extreme), bool),
                *(self._in_burst(is_extreme, days) for days in _BURST_DAYS),
                *self._coordination(data, grade_of, yardsticks.longest_profile),
                self.has_few_ratings,
                self.picks_obscure_items,
                self._with_friends(data, is_extreme),
                self.departs_from_original,
            ]
        )

    def _in_burst(self, is_extreme: np.ndarray, days: int) -> np.ndarray:
        """The window of so many days in which an item's extreme ratings most exceed its usual."""
        if self.day is None or not len(self.day):
            return np.zeros(len(is_extreme), bool)
        position, key = self.position, (self.position << 32) + self.day
        # The added rating keeps the usual share under 1, so that a fuller window always wins.
        usual = np.bincount(position, is_extreme) / (np.bincount(position) + 1)
        first, end = np.searchsorted(key, key), np.searchsorted(key, key + days)
        extremes = np.r_[0, is_extreme.cumsum()]
        excess = extremes[end] - extremes[first] - usual[position] * (end - first)
        start = key[best_of_each(position, excess, len(self.items))][position]
        return (start <= key) & (key < start + days)

    def _coordination(
        self, data: Dataset, grade_of: np.ndarray, longest: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The traits "same items" and "same opinions", which both concern partner items.

        Partners are sought in a few of the extreme raters' profiles, evenly spaced.
        """
        items, is_short = len(self.items), lengths(data.by_user, self.user) <= longest
        rows = np.flatnonzero((grade_of[self.level] == EXTREME) & is_short)
        count = np.bincount(position := self.position[rows], minlength=items)
        rank, total = ragged_range(count)[1], count[position]
        rows = rows[(rank * _SAMPLED % total < _SAMPLED) & (total >= _SAMPLED)]
        owner, element = elements_of(data.by_user, self.user[rows])
        position, other = self.position[rows][owner], data.by_user.column[element]
        keys, is_other = pair_keys(position, other), other != self.items[position]
        is_extreme = grade_of[data.level[data.by_user.entry[element]]] == EXTREME

        # Same items: having rated the item whose audience is most like those raters, by cosine.
        position, other, shared = _repeated(keys[is_other])
        audience = lengths(data.by_item, other)
        overlap = np.minimum(shared * np.maximum(count[position] / _SAMPLED, 1), audience)
        best = best_of_each(position, overlap**2 / audience, items)
        same_items = is_short & (self._levels_on(data, np.append(other, -1)[best]) >= 0)

        # Same opinions: having given that extreme to the two items that most of them gave it to.
        position, other, shared = _repeated(keys[is_other & is_extreme])
        same_opinions = is_short.copy()
        for _ in range(2):
            best = best_of_each(position, shared, items)
            partner = np.where(count >= _LEAST_LIKE_MINDED, np.append(other, -1)[best], -1)
            level = self._levels_on(data, partner)
            agrees = (level >= 0) & (grade_of[level] == EXTREME)
            # Editions and sequels get the same rating from everyone, which is no sign of a plot.
            is_witness = (level >= 0) & ~agrees
            repeats = np.bincount(self.position, is_witness & (level == self.level), items)
            is_unrelated = 2 * repeats < np.bincount(self.position, is_witness, items)
            same_opinions &= agrees & is_unrelated[self.position]
            position, other, shared = np.delete([position, other, shared], best[best >= 0], axis=1)
        is_many = np.bincount(self.position, same_opinions, items) >= _LEAST_LIKE_MINDED
        return same_items, same_opinions & is_many[self.position]

    def _with_friends(self, data: Dataset, is_extreme: np.ndarray) -> np.ndarray:
        """Whether those whom the rater trusts, or a few of them, all gave the item the extreme.

        That shows a ring even where so much trust was won for it that it passes for a community.
        """
        items, links = len(self.items), data.links.outgoing
        is_many = np.bincount(self.position, is_extreme, items) >= _LEAST_LIKE_MINDED
        degree = lengths(links, self.user) * (not data.links.learned)
        rows = np.flatnonzero((degree > 0) & is_many[self.position])
        extremes = pd.Index(pair_keys(self.position[is_extreme], self.user[is_extreme]))
        for number in range(_FRIENDS):
            link = links.start[self.user[rows]] + number * degree[rows] // _FRIENDS
            agrees = extremes.get_indexer(pair_keys(self.position[rows], links.column[link])) >= 0
            rows = rows[agrees & (links.value[link] > 0)]
        is_many = np.bincount(self.position[rows], minlength=items) >= _LEAST_LIKE_MINDED
        return (np.bincount(rows, minlength=len(degree)) > 0) & is_many[self.position]

    def _levels_on(self, data: Dataset, partner: np.ndarray) -> np.ndarray:
        """The level that each rater gave to the partner of the rated item, or -1."""
        level, rows = np.full(len(self.user), -1), np.flatnonzero((partner >= 0)[self.position])
        found = find_entries(data.by_user, self.user[rows], partner[self.position[rows]])
        level[rows[found >= 0]] = data.level[found[found >= 0]]
        return level


def _repeated(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The two codes and the count of each key that comes `_LEAST_SHARED` times or more."""
    keys, gap = np.sort(keys), _LEAST_SHARED - 1
    keys, spare = np.unique(keys[gap:][keys[gap:] == keys[:-gap]], return_counts=True)
    return *split_keys(keys), spare + gap


def steps(levels: int) -> np.ndarray:
    """Each level's step toward the aim, in a row for `PUSH` and one for `SINK`.

    >>> steps(12)[PUSH].tolist()
    [0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9]
    """
    count = min(levels, _MOST_STEPS)
    of_level = np.minimum(np.arange(levels) * count // (levels - 1), count - 1)
    return np.array([of_level, of_level[::-1]])


def grades(levels: int) -> np.ndarray:
    """Each level's grade, in a row for `PUSH` and one for `SINK`."""
    of_step = np.searchsorted(_GRADE_EDGES, np.linspace(0, 1, min(levels, _MOST_STEPS)), "right")
    return of_step[steps(levels)]


def best_of_each(group: np.ndarray, score: np.ndarray, groups: int) -> np.ndarray:
    """Where each group's highest score is, or -1 for a group that has none.

    >>> best_of_each(np.array([0, 0, 2]), np.array([1.0, 5.0, 3.0]), 3).tolist()
    [1, -1, 2]
    """
    highest, where = np.full(groups, -np.inf), np.full(groups, -1)
    np.maximum.at(highest, group, score.astype(float))
    at_highest = np.flatnonzero(score == highest[group])
    where[group[at_highest]] = at_highest
    return where
