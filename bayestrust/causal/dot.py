"""Graphs written in DOT, or in DAGitty's dialect of it."""

from __future__ import annotations

import re
import threading
from collections.abc import Mapping
from itertools import count, product
from typing import Any

import networkx as nx

from bayestrust.core.errors import InputError

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_COMMENTS = r"(?:\s|//[^\n]*\n|#[^\n]*\n|/\*.*?\*/)*+"
_START = re.compile(
    _COMMENTS + r"(?:strict\s+)?(digraph|graph|dag|pdag|mag|pag)\b[^{]*\{", re.I | re.S
)
_DAGITTY_TOKEN = re.compile(_QUOTED + r"|<->|<-|->|--|@-[@>-]?|<?-@|[\w.]+", re.S)
_ARROW = "\0"  # starts the name of a node that stands for an arrow which DOT lacks
_SIGNS = {"1": 1, "+1": 1, "+": 1, "generative": 1, "-1": -1, "-": -1, "preventive": -1}
_parsing = threading.Lock()  # pydot's parser is not thread-safe


def is_dot(text: str) -> bool:
    return bool(_START.match(text))


def parse_dot(text: str, where: str) -> list[nx.DiGraph]:
    """Every graph in the text, each with its own `name` if it has one."""
    from pydot.dot_parser import GraphParser
    from pyparsing import ParseBaseException

    if not (start := _START.match(text)):
        raise InputError(f"{where}: write a graph as digraph {{ a -> b }} or dag {{ a -> b }}")
    if start[1].lower() not in ("digraph", "dag"):
        raise InputError(f"{where}: a {start[1]} has edges without a direction; use digraph or dag")
    if start[1].lower() == "dag":
        text = text[: start.start(1)] + "digraph" + _dagitty_as_dot(text[start.end(1) :])
    elif "--" in re.sub(rf"{_QUOTED}|//[^\n]*|#[^\n]*|/\*.*?\*/", "", text, flags=re.S):
        raise InputError(f"{where}: an edge written -- has no direction; use ->")  # pydot allows it
    try:
        with _parsing:
            parsed = GraphParser.parser.parse_string(text, parse_all=True)
    except ParseBaseException as error:
        raise InputError(f"{where}, line {error.lineno}: not valid DOT or DAGitty") from None
    except RecursionError:
        raise InputError(f"{where}: its braces are nested too deeply") from None
    graphs = []
    for one in parsed:
        if one.get_type() != "digraph":
            raise InputError(f"{where}: a graph has edges without a direction; use digraph")
        graph = nx.DiGraph(name=_name(one.get_name()))
        if "prior" in one.get_attributes():
            graph.graph["prior"] = _number(_name(one.get_attributes()["prior"]))
        _add_statements(graph, one.obj_dict, {"node": {}, "edge": {}}, where)
        graphs.append(_with_arrows_resolved(graph, where))
    return graphs


def parse_sign(value: Any, where: str) -> int:
    """1 or -1 from any of their spellings, or 0 for an edge without a sign."""
    text = str(value).strip().lower().removesuffix(".0")
    if text not in (*_SIGNS, "0", "", "none", "nan", "<na>"):
        raise InputError(
            f"{where}: a sign is 1, -1, generative, preventive or empty; got {value!r}"
        )
    return _SIGNS.get(text, 0)


def add_edge(graph: nx.DiGraph, source: Any, target: Any, sign: int, where: str) -> None:
    if graph.has_edge(source, target) and graph[source][target].get("sign", 0) != sign:
        raise InputError(f"{where} has the edge {source!r} -> {target!r} twice, with other signs")
    graph.add_edge(source, target, **({"sign": sign} if sign else {}))


def _dagitty_as_dot(text: str) -> str:
    """Quote every name, and write each other kind of arrow as a node between two plain ones."""
    numbers = count()

    def translate(found: re.Match[str]) -> str:
        token = found[0]
        if token[0] == '"' or token == "->":
            return token
        if token[0] in "<-@":
            return f' -> "{_ARROW}{token} {next(numbers)}" -> '
        return f'"{token}"'

    # DAGitty's attributes may hold bare negative numbers, and so are left as they are.
    parts = re.split(rf"(\[(?:{_QUOTED}|[^\]\"])*\])", text)
    parts[::2] = [_DAGITTY_TOKEN.sub(translate, part) for part in parts[::2]]
    return "".join(parts)


def _add_statements(
    graph: nx.DiGraph, scope: Mapping[str, Any], defaults: Mapping[str, dict[str, Any]], where: str
) -> list[str]:
    """Add a graph's or a subgraph's statements in their order. Returns the nodes that they name."""
    defaults, named = {kind: dict(own) for kind, own in defaults.items()}, []

    def nodes(end: Any) -> list[str]:
        if not isinstance(end, str):
            return _add_statements(graph, end, defaults, where)
        if (name := _name(end)) not in graph:
            graph.add_node(name, **_hidden(defaults["node"]))
        return [name]

    kinds = (scope[kind].values() for kind in ("nodes", "edges", "subgraphs"))
    for one in sorted((x for own in kinds for xs in own for x in xs), key=lambda x: x["sequence"]):
        attributes = {_name(key): _name(v or "true") for key, v in one["attributes"].items()}
        if one["type"] == "edge":
            sources, targets = map(nodes, one["points"])
            attributes = defaults["edge"] | attributes
            if attributes.get("dir", "forward") != "forward":
                raise InputError(
                    f"{where}: an edge has dir={attributes['dir']}; write it as a -> b"
                )
            for source, target in product(sources, targets):
                add_edge(graph, source, target, parse_sign(attributes.get("sign"), where), where)
            named += sources + targets
        elif one["type"] != "node":
            named += nodes(one)
        elif one["name"] in ("node", "edge", "graph"):
            defaults.setdefault(one["name"], {}).update(attributes)
        else:
            named += nodes(one["name"])
            graph.add_node(named[-1], **_hidden(attributes))
    return named


def _with_arrows_resolved(graph: nx.DiGraph, where: str) -> nx.DiGraph:
    """`a <-> b` is a hidden binary cause of both."""
    for marker in [node for node in graph if node.startswith(_ARROW)]:
        arrow = marker[1:].split()[0]
        for left, right in product(list(graph.pred[marker]), list(graph.succ[marker])):
            if arrow == "<-":
                add_edge(graph, right, left, graph[left][marker].get("sign", 0), where)
            elif arrow == "<->":
                graph.add_node(cause := f"{left}<->{right}", hidden=True)
                graph.add_edges_from([(cause, left), (cause, right)])
            else:
                raise InputError(f"{where}: {left} {arrow} {right} has no direction; use -> or <->")
        graph.remove_node(marker)
    return graph


def _hidden(attributes: Mapping[str, str]) -> dict[str, Any]:
    for key in ("hidden", "latent", "unobserved"):
        if key in attributes:
            words = {"true": True, "yes": True, "false": False, "no": False}
            return {"hidden": words.get(attributes[key].lower(), _number(attributes[key]))}
    return {}


def _name(text: str) -> str:
    """An identifier without its quotes and its port."""
    if quoted := re.match(_QUOTED, text, re.S):
        return quoted[0][1:-1].replace('\\"', '"')
    return text.partition(":")[0]


def _number(text: str) -> Any:
    """Other text is passed on, to be refused where its meaning is known."""
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text
