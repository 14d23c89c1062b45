"""What a simulated community knows about itself, and how its people sway each other."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from bayestrust.core.compiled import kernel
from bayestrust.core.display import Result, Summary
from bayestrust.data import tables
from bayestrust.data.ids import UNKNOWN, IdIndex
from bayestrust.data.links import Links
from bayestrust.data.simulation.names import GENRES
from bayestrust.data.sparse import group_rows


class Traits(NamedTuple):
    """One row per user, or per item."""

    effect: np.ndarray
    taste: np.ndarray
    noise: np.ndarray


class Influence(NamedTuple):
    """One row per declared link. A weight has the other sign where the link is reversed."""

    weight: np.ndarray
    turned: np.ndarray  # reversed during the first half of the period
    exception: np.ndarray  # reversed in this category, or -1


class History(NamedTuple):
    """Ratings, oldest first."""

    user: np.ndarray
    item: np.ndarray
    early: np.ndarray  # in the first half of the period
    luck: np.ndarray  # the noise is positive when this lies below its chance; NaN only asks


@dataclass(frozen=True, eq=False, repr=False)
class Truth(Result):
    """The values that a simulated community was drawn from."""

    declared: Links
    items: IdIndex
    category: np.ndarray
    user_traits: Traits
    item_traits: Traits
    influence: Influence
    history: History
    cutpoints: np.ndarray
    levels: np.ndarray

    @property
    def links(self) -> pd.DataFrame:
        """Each declared link in the data's order, with its true kind and weight at the end."""
        weight, turned, exception = self.influence
        kinds = np.array(["none", "trust", "distrust"])
        return self.declared.to_frame().assign(
            weight=weight,
            kind=kinds[np.sign(weight).astype(int)],
            turned=turned,
            exception=pd.Categorical.from_codes(exception, GENRES),
        )

    def expected_rating(self, pairs: pd.DataFrame) -> np.ndarray:
        """The true mean of each pair's rating; see `probabilities`."""
        return self.probabilities(pairs) @ self.levels

    def probabilities(self, pairs: pd.DataFrame) -> np.ndarray:
        """The true chance of each level, given how linked people had felt about the item.

        A pair that was rated is taken at the moment before its rating, any other pair at the end.
        """
        user, item = self._codes(pairs)
        mean, spread = latent_moments(self.user_traits, self.item_traits, user, item)
        below = ndtr((self.cutpoints - mean[:, None]) / spread[:, None])
        tilt = 2 * self._chance_above(user, item)[:, None] - 1
        return np.diff(below - tilt * np.minimum(below, 1 - below), prepend=0.0, append=1.0)

    def summary(self) -> Summary:
        weight = self.influence.weight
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

    def _chance_above(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        """Replay the ratings of these items, and then ask about each pair."""
        replayed = np.isin(self.history.item, item)
        asked = History(user, item, np.zeros(len(user), bool), np.full(len(user), np.nan))
        both = zip(self.history, asked, strict=True)
        history = History(*(np.r_[past[replayed], new] for past, new in both))
        chance = chance_above(history, self.declared, self.influence, self.category)
        pair = history.user.astype(np.int64) << 32 | history.item
        _, first, same = np.unique(pair, return_index=True, return_inverse=True)
        return chance[first[same[replayed.sum() :]]]


def latent_moments(
    users: Traits, items: Traits, user: np.ndarray, item: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of each pair's latent score, and the standard deviation of its noise."""
    mean = users.effect[user] + items.effect[item]
    for of_user, of_item in zip(users.taste.T, items.taste.T, strict=True):
        mean += of_user[user] * of_item[item]
    return mean, users.noise[user] * items.noise[item]


def chance_above(
    history: History, links: Links, influence: Influence, category: np.ndarray
) -> np.ndarray:
    """Each rating's chance of a positive noise, given linked people's earlier ratings of the item.

    Every such link multiplies the odds by (1 + rho s) / (1 - rho s), where s is the sign of the
    other's noise and rho = w / (2 - |w|). With one link, that is the link model exactly.
    """
    order = np.arange(len(history.item))
    by_item = group_rows(history.item, order, history.luck, (len(category), len(order)))
    real = np.flatnonzero(influence.weight)
    outgoing = links.select(real).outgoing
    weight, turned, exception = (column[real[outgoing.entry]] for column in influence)
    pull = Influence(2 * np.arctanh(weight / (2 - np.abs(weight))), turned, exception)
    chance = np.empty(len(order))
    chance[by_item.entry] = _sway(
        History(*(column[by_item.entry] for column in history)),
        by_item.start,
        outgoing.start,
        outgoing.column,
        pull,
        category,
    )
    return chance


@kernel
def _sway(
    history: History,
    item_start: np.ndarray,
    link_start: np.ndarray,
    target: np.ndarray,
    pull: Influence,
    category: np.ndarray,
) -> np.ndarray:
    chance = np.empty(len(history.user))
    felt = np.zeros(len(link_start), np.int8)  # the sign of each user's noise on this item
    for item in range(len(category)):
        for row in range(item_start[item], item_start[item + 1]):
            user, log_odds = history.user[row], 0.0
            for link in range(link_start[user], link_start[user + 1]):
                if felt[target[link]]:
                    turned = pull.turned[link] and history.early[row]
                    sign = -1 if turned != (pull.exception[link] == category[item]) else 1
                    log_odds += sign * felt[target[link]] * pull.weight[link]
            chance[row] = 1 / (1 + np.exp(-log_odds))
            if not np.isnan(history.luck[row]):
                felt[user] = 1 if history.luck[row] < chance[row] else -1
        for row in range(item_start[item], item_start[item + 1]):
            felt[history.user[row]] = 0
    return chance
