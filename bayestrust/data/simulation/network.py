"""The simulator's social network: who links to whom, what they declare, and what is true."""

from __future__ import annotations

import numpy as np
import pandas as pd

from bayestrust.data.simulation.model import TrueLinks
from bayestrust.data.simulation.names import GENRES
from bayestrust.data.sparse import pair_keys, split_keys, unordered_pair_keys

_P_RECIPROCATED = 0.2
_P_DISTRUST = 0.15
_P_WRONG_SIGN = 0.02  # of a declared weight


def draw_edges(
    activity: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The sources and targets of `count` distinct links. Active users give and get more."""
    users = len(activity)
    out_rate = np.sqrt(activity) * rng.lognormal(0, 0.8, users)
    in_rate = activity * rng.lognormal(0, 1, users)
    keys = np.empty(0, np.int64)
    while len(keys) < count:
        source, target = (
            rng.permutation(np.repeat(np.arange(users), rng.multinomial(count, rate / rate.sum())))
            for rate in (out_rate, in_rate)
        )
        distinct = source != target
        reciprocated = distinct & (rng.random(count) < _P_RECIPROCATED)
        # Each link is followed by its reverse, so the first `count` keys hold both.
        drawn = np.c_[pair_keys(source, target), pair_keys(target, source)]
        keys = pd.unique(np.r_[keys, drawn[np.c_[distinct, reciprocated]]])
        # Hubs fill up in a dense graph, so each further round is more even.
        out_rate, in_rate = np.sqrt(out_rate), np.sqrt(in_rate)
    source, target = split_keys(np.sort(keys[:count]))
    return source.astype(np.int32), target.astype(np.int32)


def draw_weights(
    source: np.ndarray,
    target: np.ndarray,
    rng: np.random.Generator,
    *,
    influence: float,
    turning: float,
    topical: float,
) -> tuple[np.ndarray, TrueLinks]:
    """The declared weights, and the true links. The keywords are those of `simulate`."""
    # Indexing a draw by `pair` gives the two directions of a pair the same value.
    pair, _ = pd.factorize(unordered_pair_keys(source, target))
    count = len(source)
    real = rng.random(count)[pair] < influence
    sign = np.where(rng.random(count) < _P_DISTRUST, -1, 1)[pair]
    strength = 0.3 + 0.7 * rng.beta(2, 2.5, count)[pair]
    turned = real & (rng.random(count)[pair] < turning)
    genre = rng.integers(len(GENRES), size=count)[pair]
    exception = np.where(real & (rng.random(count)[pair] < topical), genre, -1)
    # Users declare a noisy, rounded strength, also for links that have no influence.
    perceived = np.where(real, strength + 0.1, 0.45) + rng.normal(0, 0.2, count)
    declared_sign = np.where(rng.random(count) < _P_WRONG_SIGN, -sign, sign)
    declared = declared_sign * perceived.round(1).clip(0.1, 1)
    return declared, TrueLinks(np.where(real, sign * strength, 0.0), turned, exception)
