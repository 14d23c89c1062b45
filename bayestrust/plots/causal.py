"""Plots of rival graphs, of a cause's strength, and of prior sensitivity."""

from __future__ import annotations

import math
import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch
from scipy.special import expit

from bayestrust.causal.wording import format_probability
from bayestrust.core.checks import check_count
from bayestrust.plots.style import BLUE, GREY, SKY, VERMILION, axes, check_result, label

if TYPE_CHECKING:
    import networkx as nx

    from bayestrust.causal import CauseEstimate, CauseSearch, Comparison, Sensitivity

_COLUMNS = 3


def rival_graphs(result: Comparison, *, n: int = 6, ax: Axes | None = None) -> Axes:
    """Draw the most probable hypotheses, each above a bar of its probability.

    Parameters
    ----------
    result : Comparison
        From `compare_graphs` or `compare_models`.
    n : int
        How many hypotheses to draw.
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
    >>> rows = pd.DataFrame({"cause": [1, 1, 0, 0], "effect": [1, 0, 1, 0], "n": [6, 2, 4, 4]})
    >>> result = bt.compare_graphs(rows, "one-cause", count="n")
    >>> rival_graphs(result, n=2).get_title()
    'The 2 most probable of 3'
    """
    check_result(result, "Comparison")
    check_count(n, "n")
    names, graphs, table = result.ranking[:n], result.graphs, result.table
    columns = 2 if len(names) == 4 else min(len(names), _COLUMNS)
    rows = math.ceil(len(names) / columns)
    ax = axes(ax, max(2.9 * columns, 4), 2.5 * rows + 0.3)
    probabilities = dict(zip(table.index, table["probability"], strict=True))
    for place, name in enumerate(names):
        left, top = place % columns, -(place // columns)
        ax.text(left + 0.5, top - 0.06, label(name, 26), ha="center", va="center", weight="bold")
        if name in graphs:
            _draw_graph(ax, graphs[name], left + 0.5, top - 0.47)
        else:
            ax.text(left + 0.5, top - 0.47, "PyMC model", ha="center", color=GREY, style="italic")
        for width, colour in ((1, "#E4E4E4"), (probabilities[name], BLUE)):
            ax.barh(top - 0.84, 0.7 * width, 0.04, left + 0.15, color=colour)
        ax.text(
            left + 0.5,
            top - 0.92,
            format_probability(probabilities[name]),
            ha="center",
            va="center",
        )
    if any(
        sign < 0 for name in names if name in graphs for *_, sign in graphs[name].edges(data="sign")
    ):
        lines = [Line2D([], [], color=BLUE), Line2D([], [], color=VERMILION, linestyle="--")]
        ax.legend(
            lines,
            ["produces", "prevents"],
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            ncols=2,
            frameon=False,
        )
    if len(names) < len(table):
        ax.set_title(f"The {len(names)} most probable of {len(table):,}", fontsize="medium")
    ax.set(xlim=(0, columns), ylim=(-rows, 0))
    ax.set_axis_off()
    return ax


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
    rows, generative = np.arange(len(table)), table["p_generative"]
    ax.barh(rows, generative, color=BLUE, label="produces")
    ax.barh(
        rows, table["p_preventive"], left=generative, color=VERMILION, hatch="//", label="prevents"
    )
    ax.set_yticks(rows, [label(name) for name in table.index])
    ax.set(xlim=(0, 1), ylim=(len(table) - 0.5, -0.5))
    ax.set_xlabel(f"Probability of an edge to {label(result.effect)}")
    ax.legend(frameon=False, ncols=2, loc="lower right", bbox_to_anchor=(1, 1))
    return ax


def _draw_graph(ax: Axes, graph: nx.DiGraph, x: float, y: float) -> None:
    """On a ring, with each variable at the same place in every graph."""
    size = len(graph)
    # The last variable, which is usually the effect, goes at the bottom.
    angles = -math.pi / 2 - 2 * math.pi * np.arange(1, size + 1) / size
    boxes: dict[Any, Any] = {}
    for node, angle in zip(graph, angles, strict=True):
        boxes[node] = ax.text(
            x + 0.31 * math.cos(angle),
            y + 0.25 * math.sin(angle),
            "\n".join(map(label, textwrap.wrap(str(node), 11, max_lines=3, placeholder="…"))),
            ha="center",
            va="center",
            fontsize=9 if size <= 6 else 7,
            bbox={"boxstyle": "round", "facecolor": "white", "edgecolor": GREY},
        )
    for source, target, sign in graph.edges(data="sign"):
        arrow = FancyArrowPatch(
            boxes[source].get_position(),
            boxes[target].get_position(),
            patchA=boxes[source].get_bbox_patch(),
            patchB=boxes[target].get_bbox_patch(),
            arrowstyle="-|>",
            mutation_scale=13,
            color=BLUE if sign > 0 else VERMILION,
            linestyle="-" if sign > 0 else "--",
            zorder=4,  # after the labels, whose boxes get their size as they are drawn
        )
        ax.add_artist(arrow)
