"""Graph hypotheses: checking them, and finding equivalent rivals."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from graphlib import TopologicalSorter
from itertools import combinations
from numbers import Integral
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from bayestrust.causal.limits import MAX_LEVELS, MAX_PARENTS
from bayestrust.causal.observations import Structure, positions
from bayestrust.core.errors import InputError, LimitError


def check_graph(graph: nx.DiGraph, frame: pd.DataFrame, where: str) -> None:
    for node, parents in graph.in_degree:
        if hidden_levels(graph, node, where):
            if node in frame.columns:
                raise InputError(f"{where} calls {node!r} hidden, but it is a column; rename it")
        elif node not in frame.columns:
            raise InputError(
                f"{where} has the node {node!r}, which is not a column of the observations; "
                f"the columns are {', '.join(map(repr, frame.columns))}. A variable that "
                "was not measured needs the attribute hidden=True"
            )
        if parents > MAX_PARENTS:
            raise LimitError(
                f"{where} gives {node!r} {parents} causes, past the limit of {MAX_PARENTS}; "
                "leave some out, or write it as a PyMC model"
            )
    for source, target, attributes in graph.edges(data=True):
        edge, sign = f"{where}, edge {source!r} -> {target!r}", attributes.get("sign")
        if sign not in (1, -1, None):
            raise InputError(
                f"{edge}: sign must be 1 (generative), -1 (preventive) or left out; got {sign!r}"
            )
        if "sign" not in attributes and any(map(_hints_at_prevention, attributes.items())):
            raise InputError(
                f"{edge} has {attributes} and no sign; sign=-1 makes an edge preventive"
            )
    if not nx.is_directed_acyclic_graph(graph):
        cycle = [source for source, _ in nx.find_cycle(graph)]
        raise InputError(f"{where} has a cycle: {' -> '.join(map(repr, [*cycle, cycle[0]]))}")


def hidden_levels(graph: nx.DiGraph, node: Hashable, where: str) -> int:
    """The number of levels of a hidden node, or 0."""
    levels = graph.nodes[node].get("hidden", False)
    if not isinstance(levels, Integral | np.bool_) or not 0 <= int(levels) <= MAX_LEVELS:
        raise InputError(
            f"{where}, node {node!r}: hidden must be True, or a number of levels up to "
            f"{MAX_LEVELS}; got {levels!r}"
        )
    return 2 if levels == 1 else int(levels)


def hidden_variables(graphs: Mapping[Any, nx.DiGraph]) -> dict[Hashable, int]:
    """The number of levels of each hidden node of any graph."""
    found: dict[Hashable, int] = {}
    for name, graph in graphs.items():
        for node in graph:
            levels = hidden_levels(graph, node, f"graph {name!r}")
            if levels and found.setdefault(node, levels) != levels:
                raise InputError(
                    f"the hidden {node!r} has {found[node]} levels in one graph and {levels} in "
                    f"{name!r}; give the two different names"
                )
    return found


def topological_order(structure: Structure) -> list[int]:
    return list(TopologicalSorter(dict(enumerate(map(positions, structure)))).static_order())


def to_networkx(
    structure: Structure, variables: Sequence[Hashable], hidden: Mapping[Hashable, int]
) -> nx.DiGraph:
    """With every seen variable, and the hidden ones that have an edge."""
    graph = nx.empty_graph([name for name in variables if name not in hidden], nx.DiGraph)
    for target, parents in zip(variables, structure, strict=True):
        graph.add_edges_from(
            (variables[source], target, {"sign": sign} if sign else {}) for source, sign in parents
        )
    nx.set_node_attributes(graph, hidden, "hidden")
    return graph


def parent_sets(graph: nx.DiGraph, variables: Sequence[Hashable]) -> Structure:
    """Every variable's parents. One that the graph leaves out is isolated."""
    position = {name: k for k, name in enumerate(variables)}
    return tuple(
        tuple(
            sorted(
                (position[source], int(edge.get("sign") or 0))
                for source, edge in graph.pred[name].items()
            )
        )
        if name in graph
        else ()
        for name in variables
    )


def equivalent_groups(
    structures: Mapping[Any, Structure], intervened: np.ndarray
) -> list[list[Any]]:
    """Groups of different graphs that imply the same independences, with the same signs.

    Under interventions that must hold for the graphs as cut by each set of intervened variables
    (Hauser and Buehlmann 2012).
    """
    regimes = np.unique(intervened, axis=0) if intervened.any() else intervened[:1]
    groups = defaultdict(list)
    for name, parents in structures.items():
        groups[tuple(_equivalence_class(parents, regime) for regime in regimes)].append(name)
    # Graphs that differ only in the causes of a variable that was always set simply tie.
    scored = np.flatnonzero(~intervened.all(axis=0))
    return [
        names
        for names in groups.values()
        if len({tuple(structures[name][child] for child in scored) for name in names}) > 1
    ]


def _equivalence_class(graph: Structure, cut: np.ndarray) -> Hashable:
    """The signed skeleton, and the colliders whose parents are not adjacent."""
    families = [(child, parents) for child, parents in enumerate(graph) if not cut[child]]
    skeleton = {
        frozenset((child, parent)): sign for child, parents in families for parent, sign in parents
    }
    colliders = frozenset(
        (first, child, second)
        for child, parents in families
        for (first, _), (second, _) in combinations(parents, 2)
        if frozenset((first, second)) not in skeleton
    )
    return frozenset(skeleton.items()), colliders


def _hints_at_prevention(attribute: tuple[Any, Any]) -> bool:
    key, value = map(str, attribute)
    return (
        value == "preventive"
        or (key, value) == ("preventive", "True")
        or (key == "weight" and value.startswith("-"))
    )
