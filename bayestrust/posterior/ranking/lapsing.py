"""Which users have lapsed: those who have been away so long that they are unlikely to return."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from bayestrust.data.sparse import Rows
from bayestrust.posterior.ranking.features import ImplicitFeedback
from bayestrust.posterior.ranking.timeline import LOG_IDLE, LOG_TENURE
from bayestrust.posterior.ranking.train import RankerWeights

_MAX_CHANCE = 0.03  # a lapsed user's chance of a pick within one horizon is below this
_MAX_SHARE_OF_RETURNS = 0.1  # and at most this share of those who did return count as lapsed
_MIN_LOG_IDLE = 1.5  # nobody lapses sooner: about 0.007 spans
_NEWTON_STEPS = 20


class LapseRule(NamedTuple):
    """A logistic regression of returning on `_return_features`, and two thresholds."""

    coefficients: np.ndarray
    max_log_odds: float
    min_log_idle: float

    def log_odds(self, feedback: ImplicitFeedback, users: np.ndarray) -> np.ndarray:
        """Of a pick within one horizon, for users with ratings."""
        return _return_features(feedback, users) @ self.coefficients

    def has_lapsed(self, feedback: ImplicitFeedback, users: np.ndarray) -> np.ndarray:
        """A mask over the given users, who must have ratings."""
        is_unlikely = self.log_odds(feedback, users) < self.max_log_odds
        return is_unlikely & (feedback.user_time_features[users, LOG_IDLE] > self.min_log_idle)


class Lapsed(NamedTuple):
    """Who has lapsed, and the weights that find the picks missing from their records."""

    rule: LapseRule
    weights: RankerWeights


def fit_lapse_rule(cuts: list[tuple[ImplicitFeedback, Rows]]) -> LapseRule:
    """Learn who returns, from the picks before some cuts in time and those just after."""
    rows, outcomes = [], []
    for feedback, later in cuts:
        away = np.flatnonzero(feedback.user_time_features[:, LOG_IDLE] > 0)
        rows.append(_return_features(feedback, away))
        outcomes.append(np.diff(later.start)[away] > 0)
    features, has_returned = np.vstack(rows), np.concatenate(outcomes)
    coefficients, threshold = _logistic_regression(features, has_returned), logit(_MAX_CHANCE)
    if has_returned.any():
        log_odds = features[has_returned] @ coefficients
        threshold = min(threshold, np.quantile(log_odds, _MAX_SHARE_OF_RETURNS))
    return LapseRule(coefficients, float(threshold), _MIN_LOG_IDLE)


def _return_features(feedback: ImplicitFeedback, users: np.ndarray) -> np.ndarray:
    """A constant, and the logs of each user's idle time, tenure and number of picks."""
    start, of_time = feedback.by_user.start, feedback.user_time_features[users]
    activity = np.log1p(start[users + 1] - start[users])
    return np.column_stack([np.ones(len(users)), of_time[:, [LOG_IDLE, LOG_TENURE]], activity])


def _logistic_regression(features: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """The posterior mode under standard normal priors, by Newton's method."""
    coefficients = np.zeros(features.shape[1])
    for _ in range(_NEWTON_STEPS):
        chance = expit(features @ coefficients)
        precision = (features.T * (chance * (1 - chance))) @ features + np.eye(len(coefficients))
        coefficients += np.linalg.solve(precision, features.T @ (outcome - chance) - coefficients)
    return coefficients
