"""Top lists."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from bayestrust.data.dataset import Dataset
from bayestrust.ordinal.intervals import credible_interval
from bayestrust.posterior.predictor import Predictor
from bayestrust.posterior.ranking.ranker import Candidates, Ranker

RANKINGS = "chance", "mean", "lower", "draw"
# By chance, this many more items than were asked for go on from the pick model to the rating model.
_SPARE_CANDIDATES = 60


class Request(NamedTuple):
    n: int
    by: str
    allowed: np.ndarray  # a mask over the items
    liked: float
    prob: float
    seed: int


class Scored(NamedTuple):
    """`place` is the user's position in the list of users that was asked about."""

    place: np.ndarray
    item: np.ndarray
    score: np.ndarray
    score_lower: np.ndarray
    score_upper: np.ndarray

    def best(self, n: int) -> tuple[Scored, np.ndarray]:
        """Each user's `n` highest scores in order, and their ranks from 1."""
        order = np.lexsort((-self.score, self.place))
        place = self.place[order]
        rank = np.arange(1, len(order) + 1) - np.searchsorted(place, place)
        return Scored(*(column[order[rank <= n]] for column in self)), rank[rank <= n]


def top_lists(
    users: np.ndarray,
    data: Dataset,
    predictor: Predictor,
    picks: Ranker | None,
    request: Request,
) -> dict[str, np.ndarray]:
    """The lists of one block of user codes. `data` has all ratings, those set aside too."""
    if picks is None:
        parts = [_by_rating(k, user, data, predictor, request) for k, user in enumerate(users)]
    else:
        parts = _by_chance(users, data, predictor, picks, request)
    scored, rank = _joined(parts).best(request.n)
    predicted = predictor.columns(users[scored.place], scored.item, request.prob)
    return {**scored._asdict(), "rank": rank, **predicted}


def _joined(parts: list[Scored]) -> Scored:
    nothing = Scored(*np.empty((2, 0), np.int32), *np.empty((3, 0)))
    return Scored(*map(np.concatenate, zip(nothing, *parts, strict=True)))


def _seen(data: Dataset, user: int) -> np.ndarray:
    rows = data.by_user
    return rows.column[rows.start[user] : rows.start[user + 1]] if user >= 0 else rows.column[:0]


def _by_chance(
    users: np.ndarray, data: Dataset, predictor: Predictor, picks: Ranker, request: Request
) -> list[Scored]:
    """P(she picks it up next) times P(she likes it). Both are taken as log-normal."""
    hidden = [len(_seen(data, user)) - len(_seen(predictor.data, user)) for user in users]
    wanted = request.n + _SPARE_CANDIDATES + max(hidden, default=0)
    top = picks.top(predictor.data, users, wanted, request.allowed)
    offered = top.item >= 0
    offered &= np.arange(offered.shape[1]) < request.n + _SPARE_CANDIDATES + np.c_[hidden]
    for place in np.flatnonzero(hidden):
        offered[place] &= ~np.isin(top.item[place], _seen(data, users[place]))
    places, candidates = np.nonzero(offered)[0], Candidates(*(table[offered] for table in top))
    likes, parts = data.scale.share_at_least(request.liked), []
    for rows in predictor.blocks(len(places)):
        item, chance, log_sd = (column[rows] for column in candidates)
        like = predictor.outlook(users[places[rows]], item).forecast(likes)[1].clip(1e-9)
        mean = like.mean(axis=1)
        variance = log_sd**2 + np.log1p(like.var(axis=1) / mean**2)
        reach, score = ndtri((1 + request.prob) / 2) * np.sqrt(variance), chance * mean
        lower, upper = (score * np.exp(sign * reach - variance / 2) for sign in (-1, 1))
        parts.append(Scored(places[rows], item, score, lower, upper.clip(max=1)))
    return parts


def _by_rating(
    place: int, user: int, data: Dataset, predictor: Predictor, request: Request
) -> Scored:
    """The expected rating: its mean, its lower bound, or one posterior draw of it."""
    items = np.setdiff1d(np.flatnonzero(request.allowed), _seen(data, user), assume_unique=True)
    draw = np.random.default_rng([request.seed, user + 1]).integers(predictor.stages.ratings.count)
    levels, parts = data.scale.levels, []
    for rows in predictor.blocks(len(items)):
        item = items[rows].astype(np.int32)
        expected = predictor.outlook(np.full(len(item), user), item).forecast(levels)[1]
        lower, upper = credible_interval(expected, levels[0], levels[-1], request.prob)
        score = {"mean": expected.mean(axis=1), "lower": lower, "draw": expected[:, draw]}
        parts.append(Scored(np.full(len(item), place), item, score[request.by], lower, upper))
    return _joined(parts).best(request.n)[0]
