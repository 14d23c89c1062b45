"""Directed, signed links between people."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayestrust.core.errors import InputError
from bayestrust.data import tables
from bayestrust.data.ids import IdIndex
from bayestrust.data.sparse import Rows, group_rows

if TYPE_CHECKING:
    import networkx as nx

# Columns of the tables that infer_trust, discover_trust and rating_opinions return.
_FROM_RATINGS = ("p_trust", "p_path", "belief")


@dataclass(frozen=True, eq=False)
class Links:
    """Distinct links source -> target with weights in [-1, 1], as codes of `users`."""

    users: IdIndex
    source: np.ndarray
    target: np.ndarray
    weight: np.ndarray
    time: np.ndarray | None = None
    repeated: int = 0
    self_links: int = 0
    learned: bool = False  # from ratings, which it therefore cannot be tested on

    @classmethod
    def of(cls, trust: Any, users: IdIndex | None = None, max_weight: float = 1.0) -> Links:
        """Links from a DataFrame, a networkx graph, or anything whose `.links` is one of those.

        Weights are divided by `max_weight`. People who are not in `users` are added to it.
        """
        trust = getattr(trust, "links", trust) if not isinstance(trust, pd.DataFrame) else trust
        if isinstance(trust, Links):
            if (users is None or users is trust.users) and max_weight == 1:
                return trust
            return replace(cls.of(trust.to_frame(), users, max_weight), learned=trust.learned)
        users = IdIndex.empty("user") if users is None else users
        if trust is None:
            none = np.empty(0, np.int32)
            return cls(users, none, none, np.empty(0))
        nodes: list[Any] = []
        if hasattr(trust, "is_directed") and not isinstance(trust, pd.DataFrame):
            trust, nodes = _edge_table(trust), list(trust)
        tables.require_columns(trust, ["source", "target"], "trust")
        weight, time = link_weights(trust, max_weight), tables.times(trust, "trust")
        users, source = users.extend(trust["source"])
        users, target = users.extend(trust["target"])
        users = users.extend(nodes)[0] if nodes else users
        distinct = tables.latest(source, target, time)
        kept = distinct[source[distinct] != target[distinct]]
        learned = bool(trust.columns.isin(_FROM_RATINGS).any())
        links = cls(users, source, target, weight, time, learned=learned).select(kept)
        return replace(
            links, repeated=len(source) - len(distinct), self_links=len(distinct) - len(kept)
        )

    def __len__(self) -> int:
        return len(self.source)

    def select(self, rows: np.ndarray) -> Links:
        """Some of the links, among the same users."""
        time = None if self.time is None else self.time[rows]
        columns = self.source[rows], self.target[rows], self.weight[rows], time
        return Links(self.users, *columns, learned=self.learned)

    def refuse_learned(self, remedy: str) -> None:
        """Call before judging these links by ratings."""
        if self.learned:
            raise InputError(
                "the graph was learned from ratings, and would be judged on what it has seen. "
                f"{remedy}; or if it came from other ratings, give only its columns source, target "
                "and mean or weight"
            )

    @cached_property
    def outgoing(self) -> Rows:
        return group_rows(self.source, self.target, self.weight, (len(self.users),) * 2)

    @cached_property
    def incoming(self) -> Rows:
        return group_rows(self.target, self.source, self.weight, (len(self.users),) * 2)

    def to_frame(self) -> pd.DataFrame:
        labels = self.users.labels
        columns = {"source": labels[self.source], "target": labels[self.target]}
        time = {} if self.time is None else {"time": self.time}
        return pd.DataFrame({**columns, "weight": self.weight, **time})

    def to_networkx(self) -> nx.DiGraph:
        import networkx as nx

        graph = nx.from_pandas_edgelist(self.to_frame(), edge_attr=True, create_using=nx.DiGraph)
        graph.add_nodes_from(self.users.labels)
        return graph


def _edge_table(graph: nx.Graph) -> pd.DataFrame:
    """One row per directed edge. An undirected edge means both directions."""
    edges = list(graph.to_directed(as_view=True).edges(data=True))
    table = pd.DataFrame([attributes for _, _, attributes in edges], index=range(len(edges)))
    ends = {name: [edge[n] for edge in edges] for n, name in enumerate(("source", "target"))}
    table = table.assign(**{name: pd.Series(ids, dtype=object) for name, ids in ends.items()})
    # As in networkx, an edge without a weight weighs 1.
    return table.fillna({"weight": 1.0, "sign": 1.0})


def link_weights(trust: pd.DataFrame, max_weight: float) -> np.ndarray:
    """Each row's weight, divided by `max_weight`; 1 where the table has no weights."""
    if not isinstance(max_weight, Real) or not 0 < max_weight < np.inf:
        raise InputError(f"max_weight must be a positive number; got {max_weight!r}")
    # `mean` is the weight in the tables that infer_trust and fit_links return.
    column = next((name for name in ("weight", "mean", "sign") if name in trust.columns), None)
    if column is None:
        others = [name for name in trust.columns if name not in ("source", "target", "time")]
        if len(trust.select_dtypes(["number", "bool"]).columns.intersection(others)):
            raise InputError(
                f"trust has no column 'weight' but has {', '.join(map(repr, others))}; rename "
                "the one that holds the weights, or pass only source and target"
            )
        return np.ones(len(trust))
    tables.require_columns(trust, [column], "trust")
    weight = tables.numbers(trust, column, "trust")
    if (outside := np.abs(weight) > max_weight * (1 + 1e-9)).any():
        largest = np.abs(weight).max()
        why = (
            f"is outside [-{max_weight:g}, {max_weight:g}]; max_weight={largest:g} "
            f"(--max-weight {largest:g}) rescales the weights"
        )
        tables.refuse(trust, column, outside, "trust", why)
    if column != "sign" and "sign" in trust.columns:
        weight = np.where(tables.numbers(trust, "sign", "trust") < 0, -np.abs(weight), weight)
    return (weight / max_weight).clip(-1, 1)
