"""Placing a causal graph in layers, causes above their effects (Sugiyama, Tagawa and Toda 1981)."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from scipy.optimize import isotonic_regression

_SWEEPS = 24
_BEND_WIDTH = 0.3  # the room for an edge that passes through a layer, where a node takes 1


class GraphLayout(NamedTuple):
    """Places as (x, y). A node is one unit wide, and layers are one unit apart, from y = 0 down."""

    nodes: dict[Any, np.ndarray]
    routes: dict[tuple[Any, Any], np.ndarray]  # each edge's points, with both its ends
    width: float
    height: float


def layered_layout(nodes: Sequence[Hashable], edges: Iterable[tuple[Any, Any]]) -> GraphLayout:
    """Earlier edges decide the layers. One that would close a cycle is routed upwards."""
    number = {node: k for k, node in enumerate(nodes)}
    graph, pairs = (
        nx.empty_graph(len(nodes), nx.DiGraph),
        [(number[a], number[b]) for a, b in edges],
    )
    for a, b in pairs:
        graph.add_edge(*((b, a) if nx.has_path(graph, b, a) else (a, b)))
    layer = _layers(graph)
    # An edge that spans layers gets a bend in each, which is placed like a narrow node.
    chains, links = {}, nx.empty_graph(len(nodes))
    for a, b in graph.edges:
        bends = range(len(layer), len(layer) + layer[b] - layer[a] - 1)
        layer += range(layer[a] + 1, layer[b])
        chains[a, b] = [a, *bends, b]
        links.add_edges_from(pairwise(chains[a, b]))
    x = _positions(links, np.array(layer), len(nodes))
    points = np.column_stack([x - x.min(), -np.array(layer)])
    routes = {
        (nodes[a], nodes[b]): points[chains[a, b] if (a, b) in chains else chains[b, a][::-1]]
        for a, b in pairs
    }
    places = dict(zip(nodes, points, strict=False))
    return GraphLayout(places, routes, float(np.ptp(x)) + 1, max(layer) + 1)


def _layers(graph: nx.DiGraph) -> list[int]:
    """Longest paths, with causes then lowered to their effects. Lone nodes fill rows below."""
    layer, order = [0] * len(graph), list(nx.topological_sort(graph))
    for node in order:
        layer[node] = max((layer[parent] + 1 for parent in graph.pred[node]), default=0)
    for node in reversed(order):
        if graph.out_degree(node) > graph.in_degree(node):
            layer[node] = min(layer[child] for child in graph.succ[node]) - 1
    start, per_row = max(layer) + bool(graph.edges), max(int(1.5 * len(graph) ** 0.5), 3)
    for place, node in enumerate(nx.isolates(graph)):
        layer[node] = start + place // per_row
    return layer


def _positions(links: nx.Graph, layer: np.ndarray, n_nodes: int) -> np.ndarray:
    """Sweep down and up, moving each node towards its neighbours; keep the fewest crossings."""
    rows = [np.flatnonzero(layer == depth) for depth in np.unique(layer)]
    widths = np.where(np.arange(len(layer)) < n_nodes, 1, _BEND_WIDTH)
    ends = np.array([sorted(edge, key=layer.__getitem__) for edge in links.edges], int).reshape(
        -1, 2
    )
    x = np.zeros(len(layer))

    def settle(row: np.ndarray, side: int) -> None:
        """With side 0, all neighbours pull and the row keeps its order."""
        near = [[k for k in links[v] if layer[k] != layer[v] - side] for v in row]
        wanted = np.array(
            [x[own].mean() if own else x[v] for v, own in zip(row, near, strict=True)]
        )
        order = np.argsort(wanted if side else x[row], kind="stable")
        packed = np.cumsum(widths[row[order]]) - widths[row[order]] / 2
        x[row[order]] = packed + isotonic_regression(wanted[order] - packed).x

    best, fewest = x, np.inf
    for sweep in range(_SWEEPS):
        for row in rows[::-1] if sweep % 2 else rows:
            settle(row, 1 if sweep % 2 else -1)
        top, bottom = (x[end][:, None] - x[end] for end in ends.T)
        crossings = ((top * bottom < 0) & (layer[ends[:, :1]] == layer[ends[:, 0]])).sum()
        if crossings < fewest:
            best, fewest = x.copy(), crossings
    x[:] = best
    for row in (rows + rows[::-1]) * 4:
        settle(row, 0)
    return x
