"""Choosing among a grid's settings on splits of the training ratings."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from bayestrust.core.parallel import map_tasks
from bayestrust.data.dataset import Dataset
from bayestrust.evaluate.metrics import score_ratings
from bayestrust.evaluate.models import Grid, Trained, baseline, spelled, train
from bayestrust.evaluate.splits import Split, split

_FOLDS = 5
_ENOUGH_ROWS = 10_000


def tuned(model: Any, data: Dataset, by: str, seed: int) -> tuple[Trained, pd.DataFrame | None]:
    """Train any model. A Grid also gives each setting's inner loss, and which was chosen."""
    if not isinstance(model, Grid):
        return train(model, data, seed), None
    inner = split(data, by, _FOLDS, seed + 1)[::-1]
    sizes = np.cumsum([len(fold.rows) for fold in inner])
    inner = inner[: np.searchsorted(sizes, _ENOUGH_ROWS) + 1]
    results = list(map_tasks(_loss, model.candidates, shared=(inner, seed)))
    table = pd.DataFrame(results, columns=["metric", "value"])
    best = int(np.argmin(table["value"]))
    table.insert(0, "settings", [*map(spelled, model.settings)])
    return train(model.candidates[best], data, seed), table.assign(chosen=table.index == best)


def _loss(model: Any, folds: list[Split], seed: int) -> tuple[str, float]:
    """Log loss, or failing that RMSE. The baseline fills gaps, or abstaining would win."""
    parts = []
    for fold in folds:
        mean, probabilities = train(model, fold.train, seed).forecast(fold.test)
        mean = np.where(np.isnan(mean), baseline(fold.train)(fold.test), mean)
        parts.append(score_ratings(fold, mean, probabilities))
    scores = pd.concat(parts)
    if "log_loss" in scores:
        return "log_loss", float(scores["log_loss"].mean())
    return "rmse", float(scores["squared_error"].mean() ** 0.5)
