"""Training and scoring every model on one fold of a cross-validation."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayestrust.core.errors import InputError
from bayestrust.core.tasks import checkpoint
from bayestrust.data.dataset import Dataset
from bayestrust.data.search import find_entries
from bayestrust.evaluate import metrics
from bayestrust.evaluate.splits import Split
from bayestrust.evaluate.training import TrainedModel
from bayestrust.evaluate.tuning import tune_and_train
from bayestrust.ordinal.intervals import shortest_run
from bayestrust.posterior.result import Fit

# The intervals whose coverage makes up a calibration curve.
_NOMINAL_PROBS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


class ScoringOptions(NamedTuple):
    """The arguments of `cross_validate` that every fold needs."""

    by: str
    prob: float
    n: int
    liked: float
    list_users: int | None
    seed: int


class FoldScores(NamedTuple):
    """One model on one fold."""

    mean: np.ndarray  # per test rating
    ratings: pd.DataFrame  # of `score_ratings`
    lists: pd.DataFrame | None  # of `score_lists`, if any lists were asked for
    calibration: pd.DataFrame | None  # sums of mass and coverage, if the model gives probabilities
    tuning: pd.DataFrame | None  # if the model is a Grid


def score_fold(
    held_out: tuple[np.ndarray, Any], data: Dataset, models: dict[str, Any], options: ScoringOptions
) -> list[FoldScores]:
    """Score one model at a time, so that a worker never holds more than one fit.

    `held_out` is a split's `rows` and `start`, which are far less to send to a worker than a Split.
    """
    fold, results = Split(data, *held_out), []
    users = np.unique(data.user[metrics.relevant_rows(fold, options.liked)])
    users = np.sort(np.random.default_rng(options.seed).permutation(users)[: options.list_users])
    for name, model in models.items():
        try:
            scores = _score(model, fold, users, options)
        except InputError as error:
            raise type(error)(f"model {name!r}: {error}") from error
        results.append(scores)
        checkpoint()
    return results


def _score(model: Any, fold: Split, users: np.ndarray, options: ScoringOptions) -> FoldScores:
    """Train one model, and score its predictions and its top lists for these user codes."""
    trained, tuning = tune_and_train(model, fold.train, options.by, options.seed)
    _check_unseen(trained, fold)
    mean, probabilities = trained.predict(fold.test)
    ratings = metrics.score_ratings(fold, mean, probabilities, options.prob)
    lists = None
    if len(users):
        top = trained.top_lists(users, options.n, options.liked)
        ids = fold.data.users.labels[users]
        lists = metrics.score_lists(fold, top, options.n, options.liked, ids)
    calibration = None if probabilities is None else _coverage_counts(fold, probabilities)
    return FoldScores(mean, ratings, lists, calibration, tuning)


def _check_unseen(model: TrainedModel, fold: Split) -> None:
    """Refuse a Fit whose data holds any of the fold's test ratings."""
    if isinstance(model.source, Fit):
        user, item = model.source.data.encode(fold.test)
        if (find_entries(model.source.data.by_user, user[user >= 0], item[user >= 0]) >= 0).any():
            raise InputError("its Fit has seen test ratings; fit the Dataset that it is given")


def _coverage_counts(fold: Split, probabilities: Any) -> pd.DataFrame:
    """The total mass that intervals claimed and the ratings that they held, to sum over folds."""
    level = fold.train.scale.level_of(fold.data.rating[fold.rows])
    cold = fold.cold_users[fold.data.user[fold.rows]]
    probabilities = np.array(probabilities, float, order="C")
    rows = []
    for prob in _NOMINAL_PROBS:
        first, last, mass = shortest_run(probabilities, prob)
        covered = (first <= level) & (level <= last)
        for users, kept in zip(metrics.GROUPS, (np.ones_like(cold), cold), strict=True):
            rows.append((users, prob, mass[kept].sum(), covered[kept].sum(), kept.sum()))
    return pd.DataFrame(rows, columns=["users", "prob", "mass", "coverage", "n"])
