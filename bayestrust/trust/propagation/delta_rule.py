"""Gao's delta rule: trust moves by a fixed step as real ratings arrive."""

from numbers import Real

import numpy as np
import pandas as pd

from bayestrust.core.compiled import kernel
from bayestrust.core.errors import InputError
from bayestrust.data import tables
from bayestrust.data.dataset import Dataset, check_data
from bayestrust.data.sparse import Rows
from bayestrust.trust.propagation.driver import pair_keys
from bayestrust.trust.propagation.propagate import graph_of

_TIE = 1e-9  # a weighted mean of equal ratings may miss them by rounding


@kernel
def delta_step(
    weight: float, rating: float, prediction: float, actual: float, delta: float
) -> float:
    """The new weight of a neighbour whose `rating` pulled the prediction toward or off `actual`."""
    pull, miss = rating - prediction, actual - prediction
    if not (abs(pull) > _TIE and abs(miss) > _TIE):
        return weight
    return min(1.0, max(-1.0, weight + (delta if pull * miss > 0 else -delta)))


def update_trust(data: Dataset, ratings: pd.DataFrame, *, delta: float = 0.05) -> pd.DataFrame:
    """The links of `data` after new ratings, by the rule of Gao, Baras and Golbeck (2015).

    `ratings` has the columns user, item, rating and prediction, and is taken in order of time if
    it has that column. When i's rating arrives, the link to each j who had rated the item gains
    `delta` if j's rating lay on the same side of the prediction as i's, and loses it if on the
    other side. A row whose prediction is NaN moves nothing.

    >>> old = pd.DataFrame({"user": ["b", "c"], "item": "x", "rating": [5, 1]})
    >>> links = pd.DataFrame({"source": "a", "target": ["b", "c"], "weight": 0.5})
    >>> new = pd.DataFrame({"user": ["a"], "item": "x", "rating": 4, "prediction": 3.0})
    >>> update_trust(Dataset(old, links, scale=(1, 5)), new)["weight"].tolist()
    [0.55, 0.45]
    """
    check_data(data)
    if not isinstance(delta, Real) or not 0 < delta <= 1:
        raise InputError(f"delta must be above 0 and at most 1; got {delta!r}")
    links = graph_of(data, 1.0)
    tables.require_columns(ratings, ["user", "item", "rating"], "ratings")
    if "prediction" not in ratings.columns:
        raise InputError("ratings needs a column 'prediction': what was predicted for each rating")
    predicted, prediction = ratings["prediction"].notna().to_numpy(), np.full(len(ratings), np.nan)
    prediction[predicted] = tables.numbers(ratings[predicted], "prediction", "ratings")
    time = tables.times(ratings, "ratings")
    order = np.arange(len(ratings)) if time is None else np.argsort(time, kind="stable")
    user, item = data.extend(ratings.drop(columns="time", errors="ignore")).encode(ratings)
    keys = pair_keys(np.r_[data.user, user[order]], np.r_[data.item, item[order]])
    rating = np.r_[data.rating, tables.numbers(ratings, "rating", "ratings")[order]]
    weight, by_key = links.weight.copy(), np.argsort(keys, kind="stable")
    _replay(links.outgoing, weight, keys, by_key, rating, prediction[order], float(delta))
    return links.to_frame().assign(weight=weight)


@kernel
def _replay(
    outgoing: Rows,
    weight: np.ndarray,
    keys: np.ndarray,
    by_key: np.ndarray,
    rating: np.ndarray,
    prediction: np.ndarray,
    delta: float,
) -> None:
    """`keys` and `rating` hold the history, oldest first; its last rows have a prediction."""
    start, column, entry, _ = outgoing
    sorted_keys, first_new = keys[by_key], len(keys) - len(prediction)
    for now in range(first_new, len(keys)):
        user, item = keys[now] >> 32, keys[now] & 0xFFFFFFFF
        if user + 1 >= len(start):
            continue
        for at in range(start[user], start[user + 1]):
            key = np.int64(column[at]) << 32 | item
            found, theirs = np.searchsorted(sorted_keys, key), np.nan
            while found < len(keys) and sorted_keys[found] == key and by_key[found] < now:
                theirs = rating[by_key[found]]
                found += 1
            link, predicted = entry[at], prediction[now - first_new]
            weight[link] = delta_step(weight[link], theirs, predicted, rating[now], delta)
