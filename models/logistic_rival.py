"""Causes that add up on the log-odds scale, as a rival to noisy-OR.

Run it with `python models/logistic_rival.py`. It asks which form the data favour.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pymc as pm

import bayestrust as bt


def build(trials: pd.DataFrame, causes: Sequence[str], effect: str) -> pm.Model:
    """Logistic regression. Its observed variable is named after the column that it scores."""
    cells = trials.groupby(list(causes))[effect].agg(["sum", "size"]).reset_index()
    with pm.Model(coords={"cause": list(causes)}) as model:
        intercept = pm.Logistic("intercept", 0, 1)  # a uniform prior on the background rate
        slope = pm.Normal("slope", 0, 2.5, dims="cause")
        log_odds = intercept + cells[list(causes)].to_numpy(float) @ slope
        pm.Binomial(effect, cells["size"].to_numpy(), logit_p=log_odds, observed=cells["sum"])
    return model


def example(seed: int = 0) -> pd.DataFrame:
    """Two causes that do little apart and much together, which noisy-OR cannot express."""
    rng = np.random.default_rng(seed)
    heat, drought = rng.integers(2, size=(2, 400))
    fire = rng.binomial(1, 1 / (1 + np.exp(4.5 - 3 * heat - 3 * drought)))
    return pd.DataFrame({"heat": heat, "drought": drought, "fire": fire})


if __name__ == "__main__":
    trials = example()
    rivals = {
        "noisy-OR": [("heat", "fire", 1), ("drought", "fire", 1)],
        "logistic": build(trials, ["heat", "drought"], "fire"),
    }
    print(bt.compare_graphs(trials, rivals))
