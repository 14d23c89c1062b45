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
    """Causal support: the log Bayes factor for an edge from a cause to an effect.

    It is ln P(data | edge) - ln P(data | no edge), with the background rate and the strength
    integrated out. Under the uniform prior it is an exact sum; under others, adaptive quadrature.

    Parameters
    ----------
    table : array_like or DataFrame
        Counts ``[[a, b], [c, d]]``, with rows for the cause present and absent and columns for the
        effect present and absent. It may also be a crosstab, which is read by its labels, or a
        DataFrame with one row for each trial.
        An array of shape (..., 2, 2) is many tables.
    kind : {"generative", "preventive"}
        Whether the cause would produce the effect (noisy-OR) or prevent it (noisy-AND-NOT).
    prior : Uniform, Beta or SparseStrong
        Prior on the background rates and the strengths of the causes.
    cause, effect : hashable, optional
        The two columns, if `table` is a DataFrame of trials. By default "cause" and "effect".
    n_jobs : int
        Number of cores to use; -1 means all. Results do not depend on it.

    Returns
    -------
    float or ndarray
        The support of each table, in nats. Positive values favour the edge.

    References
    ----------
    T. L. Griffiths and J. B. Tenenbaum (2005). Structure and strength in causal induction.
    *Cognitive Psychology* 51, 334-384.

    Examples
    --------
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
        distinct, inverse = np.unique(counts.reshape(-1, 2, 2), axis=0, return_inverse=True)
        found = map_tasks(_by_quadrature, list(distinct), shared=(preventive, prior), n_jobs=n_jobs)
        values = np.fromiter(found, float)[inverse.ravel()]
    return float(values[0]) if counts.ndim == 2 else values.reshape(counts.shape[:-2])


def classical_measures(
    table: Any, kind: str = "generative", *, cause: Hashable = None, effect: Hashable = None
) -> pd.DataFrame:
    """Delta-P, causal power and Pearson's chi-square.

    Delta-P is P(effect | cause) - P(effect | no cause). Causal power (Cheng 1997) divides it by
    the room that the background leaves: 1 - P(effect | no cause) for a generative cause, and
    -P(effect | no cause) for a preventive one.

    Parameters
    ----------
    table : array_like or DataFrame
        Counts ``[[a, b], [c, d]]``, with rows for the cause present and absent and columns for the
        effect present and absent. It may also be a crosstab, which is read by its labels, or a
        DataFrame with one row for each trial.
        An array of shape (..., 2, 2) is many tables.
    kind : {"generative", "preventive"}
        Whether the cause would produce the effect (noisy-OR) or prevent it (noisy-AND-NOT).
    cause, effect : hashable, optional
        The two columns, if `table` is a DataFrame of trials. By default "cause" and "effect".

    Returns
    -------
    DataFrame
        Columns `delta_p`, `power` and `chi_square`, with a row for each table. NaN where undefined.

    Examples
    --------
    >>> classical_measures([[6, 2], [4, 4]]).round(3)
       delta_p  power  chi_square
    0     0.25    0.5       1.067
    """
    import pandas as pd

    preventive = is_preventive(kind)
    a, b, c, d = table_counts(table, cause, effect).reshape(-1, 4).T
    with np.errstate(divide="ignore", invalid="ignore"):
        delta = a / (a + b) - c / (c + d)
        headroom = (c if preventive else d) / (c + d)
        power = np.where(headroom > 0, (0 - delta if preventive else delta) / headroom, np.nan)
        chi_square = (a + b + c + d) * delta * (a / (a + c) - b / (b + d))
    return pd.DataFrame({"delta_p": delta, "power": power, "chi_square": chi_square})


def _by_quadrature(counts: np.ndarray, preventive: bool, prior: Prior) -> float:
    from bayestrust.causal.evidence.one_cause import table_support

    return table_support(counts, preventive, prior)[0]
