"""Trust per item category, pooled toward each link's overall weight.

In each category a link keeps its overall weight, or with a learned chance is an exception and
has a weight of its own.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayestrust.core.errors import InputError
from bayestrust.core.parallel import map_tasks
from bayestrust.data.dataset import Dataset
from bayestrust.data.ids import IdIndex
from bayestrust.trust.inference.likelihood import (
    Evidence,
    Overlap,
    PairBlock,
    Sources,
    common_items,
    pair_blocks,
    weigh,
)
from bayestrust.trust.inference.posterior import LinkPosterior, counted, learned
from bayestrust.trust.inference.prior import EXCEPTION, no_edge_ratio

_IMAGINED_EXCEPTIONS, _IMAGINED_USUAL = 1, 9
_TINY = 1e-30


@dataclass(frozen=True, eq=False)
class Topics:
    """One row per link and category with common items. `owner` is a row of the overall evidence."""

    names: IdIndex
    of_item: np.ndarray
    owner: np.ndarray
    category: np.ndarray
    common: np.ndarray
    likelihood: np.ndarray  # of each cell and of no edge, over the likelihood of an exception
    exceptions: float

    def within(self, overall: LinkPosterior, category: int) -> LinkPosterior:
        """The posterior in one category: its own items, under what the other ones suggest."""
        evidence, rows = overall.evidence, np.flatnonzero(self.category == category)
        claim, owner, own = overall.claim[evidence.link], self.owner[rows], self.likelihood[rows]
        others = overall.prior.table[claim] * np.c_[evidence.relative, no_edge_ratio(evidence)]
        others[owner] /= self._given_overall(own)
        mass = (1 - self.exceptions) * others / others.sum(1, keepdims=True)
        mass += self.exceptions * EXCEPTION
        mass[owner] *= own
        common = np.zeros(len(claim), np.int64)
        common[owner] = self.common[rows]
        prior = replace(overall.prior, exceptions=self.exceptions)
        logs = np.log(mass / prior.table[claim])
        return LinkPosterior(prior, overall.claim, Evidence.from_logs(evidence.link, common, logs))

    def overall_logs(self, links: int) -> np.ndarray:
        """The log likelihood of each link's overall weight, with the exceptions summed out."""
        rows = np.arange(len(self.owner))
        owned = sparse.csr_array((np.ones_like(rows, "f"), (self.owner, rows)), (links, len(rows)))
        return owned @ np.log(self._given_overall(self.likelihood))

    def _given_overall(self, likelihood: np.ndarray) -> np.ndarray:
        return (1 - self.exceptions) * likelihood + self.exceptions


def item_categories(data: Dataset, categories: Any) -> tuple[IdIndex, np.ndarray]:
    """The categories, and the code of each item's. Every rated item needs exactly one."""
    if isinstance(categories, pd.DataFrame) and {"item", "category"} <= set(categories.columns):
        categories = categories.set_index("item")["category"]
    if not isinstance(categories, pd.Series | Mapping):
        raise InputError(
            "categories must give each item's category: a dict, a Series indexed by item, or a "
            f"DataFrame with the columns item and category; got {type(categories).__name__}"
        )
    given = pd.Series(categories).dropna()
    item = data.items.codes(given.index)
    item, given = item[item >= 0], given[item >= 0]
    names, category = IdIndex.empty("category").extend(given)
    of_item = np.full(len(data.items), -1, np.int32)
    of_item[item] = category
    problems = {
        "has several categories; give it one": item[of_item[item] != category],
        "has no category": data.item[of_item[data.item] < 0],
    }
    for why, bad in problems.items():
        if len(bad):
            name, count = data.items.labels[bad[:1]].tolist()[0], len(np.unique(bad))
            others = f" ({count - 1:,} more like it)" if count > 1 else ""
            raise InputError(f"the item {name!r} {why}{others}")
    return names, of_item


def pool_topics(
    data: Dataset,
    sources: Sources,
    start: LinkPosterior,
    categories: tuple[IdIndex, np.ndarray],
    n_jobs: int,
) -> tuple[LinkPosterior, Topics]:
    """The overall posterior and the categories. `start` is the posterior that ignores them."""
    from scipy.optimize import minimize_scalar

    links, link, ordered = data.links, start.evidence.link, start.prior.ordered
    tasks = pair_blocks(sources.by_user, links.source, links.target)
    shared = (sources, categories[1][data.item])
    parts, category = zip(*map_tasks(_split, tasks, shared=shared, n_jobs=n_jobs), strict=True)
    split = Evidence.joined(parts)
    likelihood = np.c_[split.relative, no_edge_ratio(split)]
    likelihood = (likelihood / (likelihood @ EXCEPTION)[:, None]).clip(_TINY).astype(np.float32)
    owner = pd.Index(link).get_indexer(split.link)
    topics = Topics(*categories, owner, np.concatenate(category), split.common, likelihood, 0.1)
    count = counted(links, link, ordered)

    def evidence_if(share: float) -> Evidence:
        logs = replace(topics, exceptions=float(share)).overall_logs(len(link))
        return Evidence.from_logs(link, start.evidence.common, logs)

    def loss(share: float, prior: np.ndarray) -> float:
        logs = replace(topics, exceptions=float(share)).overall_logs(len(link))
        peak = logs.max(axis=1)
        fit = count @ (peak + np.log((prior * np.exp(logs - peak[:, None])).sum(axis=1)))
        return -fit - _IMAGINED_EXCEPTIONS * np.log(share) - _IMAGINED_USUAL * np.log1p(-share)

    overall = learned(links, evidence_if(topics.exceptions), ordered)[1]
    for _ in range(2):
        prior = overall.prior.table[overall.claim[link]]
        best = minimize_scalar(loss, bounds=(1e-4, 0.9), args=(prior,), options={"xatol": 0.002})
        overall = learned(links, evidence_if(best.x), ordered)[1]
    return overall, replace(topics, exceptions=float(best.x))


def _split(block: PairBlock, sources: Sources, of_row: np.ndarray) -> tuple[Evidence, np.ndarray]:
    """The evidence of each link in each category, and that category."""
    link, start, source_row, target_row = common_items(block, sources)
    key = np.repeat(link, np.diff(start)).astype(np.int64) << 32 | of_row[source_row]
    order = np.argsort(key, kind="stable")
    first = np.flatnonzero(np.diff(key[order], prepend=-1))
    link, category = (part.astype(np.int32) for part in np.divmod(key[order[first]], 1 << 32))
    overlap = Overlap(link, np.append(first, len(key)), source_row[order], target_row[order])
    return weigh(overlap, sources), category
