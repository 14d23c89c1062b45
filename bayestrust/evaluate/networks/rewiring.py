"""A graph with everyone's degrees and nobody's friends."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import pandas as pd

from bayestrust.core.checks import check_count
from bayestrust.core.errors import DataWarning
from bayestrust.data.links import Links
from bayestrust.data.search import find_entries

_ROUNDS = 20


def rewire(trust: Any, seed: int = 0, *, max_weight: float = 1.0) -> pd.DataFrame:
    """Shuffle who links to whom, by swapping the targets of pairs of links.

    Everyone keeps her numbers of outgoing, incoming and mutual links, of each sign. `trust` is a
    table of links, a networkx graph or a Dataset.

    >>> links = pd.DataFrame({"source": range(50), "target": range(50, 100)})
    >>> rewired = rewire(links)
    >>> sorted(rewired["target"]) == [*range(50, 100)], rewired["target"].equals(links["target"])
    (True, False)
    """
    check_count(seed, "seed", 0)
    links, rng = Links.of(trust, max_weight=max_weight), np.random.default_rng(seed)
    back = find_entries(links.outgoing, links.target, links.source)
    # A mutual pair moves as one link, which points either way.
    coin = rng.random(len(links))
    moved = np.flatnonzero((back < 0) | (coin < coin[back]))
    back, sign = back[moved], np.sign(links.weight).astype(np.int8)
    kind = 4 * sign[moved] + np.where(back < 0, 2, sign[back])
    source, target = links.source[moved], links.target[moved]
    for _ in range(_ROUNDS):
        _swap(source, target, kind, rng)
    if (find_entries(links.outgoing, source, target) >= 0).sum() > len(source) / 2:
        message = "most links survived the rewiring, since the degrees leave so little choice"
        warnings.warn(message, DataWarning, stacklevel=2)
    sources, targets = links.source.copy(), links.target.copy()
    targets[moved], sources[back[back >= 0]] = target, target[back >= 0]
    return Links(links.users, sources, targets, links.weight, links.time).to_frame()


def _swap(
    source: np.ndarray, target: np.ndarray, kind: np.ndarray, rng: np.random.Generator
) -> None:
    """Pair the links at random, and make every swap that joins two pairs of strangers."""
    order = rng.permutation(len(source))
    order = order[np.argsort(kind[order], kind="stable")]
    pairs = order[: len(order) // 2 * 2].reshape(-1, 2)
    pairs = pairs[kind[pairs[:, 0]] == kind[pairs[:, 1]]]
    starts, ends = source[pairs], target[pairs[:, ::-1]]
    keys = np.r_[_either_way(starts, ends).ravel(), _either_way(source, target)]
    taken = pd.Index(keys).duplicated(keep=False)[: pairs.size].reshape(-1, 2)
    free = ~(taken | (starts == ends)).any(axis=1)
    target[pairs[free]] = ends[free]


def _either_way(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    return np.minimum(source, target).astype(np.int64) * 2_147_483_647 + np.maximum(source, target)
