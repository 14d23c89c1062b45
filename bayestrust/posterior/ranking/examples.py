"""Examples for the pick model to learn from: ratings that are hidden for the purpose."""

from __future__ import annotations

import numpy as np

from bayestrust.core.compiled import kernel
from bayestrust.core.parallel import blocks, map_tasks
from bayestrust.data.dataset import Dataset
from bayestrust.data.sparse import Rows
from bayestrust.posterior.ranking.candidates import (
    CAUSES,
    POPULARITY,
    USER_TRAITS,
    Evidence,
    gather,
    shut_out,
)
from bayestrust.posterior.ranking.features import Web, web_of
from bayestrust.posterior.ranking.train import Examples, Strengths, best_strengths

_USERS = 4000  # in each group and round, at most
_ROUNDS = 3  # for data with few users
_NEWCOMERS = 0.1  # the share of users whose ratings are all hidden
_HIDDEN = 0.2  # the share hidden of another user's ratings
_PICKS = 40  # read per user; together they weigh the square root of her number of hidden picks
_SAMPLE = 16  # unpicked items per user and cause
_FOCUS = 0.4


def learn(data: Dataset, seed: int, n_jobs: int) -> tuple[Strengths, Strengths]:
    """The strengths for users without ratings, and for users with some."""
    rng = np.random.default_rng(seed)
    raters = np.flatnonzero(np.diff(data.by_user.start))
    groups: tuple[list[Examples], ...] = [], []
    for _ in range(int(np.clip(2 * _USERS // max(_teaches(data).sum(), 1), 1, _ROUNDS))):
        hidden = _hide(data, raters, rng)
        known, picks = data.select(~hidden), data.select(hidden).by_user
        has_ratings = np.diff(known.by_user.start) > 0
        for examples, members in zip(groups, (~has_ratings, has_ratings), strict=True):
            users = np.flatnonzero(members & (np.diff(picks.start) > 0)).astype(np.int32)
            parts = blocks(len(users), 500) or [slice(0)]
            tasks = [(users[part], rng.integers(2**63)) for part in parts]
            examples += map_tasks(_examples, tasks, shared=(known, picks), n_jobs=n_jobs)
    without, with_some = map_tasks(best_strengths, groups, n_jobs=n_jobs)
    return without, with_some


def _hide(data: Dataset, raters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """All the ratings of some users, and a share of the ratings of others."""
    order = rng.permutation(raters)
    newcomers = min(int(_NEWCOMERS * len(order)), _USERS)
    others = order[newcomers:]
    chance = np.zeros(len(data.users), np.float32)
    chance[order[:newcomers]] = 1
    chance[others[_teaches(data)[others].cumsum() <= _USERS]] = _HIDDEN
    return rng.random(len(data), np.float32) < chance[data.user]


def _teaches(data: Dataset) -> np.ndarray:
    """Each user's chance of having some ratings hidden and some left."""
    count = np.diff(data.by_user.start)
    return (1 - _HIDDEN**count - (1 - _HIDDEN) ** count).clip(0)


def _examples(task: tuple[np.ndarray, int], known: Dataset, picks: Rows) -> Examples:
    users, rng = task[0], np.random.default_rng(task[1])
    web = web_of(known)
    popular = rng.choice(len(known.items), (len(users), _SAMPLE), p=np.exp(web.traits[:, 0]))
    rows, user_traits = _sample(web, users, picks, popular, Evidence.blank(known), rng)
    # An item that no known rating mentions is listed only because one was hidden.
    raters = np.diff(known.by_item.start)[rows[:, 3].astype(int)]
    rows, raters = rows[raters > 0], raters[raters > 0]
    user, cause, pick, item = rows[:, :4].T.astype(np.int64)
    traits = np.hstack([web.traits[item], user_traits[user]]).astype(np.float32)
    # Lists are drawn from the well-known items, so the fit must be best there.
    focus = np.exp(_FOCUS * (web.traits[item, 0] - web.traits[:, 0].max()))
    return Examples(cause, pick, item, raters, rows[:, 4] * focus, np.log(rows[:, 5]), traits)


@kernel
def _sample(
    web: Web,
    users: np.ndarray,
    picks: Rows,
    popular: np.ndarray,
    found: Evidence,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of (user, cause, pick, item, weight, share), and each user's traits."""
    rows = np.empty((len(users) * CAUSES * (_PICKS + _SAMPLE + 1), 6))
    traits, size = np.empty((len(users), USER_TRAITS)), 0
    pick_of = np.zeros(len(web.traits), np.int64)

    def put(n: int, cause: int, pick: int, k: int, weight: float, share: float) -> None:
        rows[size, 0], rows[size, 1], rows[size, 2] = n, cause, pick
        rows[size, 3], rows[size, 4], rows[size, 5] = k, weight, share

    for n, user in enumerate(users):
        gather(web, user, found)
        for t in range(USER_TRAITS):
            traits[n, t] = found.traits[t]
        unseen = np.exp(found.traits[-1])
        first, last = picks.start[user], picks.start[user + 1]
        stride = (last - first + _PICKS - 1) // (_PICKS)
        used = range(first + int(rng.random() * stride), last, stride)
        stake = np.sqrt(min(last - first, 10 * _PICKS))
        for at in used:
            k = picks.column[at]
            pick_of[k] = at + 1
            put(n, POPULARITY, at, k, stake / len(used), np.exp(web.traits[k, 0]) / unseen)
            size += 1
        for k in popular[n]:
            if found.items.total[k] == 0:
                share = np.exp(web.traits[k, 0])
                put(n, POPULARITY, -1, k, stake / (_SAMPLE * share), share / unseen)
                size += 1
        for cause in range(1, CAUSES):
            span = range(found.start[cause], found.start[cause + 1])
            total = squares = 0.0
            for at in span:
                total, squares = total + found.share[at], squares + float(found.share[at]) ** 2
            # Systematic sampling that favours strong evidence, where the hazard is.
            position = rng.random()
            for at in span:
                k, share = found.item[at], float(found.share[at])
                if first < pick_of[k] <= last:
                    put(n, cause, pick_of[k] - 1, k, stake / len(used), share)
                    size += 1
                chance = min(1.0, _SAMPLE / 2 * (share / total + share * share / squares))
                position += chance
                if position >= 1:
                    position -= 1
                    put(n, cause, -1, k, stake / chance, share)
                    size += 1
        shut_out(web, user, found, 0.0)
    return rows[:size], traits
