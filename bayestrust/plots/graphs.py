"""Plots of rival causal graphs, and of a learned one."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch
from matplotlib.path import Path

from bayestrust.causal.wording import format_probability
from bayestrust.core.checks import check_count
from bayestrust.plots.graph_layout import GraphLayout, layered_layout
from bayestrust.plots.style import BLUE, GREEN, GREY, ORANGE, VERMILION, axes, check_result, label

if TYPE_CHECKING:
    from bayestrust.causal import Comparison, LearnedGraph

_NODE_INCHES, _LAYER_INCHES = 0.95, 0.7
_ROW_UNITS = 12  # rivals stand side by side up to this width
_WIDEST = 3.2  # the line of a certain edge, in points
_BY_SIGN: dict[int, tuple[str, Any, str]] = {
    0: (GREEN, "-", "depends on"),
    1: (BLUE, "-", "produces"),
    -1: (VERMILION, "--", "prevents"),
}


def rival_graphs(result: Comparison, *, n: int = 6, ax: Axes | None = None) -> Axes:
    """Draw the most probable hypotheses, each above a bar of its probability.

    Every variable keeps its place. Edges that all the drawn graphs share are grey, and the
    differences are coloured.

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
    names, table = result.ranking[:n], result.table
    every = result.graphs
    graphs = {name: every[name] for name in names if name in every}
    edges = {name: list(graph.edges(data="sign", default=0)) for name, graph in graphs.items()}
    shared = set.intersection(*map(set, edges.values())) if len(edges) > 1 else set()
    nodes = list(dict.fromkeys(node for graph in graphs.values() for node in graph))
    layout = layered_layout(nodes or [0], [edge[:2] for own in edges.values() for edge in own])
    width, height = max(layout.width, 2.4) + 0.4, layout.height + 1.3
    columns = min(2 if len(names) == 4 else 3, len(names), max(int(_ROW_UNITS / width), 1))
    rows = math.ceil(len(names) / columns)
    ax = axes(ax, max(_NODE_INCHES * width * columns, 4), _LAYER_INCHES * height * rows + 0.6)
    probabilities = dict(zip(table.index, table["probability"], strict=True))
    for place, name in enumerate(names):
        middle, top = (place % columns + 0.5) * width, -(place // columns) * height
        ax.text(middle, top - 0.25, label(name, 26), ha="center", va="center", weight="bold")
        if name in graphs:
            styles = {
                (source, target): {
                    "color": GREY if (source, target, sign) in shared else _BY_SIGN[sign][0],
                    "linewidth": 1 if (source, target, sign) in shared else 2,
                    "linestyle": _BY_SIGN[sign][1],
                }
                for source, target, sign in edges[name]
            }
            hidden = {node: bool(flag) for node, flag in graphs[name].nodes(data="hidden")}
            _draw(
                ax, layout, np.array([middle - (layout.width - 1) / 2, top - 0.85]), hidden, styles
            )
        else:
            ax.text(middle, top - height / 2, "PyMC model", ha="center", color=GREY, style="italic")
        for share, colour in ((1, "#E4E4E4"), (probabilities[name], BLUE)):
            ax.barh(top - height + 0.6, 2 * share, 0.12, middle - 1, color=colour)
        shown = format_probability(probabilities[name])
        ax.text(middle, top - height + 0.35, shown, ha="center", va="center")
    signs = {edge[2] for own in edges.values() for edge in own if edge not in shared}
    keys = [_BY_SIGN[sign] for sign in sorted(signs)] + [(GREY, "-", "in every graph")] * bool(
        shared
    )
    _legend(ax, [Line2D([], [], color=c, linestyle=style, label=text) for c, style, text in keys])
    if len(names) < len(table):
        ax.set_title(f"The {len(names)} most probable of {len(table):,}", fontsize="medium")
    ax.set(xlim=(0, columns * width), ylim=(-rows * height, 0))
    ax.set_axis_off()
    return ax


def learned_graph(result: LearnedGraph, *, above: float = 0.3, ax: Axes | None = None) -> Axes:
    """Draw the likely edges, each as wide as it is probable.

    An edge whose direction the data do not tell has no arrowhead.

    Parameters
    ----------
    result : LearnedGraph
        From `learn_graph`.
    above : float
        Pairs that are joined with no more than this probability are left out.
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
    >>> rows = pd.DataFrame({"drug": [1, 1, 0, 0], "ill": [1, 0, 1, 0], "n": [20, 80, 60, 40]})
    >>> len(learned_graph(bt.learn_graph(rows, count="n")).patches)
    1
    """
    check_result(result, "LearnedGraph")
    styles = {
        (source, target): {
            "color": BLUE if direction == "->" else ORANGE,
            "arrowstyle": "-|>" if direction == "->" else "-",
            "linewidth": _WIDEST * joined,
            "alpha": 0.3 + 0.7 * joined,
        }
        for source, direction, target, joined, _ in result.skeleton(above).itertuples(index=False)
    }
    layout = layered_layout(result.variables, styles)
    ax = axes(ax, max(_NODE_INCHES * layout.width, 5.5), _LAYER_INCHES * layout.height + 0.6)
    _draw(ax, layout, np.zeros(2), dict.fromkeys(result.variables, False), styles)
    keys = [(BLUE, 1, "probability 1"), (BLUE, 0.5, "0.5"), (ORANGE, 1, "direction unknown")]
    _legend(ax, [Line2D([], [], color=c, linewidth=_WIDEST * p, label=text) for c, p, text in keys])
    ax.set(xlim=(-0.6, layout.width - 0.4), ylim=(0.6 - layout.height, 0.4))
    ax.set_axis_off()
    return ax


def _draw(
    ax: Axes,
    layout: GraphLayout,
    origin: np.ndarray,
    hidden: Mapping[Any, bool],
    styles: Mapping[tuple[Any, Any], dict[str, Any]],
) -> None:
    """`hidden` has the nodes to draw, and whether each gets a dashed outline."""
    for node, unseen in hidden.items():
        lines = textwrap.wrap(str(node), 11, max_lines=3, placeholder="…")
        outline = {"edgecolor": GREY, "linestyle": "--" if unseen else "-"}
        x, y = origin + layout.nodes[node]
        ax.text(
            x,
            y,
            "\n".join(map(label, lines)),
            ha="center",
            va="center",
            fontsize=8,
            bbox={"boxstyle": "round", "facecolor": "white", **outline},
        )
    for (source, target), style in styles.items():
        options: dict[str, Any] = {"arrowstyle": "-|>"} | style
        arrow = FancyArrowPatch(
            path=_curve(origin + layout.routes[source, target]),
            mutation_scale=11,
            **options,
        )
        ax.add_patch(arrow)


def _curve(route: np.ndarray) -> Path:
    """From just outside one node to just outside the other, with its bends rounded."""
    points = route.astype(float)
    for end, towards in ((0, 1), (-1, -2)):
        step = route[towards] - route[end]
        points[end] += [np.clip(0.2 * step[0], -0.2, 0.2), 0.2 * step[1]]
    # Each bend is a short upright stretch, so that the curve passes between that layer's nodes.
    upright = np.array([[0, -0.25], [0, 0.25]]) * np.sign(route[-1, 1] - route[0, 1])
    bends = (points[1:-1, None] + upright).reshape(-1, 2)
    bends = bends if len(bends) else points.mean(axis=0, keepdims=True)
    joints = [*(bends[1:] + bends[:-1]) / 2, points[-1]]
    vertices = [points[0], *(point for pair in zip(bends, joints, strict=True) for point in pair)]
    return Path(vertices, [Path.MOVETO] + [Path.CURVE3] * (len(vertices) - 1))


def _legend(ax: Axes, lines: Collection[Line2D]) -> None:
    if lines:
        ax.legend(
            handles=lines, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=4, frameon=False
        )
