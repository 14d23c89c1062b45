"""Reputations, and the paths behind a propagated opinion."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayestrust.core.checks import check_count
from bayestrust.core.errors import InputError
from bayestrust.data import tables
from bayestrust.plots.style import BLUE, GREY, VERMILION, axes, check_result, label

if TYPE_CHECKING:
    from bayestrust.trust import LinkFit, TrustPaths


def reputations(result: LinkFit | pd.DataFrame, *, n: int = 8, ax: Axes | None = None) -> Axes:
    """Plot the best and the worst reputations, each with its credible interval.

    An interval wholly above 0 is blue, and one wholly below 0 is red.

    Parameters
    ----------
    result : LinkFit or DataFrame
        The result of `fit_links`, or rows of its `reputation()`.
    n : int, default 8
        How many users to show at each end.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The plot.

    Examples
    --------
    >>> table = pd.DataFrame({"user": list("abcd"), "mean": [0.6, 0.2, 0, -0.5], "received": 9})
    >>> table = table.assign(lower=table["mean"] - 0.2, upper=table["mean"] + 0.2)
    >>> [tick.get_text() for tick in reputations(table, n=1).get_yticklabels()]
    ['d (9)', 'a (9)', '… 2 others']
    """
    check_count(n, "n")
    table: Any = result.reputation() if hasattr(result, "reputation") else result
    tables.require_columns(table, ["user", "mean", "lower", "upper", "received"], "the result")
    table = table.sort_values("mean")
    hidden = max(len(table) - 2 * n, 0)
    shown = pd.concat([table[:n], table[n + hidden :]])
    # Row n is left free to count the users who are not shown.
    rows = np.arange(len(shown)) + (np.arange(len(shown)) >= n) * bool(hidden)
    colours = np.select([shown["lower"] > 0, shown["upper"] < 0], [BLUE, VERMILION], GREY)

    ax = axes(ax, height=1.2 + 0.24 * len(shown))
    ax.axvline(0, color="0.8", linewidth=0.8)
    ax.hlines(rows, shown["lower"], shown["upper"], colors=colours.tolist())
    ax.scatter(shown["mean"], rows, color=colours.tolist(), s=22, zorder=3)
    people = zip(shown["user"], shown["received"], strict=True)
    ticks = {
        row: f"{label(user)} ({count:,})" for row, (user, count) in zip(rows, people, strict=True)
    }
    ticks |= {n: f"… {hidden:,} others"} if hidden else {}
    ax.set_yticks(list(ticks), list(ticks.values()))
    ax.set(xlabel="Weight to expect from a typical rater", ylabel="Person (links received)")
    return ax


def paths(result: TrustPaths, *, ax: Axes | None = None) -> Axes:
    """Plot each path of an opinion on its own line, with its weights and its contribution.

    Parameters
    ----------
    result : TrustPaths
        The result of `trust_paths`.
    ax : Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    Axes
        The plot. Links of distrust are dashed.

    Examples
    --------
    >>> from bayestrust.trust import trust_paths
    >>> links = pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"], "weight": [0.8, 0.5]})
    >>> paths(trust_paths(links, "a", "c")).get_title()
    'a → c: 0.400 (1 of 1 paths)'
    """
    check_result(result, "TrustPaths")
    table = result.table
    if table.empty:
        raise InputError(f"there is no path from {result.source!r} to {result.target!r} to draw")
    longest = max(map(len, table["weights"]))
    ax = axes(ax, width=3.4 + 1.7 * longest, height=1.1 + 0.45 * len(table))
    box = {"boxstyle": "round", "facecolor": "white", "edgecolor": "0.7"}
    for row, (path, weights) in enumerate(zip(table["path"], table["weights"], strict=True)):
        places = np.linspace(0, longest, len(path))
        for (left, right), weight in zip(pairwise(places), weights, strict=True):
            colour, line = (VERMILION, "--") if weight < 0 else (BLUE, "-")
            ax.plot([left, right], [row, row], line, color=colour, linewidth=0.8 + 3 * abs(weight))
            ax.text((left + right) / 2, row - 0.14, f"{weight:.2f}", ha="center", size=8)
        for place, person in zip(places, path, strict=True):
            ax.text(place, row, label(person, 14), ha="center", va="center", size=9, bbox=box)
    ax.set(xlim=(-0.4, longest + 0.4), ylim=(len(table) - 0.5, -0.6), xticks=[])
    ax.set_yticks(range(len(table)), [f"{part:+.3f}" for part in table["contribution"]])
    ax.yaxis.tick_right()
    ax.yaxis.set_label_position("right")
    ax.tick_params(length=0)
    ax.set_ylabel("Adds")
    ax.spines[:].set_visible(False)
    ends = f"{label(result.source, 20)} → {label(result.target, 20)}"
    ax.set_title(f"{ends}: {result.weight:.3f} ({len(table)} of {result.count:,} paths)", size=11)
    return ax
