"""Propagation on draws of the links, so that indirect trust has an interval."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayestrust.core.display import Result, Summary, counted
from bayestrust.core.errors import LimitError
from bayestrust.core.parallel import blocks, map_tasks
from bayestrust.core.storage.netcdf import Saveable
from bayestrust.data.links import Links
from bayestrust.trust.inference.posterior import LinkPosterior
from bayestrust.trust.propagation.driver import Query, Settings, pair_keys, spread, trusted_path
from bayestrust.trust.propagation.propagate import encode_query

MAX_LINK_DRAWS = 500_000_000
MAX_OPINION_DRAWS = 5_000_000_000
_BLOCK_VALUES = 2_000_000


@dataclass(frozen=True, eq=False, repr=False)
class IndirectTrust(Result, Saveable):
    """Propagated opinions with their uncertainty. It can stand wherever a graph is asked for.

    `table` has the columns source, target, mean, lower, upper, p_opinion, p_path and basis. An
    asked pair with no opinion in any draw has no weight (NaN), and its basis says why.
    """

    table: pd.DataFrame
    prob: float
    depth: int

    @cached_property
    def links(self) -> pd.DataFrame:
        """The rows that hold an opinion in some draw."""
        return self.table[self.table["p_opinion"] > 0]

    def summary(self) -> Summary:
        return Summary(
            f"{counted(len(self.links), 'opinion')} within {counted(self.depth, 'link')}; "
            f"a trusted path is likelier than not for {(self.table['p_path'] > 0.5).sum():,}",
            self.table,
            (f"lower and upper bound the weight with probability {self.prob:g}.",),
        )


def propagate_draws(
    links: Links,
    posterior: LinkPosterior,
    source: Any,
    target: Any,
    settings: Settings,
    *,
    draws: int,
    prob: float,
    seed: int,
    n_jobs: int,
    progress: bool,
) -> IndirectTrust:
    query, asked = encode_query(links, source, target)
    near = usable_links(links, query, settings.depth)
    graph = links.select(near)
    order, tasks = _tasks(graph, query, settings, draws)
    weights = posterior.draws(draws, seed, near)  # once, so that paths share their links' draws
    with np.errstate(invalid="ignore"):
        for rows in blocks(len(weights), 256):
            weights[rows] /= weights[rows] != 0  # no edge becomes NaN
    label = "Propagating trust" if progress and len(tasks) > 4 else None
    shared = (graph, weights, settings, prob)
    parts = map_tasks(_summarise, tasks, shared=shared, n_jobs=n_jobs, progress=label)
    table = pd.concat(parts, ignore_index=True)
    table.loc[table["p_opinion"] == 0, ["mean", "lower", "upper"]] = np.nan
    first, second = table["source"].to_numpy(), table["target"].to_numpy()
    linked = np.isin(pair_keys(first, second), pair_keys(graph.source, graph.target))
    bases = {
        "unknown person": (first < 0) | (second < 0),
        "direct": linked,
        "indirect": table["p_opinion"].to_numpy() > 0,
        "no path": np.ones(len(table), bool),
    }
    table["basis"] = pd.Categorical.from_codes(np.argmax(list(bases.values()), axis=0), list(bases))
    if asked is None:
        table = table.sort_values(["source", "mean"], ascending=[True, False], ignore_index=True)
        labels = links.users.labels
        table = table.assign(source=labels[table["source"]], target=labels[table["target"]])
    else:
        table = table.iloc[np.argsort(order)].set_axis(asked.index).assign(**asked)
    return IndirectTrust(table, prob, settings.depth)


def usable_links(links: Links, query: Query, depth: int) -> np.ndarray:
    """The links on some path of at most `depth` links from a source to a target."""

    def steps(starts: np.ndarray, tail: np.ndarray, head: np.ndarray) -> np.ndarray:
        distance = np.full(len(links.users), depth, np.int8)
        distance[starts[starts >= 0]] = 0
        for step in range(1, depth):
            met = head[distance[tail] == step - 1]
            distance[met] = np.minimum(distance[met], step)
        return distance[tail]

    before = steps(query.source, links.source, links.target)
    after = 0 if query.target is None else steps(query.target, links.target, links.source)
    return np.flatnonzero(before + after < depth)


def _tasks(
    graph: Links, query: Query, settings: Settings, draws: int
) -> tuple[np.ndarray, list[Query]]:
    """Blocks whose answers fit in memory, and the order in which they hold what was asked."""
    order, rows_each = np.argsort(query.source, kind="stable"), 1.0
    if query.target is None and len(order):
        sample = Query.everyone(query.source[:: len(order) // 50 + 1])
        whole = replace(graph, weight=np.ones(len(graph)))
        reached = spread(whole, whole.weight[:, None], sample, settings)
        rows_each = max(len(reached.source) / len(sample.source), 1)
    needs = {
        "links": (len(graph), MAX_LINK_DRAWS),
        "opinions": (round(rows_each * len(order)), MAX_OPINION_DRAWS),
    }
    for what, (count, limit) in needs.items():
        if count * draws > limit:
            raise LimitError(
                f"this needs {draws:,} draws of about {count:,} {what}, and the limit is "
                f"{limit:,} in all; lower draws or depth, or ask for fewer sources at a time"
            )
    size = max(1, int(_BLOCK_VALUES / (rows_each * draws)))
    parts = [order[block] for block in blocks(len(order), size)] or [order]
    target = query.target
    return order, [Query(query.source[at], None if target is None else target[at]) for at in parts]


def _summarise(
    query: Query, graph: Links, weights: np.ndarray, settings: Settings, prob: float
) -> pd.DataFrame:
    source, target, weight = spread(graph, weights, query, settings)
    held = ~np.isnan(weight)
    # A draw without an opinion counts as 0, as a direct link's "no edge" does.
    weight = np.sort(np.where(held, weight, 0), axis=1)
    tail = int((1 - prob) / 2 * (weight.shape[1] - 1))
    path = trusted_path(graph, weights, source, target, settings)
    return pd.DataFrame(
        {
            "source": source,
            "target": target,
            "mean": weight.mean(axis=1, dtype=float),
            "lower": weight[:, tail].astype(float),
            "upper": weight[:, -1 - tail].astype(float),
            "p_opinion": held.mean(axis=1),
            "p_path": path.mean(axis=1),
        }
    )
