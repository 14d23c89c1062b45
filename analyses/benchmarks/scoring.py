"""The figures that the benchmarks of ratings report for one fold."""

import numpy as np
import pandas as pd

import bayestrust as bt
from analyses.benchmarks.peers import MyFM
from bayestrust.evaluate import Split, score_ratings, summarise


def predictions(model: bt.Fit | MyFM, fold: Split) -> tuple[np.ndarray, np.ndarray]:
    """The means and the levels' probabilities, as of each test rating's time if it has one."""
    pairs = fold.test.drop(columns="rating")
    if isinstance(model, MyFM):
        return model(pairs)
    probabilities = model.predict_proba(pairs).to_numpy()
    return probabilities @ fold.train.scale.levels, probabilities


def rating_scores(
    fold: Split, mean: np.ndarray, probabilities: np.ndarray | None = None
) -> dict[str, float]:
    """RMSE and, with probabilities, log loss and the 90% intervals' coverage less their mass."""
    value = summarise(score_ratings(fold, mean, probabilities))["value"]["all"]
    if probabilities is None:
        return {"rmse": value["rmse"]}
    points = 100 * (value["coverage"] - value["mass"])
    return {"rmse": value["rmse"], "log_loss": value["log_loss"], "coverage_gap": points}


def fit_scores(fit: bt.Fit, fold: Split) -> dict[str, float]:
    scores = rating_scores(fold, *predictions(fit, fold))
    return scores | {"converged": float(fit.diagnostics.converged)}


def averaged(cuts: list[dict[str, float]]) -> dict[str, float]:
    return pd.DataFrame(cuts).mean().to_dict()


def cell(scores: dict[str, float]) -> str:
    """RMSE / log loss (coverage less stated mass), as far as they are known."""
    if "log_loss" not in scores:
        return f"{scores['rmse']:.3f}"
    text = "{rmse:.3f} / {log_loss:.3f} ({coverage_gap:+.1f})".format(**scores)
    return text if scores.get("converged", 1) == 1 else f"{text}, not converged"
