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
from bayestrust.trust.propagation.query import graph_of, known_codes
from bayestrust.trust.propagation.rules import GAO_RULES, PropagationSettings

if TYPE_CHECKING:
    import networkx as nx


@dataclass(frozen=True, eq=False, repr=False)
class TrustPaths(Result):
    """A propagated opinion as a sum over paths, found by `trust_paths`.

    Attributes
    ----------
    source, target : id
        Whose opinion it is, and of whom.
    weight : float
        The opinion, or NaN if there is none.
    count : int
        The number of paths, listed or not. Their contributions add up to `weight`.
    table : DataFrame
        One row per listed path: the `path` of ids, the `weights` of its links, the `share` with
        which its last link enters the opinion, and its `contribution`, which is the product of
        that share and that link's weight.
    """

    source: Any
    target: Any
    weight: float
    count: int
    table: pd.DataFrame

    def to_networkx(self) -> nx.DiGraph:
        """The links on the listed paths, as a graph.

        Returns
        -------
        networkx.DiGraph
            Each edge has the attribute weight.

        Examples
        --------
        >>> links = pd.DataFrame({"source": list("abb"), "target": list("bcd"), "weight": 0.5})
        >>> list(trust_paths(links, "a", "c").to_networkx().edges(data="weight"))
        [('a', 'b', 0.5), ('b', 'c', 0.5)]
        """
        import networkx as nx

        graph = nx.DiGraph()
        for path, weights in zip(self.table["path"], self.table["weights"], strict=True):
            graph.add_weighted_edges_from(zip(path, path[1:], weights, strict=False))
        return graph

    def summary(self) -> Summary:
        """What the result prints.

        Returns
        -------
        Summary
            The opinion, the listed paths, and what the other paths contribute.
        """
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


class _WeightedPath(NamedTuple):
    share: float
    users: tuple[int, ...]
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
    """The paths with the largest share in what `propagate` answers for one pair.

    Once it is known which neighbours count, the rule of Gao, Baras and Golbeck (2015) is linear
    in the paths' last links. A path's share is the coefficient of its last link.

    Parameters
    ----------
    trust : DataFrame, networkx graph or Dataset
        The links. A table has the columns source, target and, optionally, weight.
    source, target : id
        Whose opinion to explain, and of whom.
    n : int, default 10
        The most paths to list.
    depth : int, default 2
        The most links in a path (the paper's lambda), up to 6.
    rule : {"gao", "average", "discounted"}, default "gao"
        As in `propagate`.
    sigma : float, default 0.1
        The least weight of a link that trust passes through; above 0 and at most 1.
    tau : float, default 0.05
        An indirect opinion whose absolute weight is below this is dropped.
    max_weight : float, default 1
        The links' weights are divided by this, and must then lie in [-1, 1].

    Returns
    -------
    TrustPaths
        The opinion and its paths, with the largest share first.

    References
    ----------
    P. Gao, J. S. Baras and J. Golbeck (2015). Trust-aware Social Recommender System Design.
    ICISSP 2015 Doctoral Consortium.

    Examples
    --------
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
    check_choice(rule, GAO_RULES, "to list paths, rule")
    settings, links = (
        PropagationSettings.checked(depth, rule, sigma, tau),
        graph_of(trust, max_weight),
    )
    first, last = (int(known_codes(links.users, [end])[0]) for end in (source, target))
    if first == last:
        raise InputError(f"source and target are the same person, {source!r}")
    opinions = _opinions_by_layer(links, first, last, settings)
    count, paths = _best_paths(links, first, last, opinions, settings, n)
    table = pd.DataFrame(
        {
            "path": [tuple(links.users.labels[list(path.users)].tolist()) for path in paths],
            "weights": [path.weights for path in paths],
            "share": [path.share for path in paths],
            "contribution": [path.share * path.weights[-1] for path in paths],
        }
    )
    return TrustPaths(source, target, opinions[0].get(first, np.nan), count, table)


def _opinions_by_layer(
    links: Links, source: int, target: int, settings: PropagationSettings
) -> list[dict[int, float]]:
    """For each layer from the source down, its users' opinions of the target."""
    n_users = len(links.users)
    batch = gao.DrawBatch.of(links.outgoing, links.weight[:, None], settings)
    layers, below, above, accumulator = gao.LayerBuffers.empty(
        n_users, settings.depth, rows=2 * n_users, lanes=1
    )
    sizes = gao.find_layers(batch, source, layers, accumulator.slot)
    only_target = gao.TargetFilter(target, target + 1, np.zeros(n_users, bool))
    opinions: list[dict[int, float]] = []
    for depth in reversed(range(settings.depth)):
        users = layers[depth, : sizes[depth]]
        layer = gao.SourceLayer(source, users)
        if depth == settings.depth - 1:
            gao.direct_opinions(batch, layer, only_target, above)
        else:
            gao.combined_opinions(batch, layer, only_target, below, above, accumulator)
        holders = users[above.end[users] > above.begin[users]]
        values = above.value[above.begin[holders]].squeeze(axis=1)
        opinions.insert(0, dict(zip(holders.tolist(), values.tolist(), strict=True)))
        below, above = above, below
    return opinions


def _best_paths(
    links: Links,
    source: int,
    target: int,
    opinions: list[dict[int, float]],
    settings: PropagationSettings,
    n: int,
) -> tuple[int, list[_WeightedPath]]:
    """The number of paths, and the n with the largest share, by dynamic programming on layers."""
    start, column, _, value = links.outgoing

    @cache
    def paths_from(user: int, depth: int) -> tuple[int, list[_WeightedPath]]:
        span = slice(start[user], start[user + 1])
        own = dict(zip(column[span].tolist(), value[span].tolist(), strict=True))
        if target in own:
            return 1, [_WeightedPath(1.0, (user, target), (own[target],))]
        trusted = {
            neighbour: weight
            for neighbour, weight in own.items()
            if weight >= settings.sigma and neighbour in opinions[depth + 1]
        }
        divisor = gao.divisor(settings.rule, sum(trusted.values()), float(len(trusted)))
        count, paths = 0, []
        for neighbour, weight in trusted.items():
            n_onward, onward = paths_from(neighbour, depth + 1)
            count += n_onward
            paths += [
                _WeightedPath(share * weight / divisor, (user, *users), (weight, *weights))
                for share, users, weights in onward
            ]
        return count, heapq.nlargest(n, paths, key=lambda path: path.share)

    return paths_from(source, 0) if source in opinions[0] else (0, [])
