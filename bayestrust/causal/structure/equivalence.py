"""Markov equivalence among drawn graphs: which directions the independences leave open.

Graphs are by (draw, variable, place): each variable's parents in falling order, padded with -1.
"""

from __future__ import annotations

import numpy as np

from bayestrust.causal.observations import Structure
from bayestrust.core.compiled import kernel

_SWEEPS = 60


def as_structure(graph: np.ndarray) -> Structure:
    return tuple(tuple((k, 0) for k in own[::-1] if k >= 0) for own in graph.tolist())


def edge_shares(graphs: np.ndarray, chosen: np.ndarray | bool = True) -> np.ndarray:
    """By (source, target): the share of the draws that have the edge at a `chosen` place."""
    n = graphs.shape[1]
    cells = (graphs.astype(np.intp) * n + np.arange(n)[:, None])[(graphs >= 0) & chosen]
    return np.bincount(cells, minlength=n * n).reshape(n, n) / len(graphs)


def ancestor_shares(graphs: np.ndarray) -> np.ndarray:
    """By (ancestor, descendant). Ancestors are bits, passed down until nothing changes."""
    draws, n, _ = graphs.shape
    own = np.packbits(np.eye(n + 1, n, dtype=bool), axis=1)
    reach, rows, before = np.tile(own, (draws, 1, 1)), np.arange(draws), None
    while not np.array_equal(reach, before):  # type: ignore[arg-type]
        before = reach.copy()
        for v, place in np.argwhere(graphs.max(axis=0) >= 0):
            reach[:, v] |= reach[rows, graphs[:, v, place]]
    counts = np.array([np.unpackbits(reach[:, v], axis=1)[:, :n].sum(axis=0) for v in range(n)])
    return counts.T / draws - np.eye(n)


@kernel
def open_edges(graphs: np.ndarray, oriented: np.ndarray) -> np.ndarray:
    """By place, whether some equivalent graph has the edge the other way round.

    The edges of unshielded colliders and those that are `oriented` beforehand are compelled, and
    Meek's (1995) four rules compel others.
    """
    n = graphs.shape[1]
    found = np.zeros(graphs.shape, np.bool_)
    joined, compelled = np.zeros((n, n), np.bool_), np.zeros((n, n), np.bool_)
    for draw in range(len(graphs)):
        graph, is_open = graphs[draw], found[draw]
        for b in range(n):
            for place, a in enumerate(graph[b]):
                if a >= 0:
                    joined[a, b] = joined[b, a] = True
                    compelled[a, b], is_open[b, place] = oriented[a, b], not oriented[a, b]
        changed = True
        while changed:
            changed = False
            for b in range(n):
                for place, a in enumerate(graph[b]):
                    if is_open[b, place] and _is_compelled(graph, joined, compelled, a, b):
                        compelled[a, b], is_open[b, place], changed = True, False, True
        for b in range(n):
            for a in graph[b]:
                joined[a, b] = joined[b, a] = compelled[a, b] = False
    return found


@kernel
def _is_compelled(
    graph: np.ndarray, joined: np.ndarray, compelled: np.ndarray, a: int, b: int
) -> bool:
    for c in graph[a]:
        if c >= 0 and compelled[c, a] and not joined[c, b]:
            return True
    for c in graph[b]:
        if c < 0 or c == a:
            continue
        if not joined[a, c] or (compelled[a, c] and compelled[c, b]):
            return True
        if compelled[c, b]:
            for d in graph[b]:
                if d >= 0 and d != c and compelled[d, b] and joined[a, d] and not joined[c, d]:
                    return True
            for d in graph[c]:
                if d >= 0 and compelled[d, c] and joined[a, d] and not joined[d, b]:
                    return True
    return False


@kernel
def shuffle_equivalent(graphs: np.ndarray, oriented: np.ndarray, rng: np.random.Generator) -> None:
    """Replace each graph by a random equivalent one, through reversals of covered edges.

    An edge a -> b is covered if b's other parents are exactly a's (Chickering 1995). The proposal
    is symmetric, so the walk tends to the uniform distribution on the class.
    """
    _, n, width = graphs.shape
    for graph in graphs:
        for _ in range(_SWEEPS * n * width):
            b, place = int(rng.random() * n), int(rng.random() * width)
            a = graph[b, place]
            if a < 0 or oriented[a, b] or graph[a, width - 1] >= 0:
                continue
            covered = rng.random() < 0.5  # a lazy walk cannot be periodic
            for k in range(width - 1):
                covered = covered and graph[a, k] == graph[b, k + (k >= place)]
            if covered:
                added = b
                for k in range(width):
                    graph[b, k] = graph[a, k]
                    graph[a, k], added = max(graph[a, k], added), min(graph[a, k], added)
