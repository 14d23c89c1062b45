"""Causal support, and the classical measures beside it, for one table or many."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from bayestrust.causal.evidence.exact import uniform_supports
from bayestrust.causal.priors import UNIFORM, Prior, check_prior
from bayestrust.causal.tables import is_preventive, table_counts
from bayestrust.core.parallel import blocks, map_tasks

if TYPE_CHECKING:
    import pandas as pd


def causal_support(
    table: Any,
    kind: str = "generative",
    *,
    prior: Prior = UNIFORM,
    cause: Hashable = None,
    effect: Hashable = None,
    n_jobs: int = -1,
) -> Any:
    """ln P(data | the cause has an edge to the effect) - ln P(data | it has none).

    This is the causal support of Griffiths and Tenenbaum (2005). `table` is [[a, b], [c, d]], with
    rows for the cause present and absent and columns for the effect present and absent. It may
    also be a crosstab, which is read by its labels, or a DataFrame of trials whose columns `cause`
    and `effect` name. An (..., 2, 2) array gives an array. `kind` is "generative" (noisy-OR) or
    "preventive" (noisy-AND-NOT).

    >>> round(causal_support([[6, 2], [4, 4]]), 3)
    0.374
    >>> causal_support([[[8, 0], [0, 8]], [[0, 8], [8, 0]]], "preventive").round(3)
    array([-2.197,  8.019])
    """
    preventive = is_preventive(kind)
    check_prior(prior)
    counts = table_counts(table, cause, effect)
    if prior == UNIFORM:
        flat = np.require(
            counts[..., ::-1] if preventive else counts, requirements=["C", "W"]
        ).reshape(-1, 4)
        # Large counts take up to a millisecond each, and Ctrl-C waits for the block.
        size = 1 << 17 if flat.max(initial=0) < 1e4 else 1 << 10
        tasks = [flat[block] for block in blocks(len(flat), size)]
        values = np.concatenate([[], *map_tasks(uniform_supports, tasks, n_jobs=n_jobs)])
    else:
        distinct, places = np.unique(counts.reshape(-1, 2, 2), axis=0, return_inverse=True)
        found = map_tasks(_by_quadrature, list(distinct), shared=(preventive, prior), n_jobs=n_jobs)
        values = np.fromiter(found, float)[places.ravel()]
    return float(values[0]) if counts.ndim == 2 else values.reshape(counts.shape[:-2])


def classical_measures(
    table: Any, kind: str = "generative", *, cause: Hashable = None, effect: Hashable = None
) -> pd.DataFrame:
    """Delta-P, causal power and Pearson's chi-square, one row per table; NaN where undefined.

    >>> classical_measures([[6, 2], [4, 4]]).round(3)
       delta_p  power  chi_square
    0     0.25    0.5       1.067
    """
    import pandas as pd

    preventive = is_preventive(kind)
    a, b, c, d = table_counts(table, cause, effect).reshape(-1, 4).T
    with np.errstate(divide="ignore", invalid="ignore"):
        delta = a / (a + b) - c / (c + d)
        room = (c if preventive else d) / (c + d)
        power = np.where(room > 0, (0 - delta if preventive else delta) / room, np.nan)
        chi_square = (a + b + c + d) * delta * (a / (a + c) - b / (b + d))
    return pd.DataFrame({"delta_p": delta, "power": power, "chi_square": chi_square})


def _by_quadrature(counts: np.ndarray, preventive: bool, prior: Prior) -> float:
    from bayestrust.causal.evidence.one_cause import table_support

    return table_support(counts, preventive, prior)[0]
