"""The graph files that networkx reads, and the matrices that SciPy reads, as raw tables."""

from __future__ import annotations

import io
import re
from typing import Any

from bayestrust.core.errors import InputError
from bayestrust.data import tables
from bayestrust.data.columns import ColumnRequest
from bayestrust.data.io.raw import RawTable, from_frame, unless_damaged
from bayestrust.data.link_tables import edge_table

# These are told by their first lines. RecBole's tables end in .net, as Pajek's files do.
_BY_CONTENT = {
    ".mtx": rb"(?i)%%?MatrixMarket",
    ".pajek": rb"(?i)(%.*\n|\s)*+\*(network|vertices)\b",
    ".edgelist": rb"(#.*\n)*+\S+ \S+ \{('.*)?\}(\n|$)",  # a b {'weight': 1}
}
_EXPORT = "export the graph as .graphml, or its edges as .csv"


def parse(data: bytes, suffix: str, request: ColumnRequest) -> RawTable | None:
    """The edges in a file, or None if it is not a graph file."""
    if suffix not in (".graphml", ".gexf", ".gml", ".adjlist"):
        suffix = next((kind for kind, start in _BY_CONTENT.items() if re.match(start, data)), "")
    if not suffix:
        return None
    with unless_damaged(f"{suffix[1:]} file"):
        return _matrix(data, request) if suffix == ".mtx" else _edges(_graph(data, suffix))


def node_link(document: dict[str, Any]) -> RawTable:
    """The edges of a graph in JSON."""
    import networkx as nx

    edges = "edges" if "edges" in document else "links"
    return _edges(nx.node_link_graph(document, directed=True, edges=edges))


def _edges(graph: Any) -> RawTable:
    return from_frame(edge_table(graph), "edge")._replace(undirected=not graph.is_directed())


def _matrix(data: bytes, request: ColumnRequest) -> RawTable:
    """Matrix Market's entries, with rows and columns numbered from 1 as in the file."""
    from scipy import io as matrix_io

    _, _, entries, form, field, _ = matrix_io.mminfo(io.BytesIO(data))
    if entries > len(data):
        raise InputError(f"it declares {entries:,} entries, and is too short to hold them")
    if form != "coordinate":
        raise InputError("a dense Matrix Market file is not read; save it from a sparse matrix")
    matrix = matrix_io.mmread(io.BytesIO(data), spmatrix=False)
    table = tables.matrix_entries(matrix, [*request.kinds, "row", "column", "value"][:3])
    table.iloc[:, :2] += 1
    return from_frame(table.iloc[:, : 2 if field == "pattern" else 3], "entry")


def _graph(data: bytes, suffix: str) -> Any:
    import networkx as nx

    if suffix in (".graphml", ".gexf"):
        if len(re.findall(rb"<graph[\s>]", data)) > 1:
            raise InputError("it holds several graphs, or one inside another; export just one")
        return (nx.read_graphml if suffix == ".graphml" else nx.read_gexf)(io.BytesIO(data))
    lines = [line.strip() for line in data.decode().split("\n") if line.strip()]
    if suffix == ".gml":
        graph = nx.parse_gml(lines, label=None)
        labels = {node: label or node for node, label in graph.nodes(data="label")}
        if len(set(labels.values())) < len(labels):
            raise InputError("two nodes have the same label")
        return nx.relabel_nodes(graph, labels)
    if suffix == ".pajek":
        return _pajek("\n".join(line for line in lines if not line.startswith("%")))
    # networkx would cut an id such as p#1 short, so it is given no comments.
    lines = [line for line in lines if not line.startswith("#")]
    parse = nx.parse_adjlist if suffix == ".adjlist" else nx.parse_edgelist
    return parse(lines, comments="\0", create_using=nx.MultiDiGraph)


def _pajek(text: str) -> Any:
    """networkx reads one section of links rightly, so it is given them one at a time."""
    import networkx as nx

    vertices, *sections = re.split(r"\n(?=\*)", re.sub(r"(?i)^\*network.*\n", "", text))
    heading, *named = vertices.split("\n")
    if named and len(named) != int(heading.split()[1]):
        raise InputError(f"{heading!r} is followed by {len(named)} vertices; {_EXPORT}")
    graph = nx.MultiDiGraph()
    for section in sections:
        if not re.match(r"(?i)\*(arcs|edges)(\n|$)", section):
            raise InputError(f"Pajek's {section.splitlines()[0]!r} is not read; {_EXPORT}")
        part = nx.parse_pajek([f"*vertices {len(named)}", *named, *section.split("\n")])
        if len(nx.get_node_attributes(part, "id")) < len(named):
            raise InputError("two vertices have the same label")
        graph.add_edges_from(part.to_directed().edges(data=True))
    return graph
