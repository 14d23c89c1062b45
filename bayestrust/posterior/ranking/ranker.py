"""The chance that an unseen item is the next one that a user picks up.

It is a noisy-OR: popularity, similar items, similar people and linked people can each cause the
pick, so that their hazards add. An item comes first with its share of all the hazard.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import inline_kernel, kernel
from bayestrust.data.dataset import Dataset, per_dataset
from bayestrust.posterior.ranking.candidates import (
    CAUSES,
    POPULARITY,
    Evidence,
    Tally,
    add,
    gather,
    keep_best,
    shut_out,
)
from bayestrust.posterior.ranking.examples import learn
from bayestrust.posterior.ranking.features import Web, web_of
from bayestrust.posterior.ranking.train import Strengths

_ONE = 0x3F80  # the leading bits of 1.0


class Candidates(NamedTuple):
    """Items, the chance of each, and the standard deviation of its logarithm."""

    item: np.ndarray
    chance: np.ndarray
    log_sd: np.ndarray


class _Catalogue(NamedTuple):
    """The parts of each hazard that do not depend on the user."""

    factor: np.ndarray  # (causes, items)
    popular: np.ndarray  # items, by falling hazard of popularity
    all_popular: float  # the sum of popularity's factors
    powered: np.ndarray  # (causes, leading 16 bits of a float32 share): share ** power


@dataclass(frozen=True, eq=False)
class Ranker:
    """The learned strengths of the causes. It scores any data set, such as an extended one."""

    without_ratings: Strengths
    with_ratings: Strengths

    @classmethod
    def fit(cls, data: Dataset, seed: int = 0, n_jobs: int = -1) -> Ranker:
        return cls(*learn(data, seed, n_jobs))

    def top(
        self, data: Dataset, users: np.ndarray, n: int, allowed: np.ndarray | None = None
    ) -> Candidates:
        """Each user's `n` likeliest unseen items, best first, padded with item -1.

        `users` holds codes, -1 for an unknown user. `allowed` is a mask over all items.
        """
        users, n = np.asarray(users, np.int32), min(n, len(data.items))
        allowed = np.ones(len(data.items), bool) if allowed is None else np.asarray(allowed, bool)
        item, hazard = np.full((len(users), n), -1, np.int32), np.zeros((len(users), n))
        misfit, web = np.empty((len(users), 1)), web_of(data)
        work = Evidence.blank(data), Tally.blank(len(data.items))
        rates = _has_ratings(data, users)
        for strengths, rows in ((self.without_ratings, ~rates), (self.with_ratings, rates)):
            if rows.any():
                model = strengths, _catalogue(data, web, strengths)
                _top(web, *model, users, np.flatnonzero(rows), allowed, *work, item, hazard)
                misfit[rows] = strengths.misfit
        order = np.argsort(-hazard, axis=1, kind="stable")
        best, chance = (np.take_along_axis(table, order, 1) for table in (item, hazard))
        return _picks(data, best, chance, misfit)

    def chances(self, data: Dataset, user: int, items: np.ndarray) -> Candidates:
        """One user's chances for the given item codes. A seen item has 0; -1 is a new item."""
        users, items = np.array([user], np.int32), np.asarray(items, np.int32)
        strengths = self.with_ratings if _has_ratings(data, users)[0] else self.without_ratings
        web, found, tally = web_of(data), Evidence.blank(data), Tally.blank(len(data.items))
        catalogue = _catalogue(data, web, strengths)
        _, leak = _hazards(web, strengths, catalogue, users[0], found, tally)
        popular = catalogue.factor[POPULARITY, np.where(items < 0, catalogue.popular[-1], items)]
        hazard = leak * popular + np.where(items < 0, 0, tally.total[items])
        hazard[(items >= 0) & (found.items.total[items] < 0)] = 0
        return _picks(data, items, hazard, strengths.misfit)


def _has_ratings(data: Dataset, users: np.ndarray) -> np.ndarray:
    return (users >= 0) & (data.by_user.start[users + 1] > data.by_user.start[users])


def _picks(
    data: Dataset, item: np.ndarray, chance: np.ndarray, misfit: np.ndarray | float
) -> Candidates:
    """An item's appeal is known only as well as a count of its raters can tell."""
    raters = np.where(item < 0, 0, data.by_item.start[item + 1] - data.by_item.start[item])
    return Candidates(item, chance.clip(max=1), np.sqrt(misfit**2 + 1 / (raters + 0.5)))


@per_dataset
def _catalogues(data: Dataset) -> dict[bytes, _Catalogue]:
    return {}


def _catalogue(data: Dataset, web: Web, strengths: Strengths) -> _Catalogue:
    kept, key = _catalogues(data), b"".join(np.asarray(part).tobytes() for part in strengths)
    if key not in kept:
        own = slice(web.traits.shape[1])
        logs = strengths.slopes[:, own] @ web.traits.clip(strengths.low[own], strengths.high[own]).T
        logs[POPULARITY] += strengths.power[POPULARITY] * web.traits[:, 0]
        popular = np.argsort(-logs[POPULARITY], kind="stable").astype(np.int32)
        factor = np.exp(logs).astype(np.float32)
        all_popular = float(factor[POPULARITY].sum(dtype=float))
        shares = (np.arange(_ONE + 1, dtype=np.uint32) << 16 | 1 << 15).view(np.float32)
        powered = shares ** strengths.power[:, None]
        kept[key] = _Catalogue(factor, popular, all_popular, powered.astype(np.float32))
    return kept[key]


@inline_kernel
def _user_factor(strengths: Strengths, cause: int, traits: np.ndarray) -> float:
    log, skipped = strengths.offset[cause], len(strengths.low) - len(traits)
    for t in range(skipped, len(strengths.low)):
        trait = min(max(traits[t - skipped], strengths.low[t]), strengths.high[t])
        log += strengths.slopes[cause, t] * trait
    return np.exp(log)


@kernel
def _hazards(
    web: Web, strengths: Strengths, catalogue: _Catalogue, user: int, found: Evidence, tally: Tally
) -> tuple[int, float]:
    """Sum the personal hazards into `tally`. Return its count, and the factor of popularity.

    Both are scaled so that the hazards of all her unseen items sum to 1.
    """
    gather(web, user, found)
    total, touched, count = tally.total, tally.touched, 0
    bits = found.share.view(np.uint32)
    for cause in range(1, CAUSES):
        factor = _user_factor(strengths, cause, found.traits)
        for at in range(found.start[cause], found.start[cause + 1]):
            k = found.item[at]
            hazard = factor * catalogue.factor[cause, k] * catalogue.powered[cause, bits[at] >> 16]
            count = add(total, touched, count, k, hazard)
    among_unseen = np.exp(-strengths.power[POPULARITY] * found.traits[-1])
    leak = _user_factor(strengths, POPULARITY, found.traits) * among_unseen
    popular = catalogue.all_popular
    if user >= 0:
        for k in web.by_user.column[web.by_user.start[user] : web.by_user.start[user + 1]]:
            popular -= catalogue.factor[POPULARITY, k]
    whole = leak * max(popular, 1e-12 * catalogue.all_popular)
    for k in touched[:count]:
        whole += total[k]
    for k in touched[:count]:
        total[k] = max(total[k] / whole, 1e-20)
    return count, leak / whole


@kernel
def _top(
    web: Web,
    strengths: Strengths,
    catalogue: _Catalogue,
    users: np.ndarray,
    rows: np.ndarray,
    allowed: np.ndarray,
    found: Evidence,
    tally: Tally,
    item: np.ndarray,
    hazard: np.ndarray,
) -> None:
    total, touched, n = tally.total, tally.touched, item.shape[1]
    for row in rows:
        count, leak = _hazards(web, strengths, catalogue, users[row], found, tally)
        # Of the items that only popularity causes, none past the first n can make the list.
        left = n
        for k in catalogue.popular:
            if left == 0:
                break
            if allowed[k] and found.items.total[k] == 0:
                count, left = add(total, touched, count, k, 0.0), left - 1
        kept = 0
        for k in touched[:count]:
            total[k] = total[k] + leak * catalogue.factor[POPULARITY, k] if allowed[k] else 0.0
            touched[kept] = k
            kept += allowed[k]
        for place, k in enumerate(touched[: keep_best(tally, kept, n)]):
            item[row, place], hazard[row, place] = k, total[k]
            total[k] = 0
        shut_out(web, users[row], found, 0.0)
