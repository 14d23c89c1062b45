"""Choosing among a grid's settings on splits of the training ratings."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from bayestrust.core.parallel import map_tasks
from bayestrust.data.dataset import Dataset
from bayestrust.evaluate.metrics import score_ratings
from bayestrust.evaluate.models import Grid, baseline, format_settings
from bayestrust.evaluate.splits import Split, split
from bayestrust.evaluate.training import TrainedModel, train

_INNER_FOLDS = 5
# Inner folds are used, from the last, until they hold this many test ratings.
_ENOUGH_ROWS = 10_000


def tune_and_train(
    model: Any, data: Dataset, by: str, seed: int
) -> tuple[TrainedModel, pd.DataFrame | None]:
    """Train any model. A Grid also gives each setting's inner loss, and which was chosen."""
    if not isinstance(model, Grid):
        return train(model, data, seed), None
    inner = split(data, by, _INNER_FOLDS, seed + 1)[::-1]
    sizes = np.cumsum([len(fold.rows) for fold in inner])
    inner = inner[: np.searchsorted(sizes, _ENOUGH_ROWS) + 1]
    results = list(map_tasks(_inner_loss, model.candidates, shared=(inner, seed)))
    table = pd.DataFrame(results, columns=["metric", "value"])
    best = int(np.argmin(table["value"]))
    table.insert(0, "settings", [*map(format_settings, model.settings)])
    return train(model.candidates[best], data, seed), table.assign(chosen=table.index == best)


def _inner_loss(model: Any, folds: list[Split], seed: int) -> tuple[str, float]:
    """Log loss, or failing that RMSE. The baseline fills gaps, or abstaining would win."""
    parts = []
    for fold in folds:
        mean, probabilities = train(model, fold.train, seed).predict(fold.test)
        mean = np.where(np.isnan(mean), baseline(fold.train)(fold.test), mean)
        parts.append(score_ratings(fold, mean, probabilities))
    scores = pd.concat(parts)
    if "log_loss" in scores:
        return "log_loss", float(scores["log_loss"].mean())
    return "rmse", float(scores["squared_error"].mean() ** 0.5)
