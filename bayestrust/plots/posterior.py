"""Recommendations with their intervals, and one prediction taken apart."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayestrust.core.checks import check_count
from bayestrust.core.errors import InputError
from bayestrust.data import tables
from bayestrust.plots.style import BLUE, GREY, SKY, VERMILION, axes, check_result, label
from bayestrust.posterior.explain import Explanation

_NEEDED_COLUMNS = ["user", "item", "mean", "lower", "upper", "rating_lower", "rating_upper"]


def recommendations(table: pd.DataFrame, *, n: int = 25, ax: Axes | None = None) -> Axes:
    """The first `n` rows of one user's `Fit.recommend` or `Fit.predict`, with both intervals.

    Parameters
    ----------
    table : DataFrame
        Rows of one user.
    n : int, default 25
        The most rows to draw.
    ax : Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayestrust as bt
    >>> fit = bt.fit(bt.datasets.simulate(users=30))
    >>> recommendations(fit.recommend("Ann", by="mean")).get_title(loc="left")
    'Recommended for Ann'
    """
    check_count(n, "n")
    tables.require_columns(table, _NEEDED_COLUMNS, "the table")
    if (users := table["user"].nunique()) != 1:
        raise InputError(f"the plot shows one user's rows; the table has rows of {users:,} users")
    shown = table.head(n)
    ax, rows = axes(ax, width=7.4, height=1.6 + 0.3 * len(shown)), np.arange(len(shown))
    given = shown["rating_lower"], shown["rating_upper"]
    # Round ends keep a run of a single level visible.
    ax.plot(np.array(given), [rows, rows], color="#D5EAF7", linewidth=11, solid_capstyle="round")
    ax.plot([], [], color="#D5EAF7", linewidth=9, label="the rating to be given")
    ax.hlines(rows, shown["lower"], shown["upper"], color=BLUE, linewidth=2, zorder=3)
    ax.plot(shown["mean"], rows, "o", color=BLUE, zorder=4)
    ax.plot([], [], "o-", color=BLUE, label="the expected rating")
    if "point" in shown.columns and shown["point"].notna().any():
        ax.plot(shown["point"], rows, "x", color=VERMILION, zorder=5, label="plain value")
    ax.set_yticks(rows, [label(item) for item in shown["item"]])
    ax.set(ylim=(len(shown) - 0.4, -0.6), xlabel="rating")
    ax.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    ax.tick_params(axis="y", length=0)
    kind = "Recommended for" if "rank" in table.columns else "Predicted for"
    some = f" (the first {len(shown)} of {len(table):,})" if len(table) > n else ""
    ax.set_title(f"{kind} {label(shown['user'].iloc[0])}{some}", loc="left", pad=26)
    ax.legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, borderpad=0, fontsize=9
    )
    return ax


def explanation(result: Explanation, *, n: int = 12, ax: Axes | None = None) -> Axes:
    """A waterfall from the baseline to the prediction.

    Parameters
    ----------
    result : Explanation
        From `Fit.explain`.
    n : int, default 12
        The most parts to draw. The smallest are merged into the last.
    ax : Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayestrust as bt
    >>> fit = bt.fit(bt.datasets.simulate(users=30))
    >>> ax = explanation(fit.explain("Ann", fit.items[0]))
    >>> [name.get_text() for name in ax.get_yticklabels()]
    ['baseline', 'user', 'item', 'taste', 'habit', 'prediction']
    """
    check_result(result, "Explanation")
    check_count(n, "n", minimum=2)
    if not isinstance(result, Explanation):
        raise InputError(f"give the result of Fit.explain; got {type(result).__part_label__}")
    parts = result.largest(n)
    steps = parts["contribution"].to_numpy()
    ends, last = steps.cumsum(), len(parts)
    ax, rows = axes(ax, width=7.6, height=1.5 + 0.3 * (last + 1)), np.arange(1, last)
    ax.barh(rows, steps[1:], 0.6, ends[:-1], color=np.where(steps[1:] < 0, VERMILION, BLUE))
    ax.vlines(ends, np.arange(last) - 0.3, np.arange(last) + 1.3, color=GREY, linewidth=0.7)
    ax.plot(ends[0], 0, "o", color=GREY)
    ax.hlines(last, result.lower, result.upper, color=SKY, linewidth=3)
    ax.plot(result.mean, last, "o", color="black")
    figures = [f"{steps[0]:.2f}", *(f"{step:+.2f}" for step in steps[1:]), f"{result.mean:.2f}"]
    beside: dict[str, Any] = {"xycoords": ("axes fraction", "data"), "ha": "right", "va": "center"}
    for row, figure in enumerate(figures):
        ax.annotate(figure, (1, row), (42, 0), textcoords="offset points", **beside)
    ax.set_yticks(range(last + 1), [*map(_part_label, parts.itertuples()), "prediction"])
    ax.use_sticky_edges = False
    ax.set_ylim(last + 0.6, -0.6)
    ax.set_xlabel(f"expected rating, with its {100 * result.prob:g}% interval")
    ax.tick_params(axis="y", length=0)
    ax.set_title(f"What {label(result.user, 18)} will give {label(result.item, 24)}", loc="right")
    return ax


def _part_label(part: Any) -> str:
    if not isinstance(part.path, tuple):
        return str(part.part)
    what = f" for {label(part.item, 18)}" if part.part == "similar item" else ""
    mirrored = ", mirrored" if part.mirrored else ""
    gave = "" if np.isnan(part.rating) else f" gave {part.rating:g}"
    return f"{label(part.who, 20)}{gave}{what}{mirrored}"
