"""Scores of predictions and of top lists, whoever made them, with errors that respect users."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bayestrust.core.checks import check_count, check_prob
from bayestrust.core.errors import InputError
from bayestrust.data import tables
from bayestrust.data.scale import Scale
from bayestrust.evaluate.splits import Split
from bayestrust.ordinal.intervals import shortest_run

GROUPS = ("all", "cold")
# A level that was called impossible and then given costs 27.6, not infinity.
_LEAST_PROBABILITY = 1e-12


def score_ratings(
    split: Split, mean: Any, probabilities: Any = None, prob: float = 0.9
) -> pd.DataFrame:
    """One row of scores per test rating, for `summarise`.

    `mean` is NaN where there is no prediction. `probabilities` has a column per level of
    `split.train.scale`. The interval is the shortest run of levels that holds `prob`: `covered` is
    whether it held the rating, and `mass` the probability that it claimed.
    """
    check_prob(prob)
    rating, scale = split.data.rating[split.rows], split.train.scale
    error = checked_array(mean, rating.shape, "the predicted means") - rating
    scores = {"reach": ~np.isnan(error), "squared_error": error**2, "absolute_error": np.abs(error)}
    if probabilities is not None:
        chances = _checked_probabilities(probabilities, len(rating), scale)
        level, mass = scale.level_of(rating), chances.cumsum(axis=1)[:, :-1]
        given = chances[np.arange(len(level)), level]
        first, last, stated = shortest_run(chances, float(prob))
        scores |= {
            "log_loss": -np.log(given.clip(_LEAST_PROBABILITY)),
            "rps": ((mass - (level[:, None] <= np.arange(len(scale) - 1))) ** 2).mean(axis=1),
            "covered": (first <= level) & (level <= last),
            "mass": stated,
            "width": scale.ceilings[last] - scale.floors[first],
        }
    return _labelled(split, split.data.user[split.rows], scores)


def score_lists(
    split: Split, lists: pd.DataFrame, n: int = 10, liked: float | None = None, users: Any = None
) -> pd.DataFrame:
    """One row of recall and NDCG per user, for `summarise`.

    `lists` has the columns user and item, each user's best first. Her relevant items are her test
    ratings of `liked` or more (by default, the top 30% of the scale). Recall is her hits over
    min(n, relevant). `users` are those who were asked about, by default those in `lists`: one with
    no list scores 0, and one with nothing relevant scores NaN and is left out of averages.
    """
    check_count(n, "n")
    data = split.data
    tables.require_columns(lists, ["user", "item"], "lists")
    user, item = data.encode(lists.drop_duplicates(["user", "item"]))
    asked = np.unique(user if users is None else data.users.codes(users))
    if (asked < 0).any() or (user < 0).any():
        raise InputError("a list is for a user who is not in the data")
    rows, size = relevant_rows(split, liked), len(data.users)
    rank = pd.Series(user).groupby(user).cumcount().to_numpy()
    hit = (rank < n) & (item >= 0)
    hit &= np.isin(_keys(user, item), _keys(data.user[rows], data.item[rows]))
    possible = np.bincount(data.user[rows], minlength=size)[asked].clip(max=n)
    ideal = np.r_[np.nan, np.cumsum(1 / np.log2(np.arange(possible.max(initial=0)) + 2))][possible]
    scores = {
        "recall": np.bincount(user[hit], minlength=size)[asked]
        / np.where(possible, possible, np.nan),
        "ndcg": np.bincount(user[hit], 1 / np.log2(rank[hit] + 2), size)[asked] / ideal,
    }
    return _labelled(split, asked, scores)


def relevant_rows(split: Split, liked: float | None = None) -> np.ndarray:
    """The positions in the data of the test ratings that count as liked."""
    return split.rows[split.data.rating[split.rows] >= liked_from(split.data.scale, liked) - 1e-9]


def liked_from(scale: Scale, liked: float | None) -> float:
    if liked is None:
        return 0.3 * scale.low + 0.7 * scale.high
    if not isinstance(liked, int | float | np.number) or not scale.low <= liked <= scale.high:
        raise InputError(f"liked must lie on the scale of {scale}; got {liked!r}")
    return float(liked)


def summarise(scores: pd.DataFrame, against: pd.DataFrame | None = None) -> pd.DataFrame:
    """Average the rows of `score_ratings` or `score_lists`, of one fold or of several joined.

    The index is (users, metric), where users is "all" or "cold"; the columns are value, se and n.
    With another model's scores on the same rows, `diff` and `diff_se` give this model less that
    one, on the rows that both answer.

    >>> import bayestrust as bt
    >>> fold = bt.evaluate.split(bt.datasets.simulate(seed=0))[0]
    >>> table = summarise(score_ratings(fold, fold.test["rating"] + 0.5))
    >>> float(table.loc[("all", "rmse"), "value"])
    0.5
    """
    user = scores["user"].to_numpy()
    if against is not None and not np.array_equal(user, against["user"].to_numpy()):
        raise InputError("paired scores must be of the same rows, in the same order")
    theirs, found = dict(_metrics(against)) if against is not None else {}, {}
    for group, within in zip(GROUPS, (True, scores["cold"].to_numpy()), strict=True):
        for metric, values in _metrics(scores):
            rows = within & ~np.isnan(values)
            value, pull = _average(values[rows], metric)
            row = {"value": value, "se": clustered_error(pull, user[rows]), "n": int(rows.sum())}
            if metric in theirs:
                rows &= ~np.isnan(theirs[metric])
                (own, pull), (other, their_pull) = (
                    _average(side[rows], metric) for side in (values, theirs[metric])
                )
                row |= {
                    "diff": own - other,
                    "diff_se": clustered_error(pull - their_pull, user[rows]),
                }
            found[group, metric] = row
    columns = ["value", "se", *([] if against is None else ["diff", "diff_se"]), "n"]
    index = pd.MultiIndex.from_tuples(found, names=["users", "metric"])
    table = pd.DataFrame(list(found.values()), index, columns)
    return table.sort_index(level="users", sort_remaining=False)


def clustered_error(terms: np.ndarray, user: np.ndarray) -> float:
    """The standard error of a sum of terms, when users and not terms are independent."""
    sums = np.bincount(user, terms)[np.bincount(user) > 0]
    return float(np.sqrt(len(sums) * sums.var(ddof=1))) if len(sums) > 1 else np.nan


def _average(values: np.ndarray, metric: str) -> tuple[float, np.ndarray]:
    """The metric, and how far each row pulls it."""
    if not len(values):
        return np.nan, values
    mean = float(values.mean())
    pull = (values - mean) / len(values)
    return (mean**0.5, pull / (2 * mean**0.5 or 1)) if metric == "rmse" else (mean, pull)


def _metrics(scores: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    names = {"squared_error": "rmse", "absolute_error": "mae", "covered": "coverage"}
    for column in scores.columns.drop(["user", "cold"]):
        yield names.get(column, column), scores[column].to_numpy(float)


def _labelled(split: Split, user: np.ndarray, scores: dict[str, np.ndarray]) -> pd.DataFrame:
    return pd.DataFrame({"user": user, "cold": split.cold_users[user], **scores})


def _keys(user: np.ndarray, item: np.ndarray) -> np.ndarray:
    return (user.astype(np.int64) << 32) + item


def checked_array(values: Any, shape: tuple[int, ...], what: str) -> np.ndarray:
    try:
        array = np.asarray(values, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be numbers: {error}") from error
    if array.shape != shape:
        raise InputError(f"{what} must have the shape {shape}, a row per pair; got {array.shape}")
    if np.isinf(array).any():
        raise InputError(f"{what} are infinite in row {np.argwhere(np.isinf(array))[0, 0]}")
    return array


def _checked_probabilities(probabilities: Any, rows: int, scale: Scale) -> np.ndarray:
    chances = checked_array(probabilities, (rows, len(scale)), "the probabilities of the levels")
    total = chances.sum(axis=1)
    if (wrong := ~(np.abs(total - 1) < 1e-3) | (chances < -1e-9).any(axis=1)).any():
        raise InputError(
            f"probabilities must be 0 or more and sum to 1; row {wrong.argmax()} "
            f"is {chances[wrong.argmax()].round(4).tolist()}"
        )
    return chances / total[:, None]
