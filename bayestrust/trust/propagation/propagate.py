"""Trust between people who never met, carried along the links between them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayestrust.core.display import Result, Summary
from bayestrust.core.errors import InputError, LimitError
from bayestrust.core.parallel import blocks, map_tasks
from bayestrust.data import tables
from bayestrust.data.ids import IdIndex
from bayestrust.data.links import Links
from bayestrust.trust.propagation import tidal_mole
from bayestrust.trust.propagation.driver import (
    SOURCES_PER_CALL,
    Query,
    Reached,
    Settings,
    joined,
    spread,
)

if TYPE_CHECKING:
    import networkx as nx

MAX_OPINIONS = 200_000_000
_BASES = ["indirect", "direct", "no path", "unknown person"]


@dataclass(frozen=True, eq=False, repr=False)
class PropagatedTrust(Result):
    """Opinions found by `propagate`. It can stand wherever a trust graph is asked for.

    `table` has the columns source, target, weight and basis. An asked pair with no opinion has
    the weight NaN, and its basis says why.
    """

    table: pd.DataFrame
    rule: str
    depth: int

    @cached_property
    def links(self) -> pd.DataFrame:
        """The rows that hold an opinion."""
        held = self.table["weight"].notna()
        return self.table if held.all() else self.table[held]

    def to_networkx(self) -> nx.DiGraph:
        import networkx as nx

        return nx.from_pandas_edgelist(self.links, edge_attr=True, create_using=nx.DiGraph)

    def summary(self) -> Summary:
        counts = self.table["basis"].value_counts()
        headline = (
            f"{counts['direct']:,} direct and {counts['indirect']:,} indirect opinions "
            f"(rule {self.rule!r}, depth {self.depth}); {(self.table['weight'] < 0).sum():,} "
            "of distrust"
        )
        unanswered = {
            "pairs have no opinion: no path is short and strong enough": counts["no path"],
            "pairs name a person who is not in the graph": counts["unknown person"],
        }
        notes = tuple(f"{count:,} {what}." for what, count in unanswered.items() if count)
        return Summary(headline, self.table, notes)


def propagate(
    trust: Any,
    source: Any = None,
    target: Any = None,
    *,
    depth: int = 2,
    rule: str = "gao",
    sigma: float = 0.1,
    tau: float = 0.05,
    max_weight: float = 1.0,
    n_jobs: int = -1,
    progress: bool = True,
) -> PropagatedTrust:
    """How much each `source` should trust each `target`, by Gao, Baras and Golbeck (2015).

    A direct link always wins. Otherwise i asks the neighbours j with w_ij >= `sigma` who hold an
    opinion of k, found in the same way with one step less: w_ik = sum(w_ij w_jk) / sum(w_ij), or
    w_ij w_jk when only one does. Paths have at most `depth` links (the paper's lambda), only
    their last may be distrust, and an indirect opinion fainter than `tau` is none.

    `trust` is a table of links, a networkx graph or a Dataset. `source` and `target` are each one
    id, a list of ids, or None for everyone; `source` may instead be a table of pairs. `rule` is
    "gao" (as above), "average" (always divide by the weights), "discounted" (divide by the number
    of neighbours), or a baseline: "tidal" for TidalTrust and "mole" for MoleTrust.

    >>> links = pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"], "weight": [0.8, 0.5]})
    >>> propagate(links, "a")
    1 direct and 1 indirect opinions (rule 'gao', depth 2); 0 of distrust
    source target weight    basis
         a      b  0.800   direct
         a      c  0.400 indirect
    """
    settings = Settings.checked(depth, rule, sigma, tau)
    links = graph_of(trust, max_weight)
    query, asked = encode_query(links, source, target)
    if query.target is None:
        _check_size(links, query.source, settings)
    # A task's buffers grow with the graph, so on a large one they serve more sources.
    order, tasks = _tasks(query, max(SOURCES_PER_CALL, len(links.users) // 200))
    links.outgoing  # noqa: B018 (built once, before the workers share it)
    label = "Propagating trust" if progress and len(tasks) > 16 else None
    parts = list(map_tasks(_answer, tasks, shared=(links, settings), n_jobs=n_jobs, progress=label))
    found, basis = joined([part for part, _ in parts]), np.concatenate([b for _, b in parts])
    weight = found.weight[:, 0]
    if asked is None:
        labels = links.users.labels
        asked = pd.DataFrame(
            {"source": labels[found.source], "target": labels[found.target]}, copy=False
        )
    else:
        weight, basis = weight[order], basis[order]
    columns = {"weight": weight, "basis": pd.Categorical.from_codes(basis, _BASES, validate=False)}
    table = pd.DataFrame({**asked, **columns}, copy=False)
    if query.target is None and len(query.source) == 1:
        table = table.sort_values("weight", ascending=False, kind="stable", ignore_index=True)
    return PropagatedTrust(table, rule, settings.depth)


def graph_of(trust: Any, max_weight: float) -> Links:
    """The links of `trust`, of which there must be some."""
    links = Links.of(trust, max_weight=max_weight)
    if not len(links):
        raise InputError("trust holds no links between two people")
    return links


def encode_query(links: Links, source: Any, target: Any) -> tuple[Query, pd.DataFrame | None]:
    """The question in codes, and the table of its pairs if it names them."""
    users = links.users
    if isinstance(source, pd.DataFrame):
        if target is not None:
            raise InputError("give a table of pairs, or a source and a target, but not both")
        return Query.pairs(*encode_pairs(users, source)), source[["source", "target"]]
    sources = known_codes(users, source)
    if target is None:
        return Query.everyone(sources), None
    targets = known_codes(users, target)
    _refuse_past_limit(len(sources) * len(targets))
    first, second = sources.repeat(len(targets)), np.tile(targets, len(sources))
    pairs = pd.DataFrame({"source": users.labels[first], "target": users.labels[second]})
    return Query.pairs(first, second), pairs


def encode_pairs(users: IdIndex, pairs: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The codes of a table's sources and targets, with -1 for strangers."""
    tables.require_columns(pairs, ["source", "target"], "pairs")
    return users.codes(pairs["source"]), users.codes(pairs["target"])


def known_codes(users: IdIndex, ids: Any) -> np.ndarray:
    """The distinct codes of one id, of a list of ids, or for None of everyone."""
    if ids is None:
        return np.arange(len(users), dtype=np.int32)
    # A tuple is one id, as in networkx.
    ids = list(ids) if pd.api.types.is_list_like(ids) and not isinstance(ids, tuple) else [ids]
    codes = users.codes(ids)
    if (codes < 0).any():
        raise InputError(f"{ids[codes.argmin()]!r} is not in the trust graph")
    return pd.unique(codes)


def _tasks(query: Query, size: int) -> tuple[np.ndarray | None, list[Query]]:
    """Blocks of `size` sources, and for pairs where each one's answer will be found."""
    if query.target is None:
        parts = blocks(len(query.source), size)
        return None, [Query(query.source[part], None) for part in parts] or [query]
    order = np.argsort(query.source, kind="stable")
    cuts = np.flatnonzero(np.diff(query.source[order]))[size::size] + 1
    tasks = [Query(query.source[rows], query.target[rows]) for rows in np.split(order, cuts)]
    return np.argsort(order), tasks


def _answer(query: Query, links: Links, settings: Settings) -> tuple[Reached, np.ndarray]:
    """The opinions, and the number of each one's basis."""
    found = spread(links, links.weight[:, None], query, settings)
    basis = tidal_mole.linked(links.outgoing, found.source, found.target).view(np.int8)
    if query.target is not None:
        basis[np.isnan(found.weight[:, 0])] = _BASES.index("no path")
        basis[(found.source < 0) | (found.target < 0)] = _BASES.index("unknown person")
    return found, basis


def _check_size(links: Links, sources: np.ndarray, settings: Settings) -> None:
    """Estimate the answer's size from how many people some of the sources reach."""
    if len(sources) * len(links.users) <= MAX_OPINIONS:
        return
    sample, reached = sources[:: max(len(sources) // 100, 1)], 0
    search = tidal_mole.Search.empty(len(links.users))
    for source in sample.tolist():
        size = tidal_mole.flood(links.outgoing, source, settings.depth, settings.sigma, search)
        search.level[search.queue[:size]] = 0
        reached += size - 1
    _refuse_past_limit(reached * len(sources) // len(sample))


def _refuse_past_limit(opinions: int) -> None:
    if opinions > MAX_OPINIONS:
        raise LimitError(
            f"this asks for about {opinions:,} opinions and the limit is {MAX_OPINIONS:,}; "
            "lower depth, or ask for fewer sources at a time"
        )
