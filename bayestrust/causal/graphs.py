"""Graph hypotheses: checking them, reading them from TOML, and finding equivalent rivals."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import combinations
from os import PathLike
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from bayestrust.causal.limits import MAX_PARENTS
from bayestrust.causal.observations import Parents
from bayestrust.core.errors import InputError, LimitError
from bayestrust.core.specs import read_spec

type Structure = tuple[Parents, ...]  # by variable

_SIGNS = {"generative": 1, "preventive": -1}


def read_graphs(
    source: str | PathLike[str], rename: Mapping[str, Hashable] | None = None
) -> dict[str, nx.DiGraph]:
    """Read rival graphs from a TOML file, or a ready-made set by name.

    Parameters
    ----------
    source : str or path
        A TOML file with a table ``[graphs.NAME]`` for each graph, or one of "one-cause",
        "two-causes", "confounding", "mediation" and "direction".
    rename : mapping, optional
        From the file's variables to the names of your columns.

    Returns
    -------
    dict of networkx.DiGraph
        The graphs by name. An edge's `sign` is 1 if it is generative and -1 if preventive.

    Examples
    --------
    >>> graphs = read_graphs("one-cause", {"cause": "drug", "effect": "rash"})
    >>> list(graphs["preventive"].edges(data="sign"))
    [('drug', 'rash', -1)]
    """
    spec, rename = read_spec(source, "graphs"), dict(rename or {})
    _check_keys(spec, ("variables", "graphs"), str(source))
    variables = spec.get("variables", [])
    if not isinstance(spec.get("graphs"), dict) or not _is_names(variables):
        raise InputError(f"{source}: needs tables [graphs.NAME], and variables as a list of names")
    graphs = {
        name: _parse_graph(entry, variables, f"{source}, graph {name!r}")
        for name, entry in spec["graphs"].items()
    }
    nodes = {node for graph in graphs.values() for node in graph}
    if unknown := rename.keys() - nodes:
        raise InputError(
            f"{source} has no variable {min(map(str, unknown))!r}; it has {sorted(nodes)}"
        )
    if len({rename.get(node, node) for node in nodes}) < len(nodes):
        raise InputError(f"renaming by {rename} would merge two variables of {source}")
    return {name: nx.relabel_nodes(graph, rename) for name, graph in graphs.items()}


def check_graph(graph: Any, frame: pd.DataFrame, where: str) -> None:
    if not isinstance(graph, nx.DiGraph) or graph.is_multigraph():
        raise InputError(f"{where} must be a networkx DiGraph; got {type(graph).__name__}")
    for node, parents in graph.in_degree:
        if node not in frame.columns:
            raise InputError(
                f"{where} has the node {node!r}, which is not a column of the observations; "
                f"the columns are {', '.join(map(repr, frame.columns))}"
            )
        if parents > MAX_PARENTS:
            raise LimitError(
                f"{where} gives {node!r} {parents} causes, past the limit of {MAX_PARENTS}; "
                "leave some out, or write it as a PyMC model"
            )
    for source, target, attributes in graph.edges(data=True):
        edge, sign = f"{where}, edge {source!r} -> {target!r}", attributes.get("sign", 1)
        if sign not in (1, -1):
            raise InputError(
                f"{edge}: sign must be 1 (generative) or -1 (preventive); got {sign!r}"
            )
        if "sign" not in attributes and any(map(_hints_at_prevention, attributes.items())):
            raise InputError(
                f"{edge} has {attributes} and no sign; sign=-1 makes an edge preventive"
            )
    if not nx.is_directed_acyclic_graph(graph):
        cycle = [source for source, _ in nx.find_cycle(graph)]
        raise InputError(f"{where} has a cycle: {' -> '.join(map(repr, [*cycle, cycle[0]]))}")


def parent_sets(graph: nx.DiGraph, variables: Sequence[Hashable]) -> Structure:
    """Every variable's parents. One that the graph leaves out is isolated."""
    position = {name: k for k, name in enumerate(variables)}
    return tuple(
        tuple(
            sorted(
                (position[source], bool(edge.get("sign", 1) == -1))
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


def _parse_graph(entry: Any, variables: list[str], where: str) -> nx.DiGraph:
    _check_keys(entry, (*_SIGNS, "prior"), where)
    graph = nx.DiGraph(prior=entry.get("prior", 1))
    graph.add_nodes_from(variables)
    for kind, sign in _SIGNS.items():
        edges = entry.get(kind, [])
        if not isinstance(edges, list) or not all(_is_names(e) and len(e) == 2 for e in edges):
            raise InputError(f'{where}: write {kind} as [["cause", "effect"], ...]; got {edges!r}')
        for source, target in edges:
            if graph.has_edge(source, target):
                raise InputError(f"{where} has the edge {source!r} -> {target!r} twice")
            graph.add_edge(source, target, sign=sign)
    return graph


def _is_names(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)


def _check_keys(entry: Any, known: Sequence[str], where: str) -> None:
    if not isinstance(entry, dict):
        raise InputError(f"{where} must be a table with the keys {', '.join(known)}")
    if unknown := entry.keys() - set(known):
        raise InputError(f"{where}: unknown key {min(unknown)!r}; the keys are {', '.join(known)}")
