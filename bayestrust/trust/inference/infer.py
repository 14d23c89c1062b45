"""Which declared links are real, judged by the ratings at their two ends."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from bayestrust.core.checks import check_count, check_n_jobs, check_prob, check_seed
from bayestrust.core.errors import InputError
from bayestrust.data.dataset import Dataset, check_data
from bayestrust.trust.inference.baseline import fit_baseline, likings
from bayestrust.trust.inference.categories import item_categories, pool_categories
from bayestrust.trust.inference.likelihood import LikelihoodInputs
from bayestrust.trust.inference.mean_field import explain_away
from bayestrust.trust.inference.posterior import link_posterior
from bayestrust.trust.inference.result import InferredTrust, check_draws_fit

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def infer_trust(
    data: Dataset,
    seed: int = 0,
    *,
    half_life: Any = None,
    categories: Any = None,
    tastes: int = 0,
    prob: float = 0.9,
    draws: int = 16,
    n_jobs: int = -1,
    progress: bool = True,
) -> InferredTrust:
    """For each declared link, compare trust, distrust and no edge.

    This applies causal support [1]_ to a link. Trust means that when the target likes an item more
    than a baseline of user and item biases expects, so does the source. The prior, given a link's
    declared sign and strength, is learned from all links by empirical Bayes. Where the order of the
    ratings in time explains them better, an item that the source rated first does not count, and
    each link is judged given the source's other links, by a mean-field approximation.

    Parameters
    ----------
    data : Dataset
        Ratings, and the declared links.
    seed : int, default 0
        Seed of the random numbers.
    half_life : str, Timedelta or float, optional
        An item's evidence halves with this age. It is a duration such as "180D" where times are
        dates, and a number where they are numbers.
    categories : dict, Series or DataFrame, optional
        The category of every rated item; a table has the columns item and category. A link may
        then differ by category: see `InferredTrust.in_category`.
    tastes : int, default 0
        Number of latent factors in the baseline. With none, shared taste counts as trust.
    prob : float, default 0.9
        Probability of each interval.
    draws : int, default 16
        Number of posterior draws of the baseline, over which the evidence is averaged.
    n_jobs : int, default -1
        Number of cores to use; -1 means all. Results do not depend on it.
    progress : bool, default True
        Whether to show a progress bar during long work.

    Returns
    -------
    InferredTrust
        Its table `links` has each link's support, probabilities, mean weight and interval.

    References
    ----------
    .. [1] T. L. Griffiths and J. B. Tenenbaum (2005). Structure and strength in causal induction.
       Cognitive Psychology 51(4), 334-384.

    Examples
    --------
    Only some of a simulated community's declared links are real, and the ratings tell which.

    >>> import bayestrust as bt
    >>> data = bt.datasets.simulate(users=100, items=150, ratings=8000, links=100, taste=0)
    >>> links = bt.infer_trust(data).links
    >>> links.columns.tolist()[:8]
    ['source', 'target', 'support', 'p_trust', 'p_distrust', 'mean', 'lower', 'upper']
    >>> bool(links["mean"].corr(data.truth.links["weight"]) > 0.7)
    True
    """
    check_data(data)
    check_seed(seed)
    check_prob(prob)
    check_count(draws, "draws")
    check_count(tastes, "tastes", 0)
    check_n_jobs(n_jobs)
    if not len(data.links):
        raise InputError(
            "the data has no links; pass trust= to Dataset, or find links from the ratings alone "
            "with bayestrust.trust.discover_trust"
        )
    check_draws_fit(draws, len(data), "ratings")
    time_decay = None if half_life is None else _time_decay(data.time, half_life)
    items = None if categories is None else item_categories(data, categories)

    liking = likings(
        fit_baseline(data, rank=tastes, draws=draws, seed=seed, n_jobs=n_jobs, progress=progress),
        data,
    )
    posterior = link_posterior(data, liking, time_decay=time_decay, n_jobs=n_jobs)
    ordered = posterior.prior.ordered
    inputs = LikelihoodInputs.of(data, liking, ordered=ordered, time_decay=time_decay)
    if ordered:
        posterior, inputs = explain_away(data.links, inputs, posterior, n_jobs)
    by_category = None
    if items is not None:
        posterior, by_category = pool_categories(data, inputs, posterior, items, n_jobs)
    return InferredTrust(
        data,
        posterior,
        liking,
        prob,
        time_decay=time_decay,
        messages=inputs.messages,
        categories=by_category,
    )


def _time_decay(time: np.ndarray | None, half_life: Any) -> np.ndarray:
    """2 ** (-age / half_life) for each rating, with age counted from the latest rating."""
    if time is None:
        raise InputError("half_life needs a time column in the ratings")
    dated = time.dtype.kind == "M"
    if dated:
        wanted = "a duration such as '180D', since times are dates"
    else:
        wanted = "a positive number, in the unit of the time column"
    refusal = InputError(f"half_life must be {wanted}; got {half_life!r}")
    # Pandas would read a bare number, also one in text, as nanoseconds.
    is_number = bool(_NUMBER.fullmatch(str(half_life).strip()))
    if dated == is_number:
        raise refusal
    try:
        span = pd.Timedelta(half_life).to_timedelta64() if dated else float(half_life)
    except (ValueError, OverflowError):
        raise refusal from None
    if not span > 0 * span:  # a zero of its own type; NaT fails the test too
        raise refusal
    return np.exp2((time - time.max()) / span).astype(np.float32)
