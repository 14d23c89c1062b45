"""Each user's habit of using some levels of the scale and not others."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import gammaln, softmax

from bayestrust.data.dataset import Dataset
from bayestrust.ordinal.draws import RatingDraws

# A user's own strength is one of these, log-normal around a median that is learned for all.
_STRENGTHS = (3.0 ** np.arange(-1, 7))[:, None, None]
_LOG_WIDTH = 1.5
_MEDIANS = 2.0 ** np.arange(-1, 11)


class Habits(NamedTuple):
    """How often each user gave each level, and how often the rating model expected her to.

    A level's odds are multiplied by (strength + given) / (strength + expected): the mean of a
    Gamma factor with mean 1, after those counts. The strength, which is high for someone without
    habits, is averaged over its posterior. The last row is a stranger's.
    """

    given: np.ndarray
    expected: np.ndarray

    @classmethod
    def of(cls, data: Dataset, ratings: RatingDraws) -> "Habits":
        shape = len(data.users) + 1, len(data.scale)
        ones = np.ones(len(data), np.float32)
        given = sparse.coo_array((ones, (data.user, data.level)), shape=shape).toarray()
        expected, order = np.zeros(shape, np.float32), data.by_user.entry
        user = data.user[order]
        for rows, latent in ratings.in_blocks(user, data.item[order]):
            starts = np.flatnonzero(np.diff(user[rows], prepend=-1))
            probabilities = latent.forecast(data.scale.levels)[0]
            expected[user[rows][starts]] += np.add.reduceat(probabilities, starts)
        return cls(given, expected)

    def of_users(self, user: np.ndarray) -> "UserHabits":
        users, place = np.unique(user, return_inverse=True)
        given, expected = self.given[users], self.expected[users]
        shape, rate = _STRENGTHS + given, _STRENGTHS + expected
        prior = _STRENGTHS * np.log(_STRENGTHS) - gammaln(_STRENGTHS)
        evidence = (gammaln(shape) - shape * np.log(rate) + prior).sum(axis=2)
        return UserHabits(place, evidence, (shape / rate).astype(np.float32))


class UserHabits(NamedTuple):
    """The habits behind some pairs, at each strength."""

    place: np.ndarray  # (pairs,) each one's user
    log_evidence: np.ndarray  # (strengths, users)
    factor: np.ndarray  # (strengths, users, levels)

    def factors(self, median: float) -> np.ndarray:
        """What each pair's odds of each level are multiplied by."""
        log_prior = -((np.log(_STRENGTHS[:, 0] / median) / _LOG_WIDTH) ** 2) / 2
        weight = softmax(self.log_evidence + log_prior, axis=0).astype(np.float32)
        return (weight[:, :, None] * self.factor).sum(axis=0)[self.place]


def best_median(folds: list[tuple[UserHabits, np.ndarray, np.ndarray]]) -> float:
    """The median strength that best predicts held-out levels, given their plain probabilities."""

    def log_posterior(median: float) -> float:
        total = -(np.log(median / 16) ** 2) / 8
        for habits, probabilities, level in folds:
            tilted = probabilities * habits.factors(median)
            total += np.log(tilted[np.arange(len(level)), level] / tilted.sum(axis=1)).sum()
        return float(total)

    return float(max(_MEDIANS, key=log_posterior))
