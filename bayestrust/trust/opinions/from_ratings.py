"""From similarity to trust: opinions between users who rated the same items."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayestrust.core.checks import check_choice, check_count
from bayestrust.core.compiled import inline_kernel, kernel
from bayestrust.core.display import Result, Summary
from bayestrust.core.errors import LimitError
from bayestrust.core.parallel import blocks, map_tasks
from bayestrust.core.storage.netcdf import Saveable
from bayestrust.data.dataset import Dataset, check_data
from bayestrust.data.links import Links
from bayestrust.data.similarity import user_similarities
from bayestrust.data.sparse import Rows
from bayestrust.trust.opinions.opinion import Opinion, curves, discounted, evidence
from bayestrust.trust.propagation.propagate import encode_pairs

UNCERTAINTIES = ("count", "error", "beta")
MAX_DIRECT_OPINIONS = 50_000_000
_USERS_PER_TASK = 128
_PAIRS_PER_TASK = 50_000
_TIE = 1e-9

_discounted, _evidence = inline_kernel(discounted), inline_kernel(evidence)


@dataclass(frozen=True, eq=False, repr=False)
class RatingOpinions(Result, Saveable):
    """The direct opinions found by `rating_opinions`. It can stand for a trust graph."""

    graph: Links
    opinion: Opinion
    common: np.ndarray
    similarity: np.ndarray
    min_common: int
    shape: str
    k: float

    @cached_property
    def links(self) -> pd.DataFrame:
        """source, target, common, similarity, belief, disbelief, uncertainty and weight."""
        table = self.graph.to_frame()
        ends = table[["source", "target"]].assign(common=self.common, similarity=self.similarity)
        return pd.concat([ends, self.opinion.to_frame(), table["weight"]], axis=1)

    def indirect(self, pairs: pd.DataFrame, *, n_jobs: int = -1) -> pd.DataFrame:
        """Each pair's opinion through the people between them, as in the paper's Figure 4.

        Every two-hop path is discounted, and the paths reach a consensus. The pair's own direct
        opinion takes no part. With no `paths`, the opinion is all uncertainty, and `similarity`,
        which is otherwise recovered from it, is NaN.
        """
        source, target = encode_pairs(self.graph.users, pairs)
        order = np.argsort(source, kind="stable")
        tasks = [(source[order[r]], target[order[r]]) for r in blocks(len(order), _PAIRS_PER_TASK)]
        shared = (self.graph.outgoing, self.graph.incoming, *self._arranged)
        sums = np.empty((len(order), 3))
        if tasks:
            sums[order] = np.concatenate(
                [*map_tasks(_two_hops, tasks, shared=shared, n_jobs=n_jobs)]
            )
        opinion = Opinion.from_evidence(sums[:, 0], sums[:, 1])
        return pairs[["source", "target"]].assign(
            paths=sums[:, 2].astype(np.int64),
            similarity=opinion.to_similarity(self.shape, self.k),
            **opinion.to_frame().set_axis(pairs.index),
            weight=opinion.weight,
        )

    def summary(self) -> Summary:
        return Summary(
            f"{len(self.graph):,} opinions among {len(np.unique(self.graph.source)):,} users, "
            f"each from at least {self.min_common} common items",
            self.links,
        )

    @cached_property
    def _arranged(self) -> tuple[np.ndarray, np.ndarray]:
        """Beliefs in the order of the outgoing links, and opinions in that of the incoming."""
        parts = self.opinion.to_frame().to_numpy()
        return parts[self.graph.outgoing.entry, 0], parts[self.graph.incoming.entry].copy("C")


def rating_opinions(
    data: Dataset,
    *,
    min_common: int = 10,
    uncertainty: str = "count",
    shape: str = "linear",
    k: float = 3,
    n_jobs: int = -1,
    progress: bool = True,
) -> RatingOpinions:
    """Opinions between all users with `min_common` common items (Pitsilis and Marshall 2008).

    Pearson's correlation sets the balance of belief and disbelief, through `shape` and `k` (see
    `Opinion.from_similarity`). `uncertainty` is "count", 1 / (n + 1) for n common items, or
    "error", how badly the target's ratings predict the source's. "beta" instead counts as evidence
    the items on which the two are on the same and on opposite sides of their means.

    >>> ratings = pd.DataFrame({"user": list("aaabbb"), "item": [1, 2, 3] * 2})
    >>> data = Dataset(ratings.assign(rating=[1, 2, 3, 1, 3, 2]))
    >>> rating_opinions(data, min_common=3)
    2 opinions among 2 users, each from at least 3 common items
    source target common similarity belief disbelief uncertainty weight
         a      b      3      0.500  0.562     0.188       0.250  0.375
         b      a      3      0.500  0.562     0.188       0.250  0.375
    """
    check_data(data)
    check_count(min_common, "min_common", 2)
    check_choice(uncertainty, UNCERTAINTIES, "uncertainty")
    curves(shape, k)
    users = np.flatnonzero(np.diff(data.by_user.start) >= min_common)
    _check_size(data, users, min_common)
    tasks = [users[part] for part in blocks(len(users), _USERS_PER_TASK)] or [users]
    label = "Comparing users" if progress and len(tasks) > 16 else None
    shared = (data, min_common, uncertainty)
    parts = map_tasks(_compare, tasks, shared=shared, n_jobs=n_jobs, progress=label)
    source, target, similarity, common, measure = map(np.concatenate, zip(*parts, strict=True))
    if uncertainty == "beta":
        opinion = Opinion.from_evidence(measure, common - measure)
    else:
        opinion = Opinion.from_similarity(similarity, measure, shape, k)
    graph = Links(data.users, source, target, opinion.weight)
    return RatingOpinions(graph, opinion, common, similarity, min_common, shape, k)


def _check_size(data: Dataset, users: np.ndarray, min_common: int) -> None:
    if len(users) ** 2 > MAX_DIRECT_OPINIONS:
        sample = users[:: max(len(users) // 100, 1)]
        count = len(user_similarities(data, sample, min_common).first) * len(users) // len(sample)
        if count > MAX_DIRECT_OPINIONS:
            raise LimitError(
                f"about {count:,} pairs of users share {min_common} items and the limit is "
                f"{MAX_DIRECT_OPINIONS:,}; raise min_common, or select fewer users"
            )


def _compare(
    users: np.ndarray, data: Dataset, min_common: int, uncertainty: str
) -> tuple[np.ndarray, ...]:
    """Similarities, and with each its uncertainty or, for "beta", its number of agreements."""
    found, scale = user_similarities(data, users, min_common), data.scale
    if uncertainty == "count":
        return *found, 1 / (found.common + 1)
    error, agreements = _withheld(data.by_user, found.first, found.second, scale.low, scale.high)
    top = max(scale.high, scale.high - scale.low)
    return *found, error / top if uncertainty == "error" else agreements


@kernel
def _withheld(
    rated: Rows, source: np.ndarray, target: np.ndarray, low: float, high: float
) -> tuple[np.ndarray, np.ndarray]:
    """The mean error of predicting each common rating from the others, and the agreements."""
    start, column, _, value = rated
    error, agreements = np.zeros(len(source)), np.zeros(len(source))
    longest = np.diff(start).max()
    mine, theirs = np.empty(longest), np.empty(longest)
    for pair in range(len(source)):
        at, met, n = start[source[pair]], start[target[pair]], 0
        while at < start[source[pair] + 1] and met < start[target[pair] + 1]:
            item, other = column[at], column[met]
            mine[n], theirs[n] = value[at], value[met]
            n += item == other
            at += item <= other
            met += other <= item
        my_mean, their_mean = mine[:n].mean(), theirs[:n].mean()
        scatter = 0.0
        for at in range(n):
            scatter += (mine[at] - my_mean) * (theirs[at] - their_mean)
        for at in range(n):
            x, y = mine[at] - my_mean, theirs[at] - their_mean
            # Resnick's formula with one neighbour, on the means and the sign without this item.
            follows = _sign(scatter - x * y * n / (n - 1))
            predicted = my_mean - x / (n - 1) + follows * y * n / (n - 1)
            error[pair] += abs(min(max(predicted, low), high) - mine[at]) / n
            agreements[pair] += (1 + _sign(x) * _sign(y)) / 2
    return error, agreements


@inline_kernel
def _sign(value: float) -> int:
    return int(value > _TIE) - int(value < -_TIE)


@kernel
def _two_hops(
    pairs: tuple[np.ndarray, np.ndarray],
    outgoing: Rows,
    incoming: Rows,
    belief: np.ndarray,
    advice: np.ndarray,
) -> np.ndarray:
    """Each pair's evidence for and against, summed over its paths, and the number of paths."""
    sources, targets = pairs
    sums, trust, marked = np.zeros((len(sources), 3)), np.full(len(outgoing.start), -1.0), -1
    for pair, source in enumerate(sources):
        target = targets[pair]
        if source < 0 or target < 0 or source == target:
            continue
        if source != marked:
            if marked >= 0:
                trust[outgoing.column[outgoing.start[marked] : outgoing.start[marked + 1]]] = -1.0
            span = slice(outgoing.start[source], outgoing.start[source + 1])
            trust[outgoing.column[span]], marked = belief[span], source
        agreements = disagreements = paths = 0.0
        for at in range(incoming.start[target], incoming.start[target + 1]):
            between = trust[incoming.column[at]]
            if between >= 0:
                b, d, u = _discounted(between, advice[at, 0], advice[at, 1], advice[at, 2])
                r, s = _evidence(b, d, u)
                agreements, disagreements, paths = agreements + r, disagreements + s, paths + 1
        sums[pair, 0], sums[pair, 1], sums[pair, 2] = agreements, disagreements, paths
    return sums
