"""Trust and similar items together: eqs. 9 to 11 of Gao, Baras and Golbeck (2015)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayestrust.core.checks import check_count
from bayestrust.core.compiled import kernel
from bayestrust.data.dataset import Dataset
from bayestrust.data.similarity import item_similarities
from bayestrust.data.sparse import Rows
from bayestrust.recommend.aggregate import poll
from bayestrust.recommend.base import check_range
from bayestrust.recommend.inputs import Inputs
from bayestrust.recommend.neighbourhood import Alike, Reach, mark, reaches, within
from bayestrust.recommend.trust_weighted import TrustWeighted
from bayestrust.recommend.votes import Votes

_SEVERAL = -1  # the item of a vote that averages like items


class WalkSteps(NamedTuple):
    """The people who choose between their own like items and their neighbours."""

    user: np.ndarray
    item: np.ndarray
    person: np.ndarray
    step: np.ndarray
    theta: np.ndarray


@dataclass(frozen=True, kw_only=True)
class RandomPropagation(TrustWeighted):
    """Random trust propagation in its deterministic form (eq. 11).

    Someone who has not rated the item answers (1 - theta) * trust-weighted + theta * the
    similarity-weighted mean of her own ratings of like items. She asks her neighbours only if
    (1 - theta) * her largest weight reaches `gamma`. Like items have a positive similarity over
    `min_common` raters or more.
    """

    gamma: float = 0.1
    min_common: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self.gamma, "gamma")
        check_count(self.min_common, "min_common")

    def votes(self, inputs: Inputs, user: np.ndarray, item: np.ndarray) -> Votes:
        data, parts, depth = inputs.data, [], int(self.depth)
        alike = self._alike(data, item)
        for first, reach in reaches(data, user, item, depth, alike):
            pair = first + reach.voter_pair
            blank = np.zeros(len(data.items), np.int32), np.zeros(len(data.users), np.int32)
            answers = _answers(data.by_user, data.by_item.value, alike, pair, reach, blank)
            own, closest, ratings, scatter = np.ascontiguousarray(answers.T)
            onward = self._onward(inputs, _askers(reach, closest, user[first:], item[first:]))
            ballots = poll(reach, inputs.weights, own, onward, self._rule(data), depth)
            about = np.where(reach.voter_rating >= 0, item[pair], _SEVERAL)
            votes = Votes.single(pair, reach.voter_person, about, *ballots)
            # A mirror acts on her mean, so only the unmirrored part keeps its scatter.
            votes.ratings[:], votes.scatter[:] = ratings, scatter * (1 - votes.mirrored) ** 2
            parts.append(votes)
        return Votes.chain(parts)

    def _alike(self, data: Dataset, item: np.ndarray) -> Alike:
        distinct, row = np.unique(item, return_inverse=True)
        first, second, value, _ = item_similarities(data, distinct, int(self.min_common))
        like = np.flatnonzero(value > 0)
        start = np.append(np.searchsorted(first[like], distinct), len(like))
        return Alike(start[row], start[row + 1], second[like], value[like])

    def _onward(self, inputs: Inputs, askers: WalkSteps) -> np.ndarray:
        """The part of each asker's answer that her neighbours give, if they can."""
        needed = (self.gamma / (1 - askers.theta)).astype(np.float32)
        goes_on = _has_link(inputs.data.links.outgoing, inputs.weights, askers, needed)
        return (goes_on * (1 - self._stops(askers, inputs.draws))).astype(np.float32)

    def _stops(self, askers: WalkSteps, draws: int) -> np.ndarray:
        return askers.theta[:, None]

    def _itemised(self, inputs: Inputs, user: np.ndarray, item: np.ndarray) -> Votes:
        data, votes = inputs.data, self.votes(inputs, user, item)
        alike = self._alike(data, item)
        similarity = np.zeros(len(data.items))
        similarity[alike.item] = alike.similarity
        guesses, rows = votes.take(np.flatnonzero(votes.item == _SEVERAL)), data.by_user
        count = rows.start[guesses.person + 1] - rows.start[guesses.person]
        guess = np.repeat(np.arange(len(count)), count)
        at = np.arange(len(guess)) + (rows.start[guesses.person] - (count.cumsum() - count))[guess]
        like = similarity[rows.column[at]] > 0
        guess, at = guess[like], at[like]
        share = similarity[rows.column[at]]
        share /= np.bincount(guess, share)[guess]
        departure = rows.value[at] - np.bincount(guess, share * rows.value[at])[guess]
        split = guesses.take(guess)._replace(item=rows.column[at])
        split.weight[:] *= share[:, None]
        split.value[:] += (departure * (1 - split.mirrored))[:, None]
        return Votes.chain([votes.take(np.flatnonzero(votes.item != _SEVERAL)), split])

    def _votes_expected(self, data: Dataset, item: np.ndarray) -> np.ndarray:
        # Anyone within reach may vote, and each rater brings her other items as like ones.
        degree = len(data.links) / len(data.users)
        reached = min(len(data.users), int((1 + 5 * degree) ** self.depth))
        return reached + super()._votes_expected(data, item)


def _askers(reach: Reach, closest: np.ndarray, user: np.ndarray, item: np.ndarray) -> WalkSteps:
    """Theta is TrustWalker's: the largest similarity, times a logistic function of the step."""
    node = np.flatnonzero(np.diff(reach.first_edge))
    pair = np.searchsorted(reach.first_node, node, side="right") - 1
    step = reach.step[node]
    theta = np.append(closest, 0.0)[reach.voter[node]] / (1 + np.exp(-step / 2))
    return WalkSteps(user[pair], item[pair], reach.person[node], step, theta)


@kernel
def _answers(
    by_user: Rows,
    item_ratings: np.ndarray,
    alike: Alike,
    pair: np.ndarray,
    reach: Reach,
    blank: tuple[np.ndarray, np.ndarray],
) -> np.ndarray:
    """Each voter's rating or eq. 9, as (mean, largest similarity, effective count, variance)."""
    like_mark, latest = blank
    answers = np.empty((len(pair), 4))
    like, since = (0, 0), 0
    for voter, j in enumerate(reach.voter_person):
        if reach.voter_rating[voter] >= 0:
            answers[voter, 0], answers[voter, 2] = item_ratings[reach.voter_rating[voter]], 1.0
            answers[voter, 1] = answers[voter, 3] = 0.0
            continue
        if like != (alike.first[pair[voter]], alike.last[pair[voter]]):
            like, since = (alike.first[pair[voter]], alike.last[pair[voter]]), voter
            mark(alike.item, like, like_mark)
        if latest[j] > since:  # she has answered on this item for another user
            for which in range(4):
                answers[voter, which] = answers[latest[j] - 1, which]
            continue
        latest[j] = voter + 1
        total = squares = first = second = closest = 0.0
        for at in range(by_user.start[j], by_user.start[j + 1]):
            if within(like_mark[by_user.column[at]], like):
                s, rating = alike.similarity[like_mark[by_user.column[at]] - 1], by_user.value[at]
                total, squares, closest = total + s, squares + s * s, max(closest, s)
                first, second = first + s * rating, second + s * rating * rating
        answers[voter, 0], answers[voter, 1] = first / total, closest
        answers[voter, 2] = total * total / squares
        answers[voter, 3] = max(second / total - (first / total) ** 2, 0.0)
    return answers


@kernel
def _has_link(
    outgoing: Rows, weights: np.ndarray, askers: WalkSteps, needed: np.ndarray
) -> np.ndarray:
    """Eq. 10, per asker and draw, on the graph without the user."""
    found = np.zeros((len(needed), weights.shape[1]), np.bool_)
    for asker, j in enumerate(askers.person):
        for d in range(weights.shape[1]):
            for at in range(outgoing.start[j], outgoing.start[j + 1]):
                strong = weights[outgoing.entry[at], d] >= needed[asker]
                if strong and outgoing.column[at] != askers.user[asker]:
                    found[asker, d] = True
                    break
    return found
