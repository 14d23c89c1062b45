"""Training a model of any kind, and the one interface that all have once trained."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayestrust.core.errors import InputError
from bayestrust.core.parallel import blocks
from bayestrust.core.tasks import checkpoint
from bayestrust.data.dataset import Dataset
from bayestrust.data.search import find_entries
from bayestrust.evaluate.metrics import checked_array
from bayestrust.evaluate.models import WithPosterior, model_name
from bayestrust.posterior.fitting import fit
from bayestrust.posterior.result import Fit
from bayestrust.recommend.base import Algorithm

# The most (user, item) pairs that are predicted at once, to rank them.
_RANKED_PAIRS = 500_000


@dataclass(frozen=True, eq=False)
class TrainedModel:
    """A model that has seen `data`. `source` is a Fit, or a function of a table of pairs."""

    data: Dataset
    source: Fit | Callable[[pd.DataFrame], Any]

    def predict(self, pairs: pd.DataFrame) -> tuple[np.ndarray, Any]:
        """The predicted means, and the probabilities of the levels or None."""
        pairs = pairs[["user", "item"]]
        if isinstance(self.source, Fit):
            probabilities = self.source.predict_proba(pairs).to_numpy()
            return probabilities @ self.source.data.scale.levels, probabilities
        answer = self.source(pairs)
        mean, probabilities = answer if isinstance(answer, tuple) else (answer, None)
        return checked_array(mean, (len(pairs),), "the predicted means"), probabilities

    def top_lists(self, users: np.ndarray, n: int, liked: float) -> pd.DataFrame:
        """The top `n` of these user codes, among the items that have training ratings."""
        data = self.data
        counts = np.bincount(data.item)
        items = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        if isinstance(self.source, Fit):
            known = self.source.data.items.codes(data.items.labels[items]) >= 0
            candidates = data.items.labels[items[known]]
            return self.source.recommend(
                data.users.labels[users], n, candidates=candidates, liked=liked
            )
        parts = blocks(len(users), max(1, _RANKED_PAIRS // len(items))) or [slice(0, 0)]
        return pd.concat(self._top_by_mean(users[part], items, n) for part in parts)

    def _top_by_mean(self, users: np.ndarray, items: np.ndarray, n: int) -> pd.DataFrame:
        """Rank unrated items by predicted mean. Ties go by `items`, the most popular first."""
        checkpoint(0)
        user, item = users.repeat(len(items)), np.tile(items, len(users))
        unrated = find_entries(self.data.by_user, user, item) < 0
        mean = np.full(len(user), np.nan)
        if unrated.any():
            mean[unrated] = self.predict(pair_table(self.data, user[unrated], item[unrated]))[0]
        best = np.argsort(-mean.reshape(len(users), len(items)), axis=1, kind="stable")[:, :n]
        # From positions in each user's row to positions among all the pairs.
        best = (best + len(items) * np.arange(len(users))[:, None]).ravel()
        best = best[~np.isnan(mean[best])]
        return pair_table(self.data, user[best], item[best])


def train(model: Any, data: Dataset, seed: int) -> TrainedModel:
    """Train any model but a Grid, which `tuning.tune_and_train` takes."""
    if isinstance(model, WithPosterior):
        options = {"seed": seed, **model.options}
        return TrainedModel(data, fit(data, model.algorithm, **options, progress=False))
    trained = model if isinstance(model, Algorithm) else model(data)
    if isinstance(trained, Algorithm):
        return TrainedModel(data, partial(trained.predict, data))
    if not isinstance(trained, Fit) and not callable(trained):
        raise InputError(
            "a model's function must return a Fit, an algorithm or a function of pairs; "
            f"{model_name(model)} returned {type(trained).__name__}"
        )
    return TrainedModel(data, trained)


def pair_table(data: Dataset, user: np.ndarray, item: np.ndarray) -> pd.DataFrame:
    """A table of user and item ids, from their codes."""
    return pd.DataFrame({"user": data.users.labels[user], "item": data.items.labels[item]})
