"""The graph files that networkx reads, as raw tables of edges."""

from __future__ import annotations

import io
from typing import Any

import pandas as pd

from bayestrust.core.errors import InputError
from bayestrust.data.io.raw import RawTable, decoded, from_frame, unless_damaged

GRAPH_SUFFIXES = (".graphml", ".gexf", ".gml", ".net", ".pajek", ".adjlist")


def parse_graph(data: bytes, suffix: str, encoding: str) -> RawTable:
    """The edges in a graph file of the kind that `suffix` names."""
    import networkx as nx

    with unless_damaged(f"{suffix[1:]} graph"):
        # XML names its own encoding.
        if suffix == ".graphml":
            return edge_table(nx.read_graphml(io.BytesIO(data)))
        if suffix == ".gexf":
            return edge_table(nx.read_gexf(io.BytesIO(data)))
        lines = [line for line in decoded(data, encoding).split("\n") if line.strip()]
        if suffix == ".gml":
            graph = nx.parse_gml(lines, label=None)
            labels = {node: label or node for node, label in graph.nodes(data="label")}
            if len(set(labels.values())) < len(labels):
                raise InputError("two nodes have the same label")
            return edge_table(nx.relabel_nodes(graph, labels))
        if suffix in (".net", ".pajek"):
            return edge_table(nx.parse_pajek(lines))
        # networkx would cut an id such as p#1 short, so it is given no comments.
        lines = [line for line in lines if not line.startswith("#")]
        parse = nx.parse_adjlist if suffix == ".adjlist" else nx.parse_edgelist
        return edge_table(parse(lines, comments="\0", create_using=nx.MultiDiGraph))


def edge_table(graph: Any) -> RawTable:
    """One row per edge of a networkx graph. As there, an edge without a weight weighs 1."""
    defaults = graph.graph.get("edge_default", {})
    records = [
        {**defaults, **attributes, "source": source, "target": target}
        for source, target, attributes in graph.edges(data=True)
    ]
    table = pd.DataFrame(records or {"source": [], "target": []}, dtype=object)
    table = table.drop(columns=["id", "networkx_key"], errors="ignore").fillna({"weight": 1})
    return from_frame(table, "edge")._replace(undirected=not graph.is_directed())
