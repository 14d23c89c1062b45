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

_KINDS = {"trust": (BLUE, ">"), "distrust": (VERMILION, "<")}
_PERSON_X, _FAN_X = -2.0, -1.12


def trust_network(result: Any, person: Any, *, n: int = 15, ax: Axes | None = None) -> Axes:
    """The `n` strongest opinions of one person, each with its sign and interval.

    `result` comes from `infer_trust`, `discover_trust` or their `propagate`, or is any table with
    the columns source, target, mean, lower and upper. A dashed line is an indirect opinion.
    """
    check_count(n, "n")
    table = result if isinstance(result, pd.DataFrame) else getattr(result, "links", result)
    tables.require_columns(table, ["source", "target", "mean", "lower", "upper"], "the result")
    sources, code = IdIndex.empty("user").extend(table["source"])
    own = table[(code == sources.codes([person])[0]) & table["mean"].notna()]
    if own.empty:
        raise InputError(f"the result holds no link from {person!r}")
    shown = own.iloc[np.argsort(-own["mean"].abs().to_numpy(), kind="stable")[:n]]
    shown = shown.sort_values("mean")
    kinds = np.where(shown["mean"] < 0, "distrust", "trust")
    sure = ((shown["lower"] > 0) | (shown["upper"] < 0)).to_numpy()
    indirect = np.broadcast_to(shown.get("basis") == "indirect", len(shown))

    ax = axes(ax, width=7.6, height=1.7 + 0.27 * len(shown))
    middle, along = (len(shown) - 1) / 2, np.linspace(0, 1, 30)
    for row, (mean, lower, upper) in enumerate(shown[["mean", "lower", "upper"]].to_numpy()):
        colour, marker = _KINDS[kinds[row]]
        ax.plot(
            _PERSON_X + (_FAN_X - _PERSON_X) * along,
            middle + (row - middle) * along**2 * (3 - 2 * along),
            color=colour,
            alpha=1 if sure[row] else 0.45,
            linewidth=0.5 + 3 * abs(mean),
            linestyle="--" if indirect[row] else "-",
        )
        ax.plot([_FAN_X, 1.05], [row, row], color="0.92", linewidth=0.8, zorder=0)
        ax.plot([lower, upper], [row, row], color=colour, solid_capstyle="butt")
        fill = colour if sure[row] else "white"
        ax.plot(mean, row, marker=marker, color=colour, markerfacecolor=fill, markersize=8)
    ax.plot(_PERSON_X, middle, "o", color="black", markersize=11)
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)

    ax.set(xlim=(_PERSON_X - 0.08, 1.05), ylim=(-0.7, len(shown) - 0.3))
    ax.set_xticks(np.linspace(-1, 1, 5))
    ax.set_xlabel("weight: mean and credible interval", x=0.665)
    ax.yaxis.tick_right()
    ax.set_yticks(range(len(shown)), [label(name) for name in shown["target"]])
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.spines["bottom"].set_bounds(-1, 1)
    some = f" (the {len(shown)} strongest of {len(own):,})" if len(own) > len(shown) else ""
    ax.set_title(f"Whom {label(person)} trusts{some}", loc="left", pad=26)
    keys = [
        Line2D([], [], color=c, marker=m, label=k) for k, (c, m) in _KINDS.items() if k in kinds
    ]
    if not sure.all():
        keys.append(Line2D([], [], color=GREY, marker=">", mfc="white", label="may be nothing"))
    if indirect.any():
        keys.append(Line2D([], [], color=GREY, linestyle="--", label="indirect"))
    ax.legend(
        handles=keys, loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False, borderpad=0
    )
    return ax
