"""Plots of a cause's strength, of candidate causes, and of prior sensitivity."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from scipy.special import expit

from bayestrust.causal.wording import format_probability
from bayestrust.core.checks import check_count
from bayestrust.plots.style import BLUE, GREY, SKY, VERMILION, axes, check_result, label

if TYPE_CHECKING:
    from bayestrust.causal import CauseEstimate, CauseSearch, Sensitivity


def strength(result: CauseEstimate, *, ax: Axes | None = None) -> Axes:
    """Plot the posterior density of a cause's strength, given the edge, with its interval.

    Parameters
    ----------
    result : CauseEstimate
        From `estimate_cause`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import bayestrust as bt
    >>> strength(bt.causal.estimate_cause([[6, 2], [4, 4]])).get_title(loc="left")
    'Probability of the edge: 0.592'
    """
    check_result(result, "CauseEstimate")
    ax = axes(ax)
    log_odds, below = result.strength.cdf()
    low, high = expit(result.strength.quantile(np.array([1e-4, 1 - 1e-4])))
    # Mean densities over narrow bins stay finite where a prior has a spike at 0 or 1.
    cuts = np.linspace(0, 1, 401) if high - low > 0.1 else np.linspace(low, high, 401)
    density = np.diff(np.interp(cuts, expit(log_odds), below)) / np.diff(cuts)
    middles = (cuts[1:] + cuts[:-1]) / 2
    mean, lower, upper = result.table.loc["strength", "edge"]
    inside = (middles >= lower) & (middles <= upper)
    ax.plot(middles, density, color=BLUE)
    ax.fill_between(
        middles,
        density,
        where=inside,
        color=SKY,
        alpha=0.5,
        linewidth=0,
        label=f"{result.prob * 100:g}% interval",
    )
    ax.vlines(
        mean,
        0,
        np.interp(mean, middles, density),
        color=BLUE,
        linestyle="--",
        label=f"mean {mean:.3g}",
    )
    ax.set(xlim=(cuts[0], cuts[-1]), ylim=(0, 1.25 * density.max()), ylabel="Posterior density")
    ax.set_xlabel(f"Strength, if there is a {result.kind} edge")
    ax.set_title(f"Probability of the edge: {format_probability(result.probability)}", loc="left")
    ax.legend(frameon=False, ncols=2, loc="upper left")
    return ax


def sensitivity(result: Sensitivity, *, ax: Axes | None = None) -> Axes:
    """Plot the leader's log Bayes factor over its best rival, under each prior.

    Parameters
    ----------
    result : Sensitivity
        From `prior_sensitivity`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import bayestrust as bt
    >>> sensitivity(bt.causal.prior_sensitivity([[6, 2], [4, 4]])).get_xlabel()
    "Log Bayes factor for 'edge'"
    """
    check_result(result, "Sensitivity")
    table = result.table
    ax = axes(ax, height=1.4 + 0.3 * len(table))
    rows, values = np.arange(len(table)), table["log_bayes_factor"].to_numpy()
    ax.axvspan(-math.log(3), math.log(3), color="#EEEEEE", label="weak evidence")
    ax.axvline(0, color=GREY, linewidth=0.8)
    for holds, colour, marker, text in (
        (True, BLUE, "o", "still leads"),
        (False, VERMILION, "X", "does not lead"),
    ):
        if (chosen := table["holds"].to_numpy() == holds).any():
            errors = 2 * table["error"].to_numpy()[chosen]
            ax.errorbar(
                values[chosen], rows[chosen], xerr=errors, fmt=marker, color=colour, label=text
            )
    ax.set_yticks(rows, [label(prior) for prior in table.index])
    ax.set(ylim=(len(table) - 0.5, -0.5), xlabel=f"Log Bayes factor for '{label(result.leader)}'")
    ax.use_sticky_edges = False
    ax.legend(frameon=False, ncols=3, loc="lower right", bbox_to_anchor=(1, 1))
    return ax


def causes(result: CauseSearch, *, n: int = 20, ax: Axes | None = None) -> Axes:
    """Plot the probability that each candidate produces or prevents the effect.

    Parameters
    ----------
    result : CauseSearch
        From `find_causes`.
    n : int
        How many of the likeliest candidates to show.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import bayestrust as bt
    >>> import pandas as pd
    >>> rows = pd.DataFrame({"drug": [1, 1, 0, 0], "rash": [1, 0, 1, 0], "n": [6, 2, 4, 4]})
    >>> causes(bt.causal.find_causes(rows, "rash", count="n")).get_xlabel()
    'Probability of an edge to rash'
    """
    check_result(result, "CauseSearch")
    check_count(n, "n")
    table = result.table.nlargest(n, "probability")
    ax = axes(ax, height=1.4 + 0.28 * len(table))
    rows, generative = np.arange(len(table)), table["p_generative"].fillna(0)
    if (unsigned := table["p_generative"].isna().to_numpy()).any():
        ax.barh(rows[unsigned], table["probability"][unsigned], color=GREY, label="changes")
    ax.barh(rows, generative, color=BLUE, label="produces")
    ax.barh(
        rows,
        table["p_preventive"].fillna(0),
        left=generative,
        color=VERMILION,
        hatch="//",
        label="prevents",
    )
    ax.set_yticks(rows, [label(name) for name in table.index])
    ax.set(xlim=(0, 1), ylim=(len(table) - 0.5, -0.5))
    ax.set_xlabel(f"Probability of an edge to {label(result.effect)}")
    ax.legend(frameon=False, ncols=3, loc="lower right", bbox_to_anchor=(1, 1))
    return ax
