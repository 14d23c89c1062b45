"""One person's trust network."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from bayestrust.core.checks import check_count
from bayestrust.core.errors import InputError
from bayestrust.data import tables
from bayestrust.data.ids import IdIndex
from bayestrust.plots.style import BLUE, GREY, VERMILION, axes, label

_COLOUR_AND_MARKER = {"trust": (BLUE, ">"), "distrust": (VERMILION, "<")}
# Edges fan out from the person, and end to the left of the axis of weights.
_PERSON_X, _EDGE_END_X, _RIGHT_X = -2.0, -1.12, 1.05


def trust_network(result: Any, person: Any, *, n: int = 15, ax: Axes | None = None) -> Axes:
    """The strongest opinions of one person, each with its sign and interval.

    A dashed line is an indirect opinion, and a hollow marker one whose interval includes 0.

    Parameters
    ----------
    result : InferredTrust, DiscoveredTrust, IndirectTrust or DataFrame
        A table needs the columns source, target, mean, lower and upper.
    person : id
        Whose opinions to draw.
    n : int, default 15
        The most opinions to draw.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> rows = [("ada", "bo", 0.8, 0.6, 0.9), ("ada", "cy", -0.5, -0.7, 0.0)]
    >>> links = pd.DataFrame(rows, columns=["source", "target", "mean", "lower", "upper"])
    >>> ax = trust_network(links, "ada", ax=Figure().subplots())
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['trust', 'distrust', 'may be nothing']
    """
    check_count(n, "n")
    opinions = _opinions_of(result, person)
    strongest = np.argsort(-opinions["mean"].abs().to_numpy(), kind="stable")[:n]
    shown = opinions.iloc[strongest].sort_values("mean")
    shown = shown.assign(
        kind=np.where(shown["mean"] < 0, "distrust", "trust"),
        excludes_zero=(shown["lower"] > 0) | (shown["upper"] < 0),
        indirect=shown.get("basis") == "indirect",
    )

    ax = axes(ax, width=7.6, height=1.7 + 0.27 * len(shown))
    _draw_opinions(ax, shown)
    _label_axes(ax, shown)
    some = f" (the {len(shown)} strongest of {len(opinions):,})" if len(opinions) > n else ""
    ax.set_title(f"Whom {label(person)} trusts{some}", loc="left", pad=26)
    _add_legend(ax, shown)
    return ax


def _opinions_of(result: Any, person: Any) -> pd.DataFrame:
    table = result if isinstance(result, pd.DataFrame) else getattr(result, "links", result)
    tables.require_columns(table, ["source", "target", "mean", "lower", "upper"], "the result")
    sources, code = IdIndex.empty("user").extend(table["source"])
    opinions = table[(code == sources.codes([person])[0]) & table["mean"].notna()]
    if opinions.empty:
        raise InputError(f"the result holds no link from {person!r}")
    return opinions


def _draw_opinions(ax: Axes, shown: pd.DataFrame) -> None:
    """One row for each opinion: an edge from the person, then its mean and interval."""
    middle, along = (len(shown) - 1) / 2, np.linspace(0, 1, 30)
    for row, opinion in enumerate(shown.to_dict("records")):
        colour, marker = _COLOUR_AND_MARKER[opinion["kind"]]
        ax.plot(
            _PERSON_X + (_EDGE_END_X - _PERSON_X) * along,
            middle + (row - middle) * along**2 * (3 - 2 * along),  # smoothstep
            color=colour,
            alpha=1 if opinion["excludes_zero"] else 0.45,
            linewidth=0.5 + 3 * abs(opinion["mean"]),
            linestyle="--" if opinion["indirect"] else "-",
        )
        ax.plot([_EDGE_END_X, _RIGHT_X], [row, row], color="0.92", linewidth=0.8, zorder=0)
        interval = [opinion["lower"], opinion["upper"]]
        ax.plot(interval, [row, row], color=colour, solid_capstyle="butt")
        fill = colour if opinion["excludes_zero"] else "white"
        ax.plot(opinion["mean"], row, marker=marker, color=colour, mfc=fill, markersize=8)
    ax.plot(_PERSON_X, middle, "o", color="black", markersize=11)
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)


def _label_axes(ax: Axes, shown: pd.DataFrame) -> None:
    ax.set(xlim=(_PERSON_X - 0.08, _RIGHT_X), ylim=(-0.7, len(shown) - 0.3))
    ax.set_xticks(np.linspace(-1, 1, 5))
    ax.set_xlabel("weight: mean and credible interval", x=0.665)
    ax.yaxis.tick_right()
    ax.set_yticks(range(len(shown)), [label(name) for name in shown["target"]])
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.spines["bottom"].set_bounds(-1, 1)


def _add_legend(ax: Axes, shown: pd.DataFrame) -> None:
    keys = [
        Line2D([], [], color=colour, marker=marker, label=kind)
        for kind, (colour, marker) in _COLOUR_AND_MARKER.items()
        if (shown["kind"] == kind).any()
    ]
    if not shown["excludes_zero"].all():
        keys.append(Line2D([], [], color=GREY, marker=">", mfc="white", label="may be nothing"))
    if shown["indirect"].any():
        keys.append(Line2D([], [], color=GREY, linestyle="--", label="indirect"))
    ax.legend(
        handles=keys, loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False, borderpad=0
    )
