"""The paths behind a propagated opinion."""

from __future__ import annotations

import heapq
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from bayestrust.core.checks import check_choice, check_count
from bayestrust.core.display import Result, Summary
from bayestrust.core.errors import InputError
from bayestrust.data.links import Links
from bayestrust.trust.propagation import gao
from bayestrust.trust.propagation.driver import RULES, Settings
from bayestrust.trust.propagation.gao import Tally, Views, Window
from bayestrust.trust.propagation.propagate import graph_of, known_codes

if TYPE_CHECKING:
    import networkx as nx


@dataclass(frozen=True, eq=False, repr=False)
class TrustPaths(Result):
    """An opinion taken apart. `weight` is NaN, and `table` empty, where there is none.

    Each row has a `path` of ids, the `weights` of its links, the `share` with which its last link
    enters the answer, and its `contribution`. The contributions of all `count` paths add up to
    `weight`.
    """

    source: Any
    target: Any
    weight: float
    count: int
    table: pd.DataFrame

    def to_networkx(self) -> nx.DiGraph:
        """The links on the listed paths."""
        import networkx as nx

        graph = nx.DiGraph()
        for path, weights in zip(self.table["path"], self.table["weights"], strict=True):
            graph.add_weighted_edges_from(zip(path, path[1:], weights, strict=False))
        return graph

    def summary(self) -> Summary:
        if not self.count:
            return Summary(
                f"{self.source} has no opinion of {self.target}: no path is short and strong enough"
            )
        table = self.table.assign(
            path=[" > ".join(map(str, path)) for path in self.table["path"]],
            weights=[" ".join(f"{w:.2f}" for w in weights) for weights in self.table["weights"]],
        )
        others, rest = self.count - len(table), self.weight - table["contribution"].sum()
        return Summary(
            f"{self.source}'s trust in {self.target} is {self.weight:.3f}, "
            f"from {self.count:,} path{'s' * (self.count > 1)}",
            table,
            (f"The other {others:,} contribute {rest:.3f}.",) if others else (),
        )


class _Path(NamedTuple):
    share: float
    people: tuple[int, ...]
    weights: tuple[float, ...]


def trust_paths(
    trust: Any,
    source: Any,
    target: Any,
    n: int = 10,
    *,
    depth: int = 2,
    rule: str = "gao",
    sigma: float = 0.1,
    tau: float = 0.05,
    max_weight: float = 1.0,
) -> TrustPaths:
    """The `n` paths with the largest share in what `propagate` answers for one pair.

    `rule` is "gao", "average" or "discounted".

    >>> links = pd.DataFrame(
    ...     {"source": list("aabc"), "target": list("bcdd"), "weight": [0.9, 0.6, 0.5, -0.5]}
    ... )
    >>> trust_paths(links, "a", "d")
    a's trust in d is 0.100, from 2 paths
         path    weights share contribution
    a > b > d  0.90 0.50 0.600        0.300
    a > c > d 0.60 -0.50 0.400       -0.200
    """
    check_count(n, "n")
    check_choice(rule, RULES[: gao.TIDAL], "to list paths, rule")
    settings, links = Settings.checked(depth, rule, sigma, tau), graph_of(trust, max_weight)
    first, last = (int(known_codes(links.users, [end])[0]) for end in (source, target))
    if first == last:
        raise InputError(f"source and target are the same person, {source!r}")
    opinions = _opinions_by_layer(links, first, last, settings)
    count, paths = _best_paths(links, first, last, opinions, settings, n)
    table = pd.DataFrame(
        {
            "path": [tuple(links.users.labels[list(path.people)].tolist()) for path in paths],
            "weights": [path.weights for path in paths],
            "share": [path.share for path in paths],
            "contribution": [path.share * path.weights[-1] for path in paths],
        }
    )
    return TrustPaths(source, target, opinions[0].get(first, np.nan), count, table)


def _opinions_by_layer(
    links: Links, source: int, target: int, settings: Settings
) -> list[dict[int, float]]:
    """What the people of each layer think of the target."""
    people, walk = len(links.users), settings.walk(links, links.weight[:, None])
    layers, tally = np.empty((settings.depth, people), np.int32), Tally.empty(people, 1)
    sizes = gao.find_layers(walk, source, layers, tally.slot)
    window = Window(target, target + 1, np.zeros(people, bool))
    opinions, below = [], None
    for row, size in zip(layers[::-1], sizes[::-1], strict=True):
        layer, views = row[:size], Views.empty(people, 2 * people, 1)
        if below is None:
            gao.own_views(walk, source, layer, window, views)
        else:
            gao.advised_views(walk, source, layer, window, below, views, tally)
        holders = layer[views.end[layer] > views.begin[layer]]
        values = views.value[views.begin[holders], 0]
        opinions.append(dict(zip(holders.tolist(), values.tolist(), strict=True)))
        below = views
    return opinions[::-1]


def _best_paths(
    links: Links,
    source: int,
    target: int,
    opinions: list[dict[int, float]],
    settings: Settings,
    n: int,
) -> tuple[int, list[_Path]]:
    """The number of paths, and the best n. Each person's best are found once per layer."""
    start, column, _, value = links.outgoing

    @cache
    def onward(person: int, layer: int) -> tuple[int, list[_Path]]:
        span = slice(start[person], start[person + 1])
        own = dict(zip(column[span].tolist(), value[span].tolist(), strict=True))
        if target in own:
            return 1, [_Path(1.0, (person, target), (own[target],))]
        heard = {j: w for j, w in own.items() if w >= settings.sigma and j in opinions[layer + 1]}
        divisor = gao.divisor(settings.rule, sum(heard.values()), float(len(heard)))
        paths = (
            _Path(path.share * weight / divisor, (person, *path.people), (weight, *path.weights))
            for adviser, weight in heard.items()
            for path in onward(adviser, layer + 1)[1]
        )
        count = sum(onward(adviser, layer + 1)[0] for adviser in heard)
        return count, heapq.nlargest(n, paths, key=lambda path: path.share)

    return onward(source, 0) if source in opinions[0] else (0, [])
