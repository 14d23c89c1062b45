"""Trust for each category of items, partially pooled toward each link's overall weight.

A link's weight in a category is a mixture: it is the overall weight or, with a learned
probability, an exception that has a weight of its own.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayestrust.core.errors import InputError
from bayestrust.core.parallel import map_tasks
from bayestrust.data.dataset import Dataset
from bayestrust.data.ids import IdIndex
from bayestrust.data.sparse import pair_keys, split_keys
from bayestrust.trust.inference.common_items import CommonItems, LinkBlock, link_blocks
from bayestrust.trust.inference.likelihood import (
    LikelihoodInputs,
    LinkLikelihood,
    counted_items,
    likelihood_of_items,
)
from bayestrust.trust.inference.posterior import LinkPosterior, effective_counts, empirical_bayes

# The Beta prior of the probability of an exception, as pseudo-counts, and its mode.
_PSEUDO_EXCEPTIONS, _PSEUDO_USUAL = 1, 9
_INITIAL_EXCEPTION_PROB = _PSEUDO_EXCEPTIONS / (_PSEUDO_EXCEPTIONS + _PSEUDO_USUAL)
_EXCEPTION_PROB_BOUNDS = (1e-4, 0.9)
_ALTERNATIONS = 2
_MIN_LIKELIHOOD = 1e-30


class ItemCategories(NamedTuple):
    names: IdIndex
    of_item: np.ndarray  # the code of each item's category


@dataclass(frozen=True, eq=False)
class CategoryLikelihood:
    """The likelihood of each link in each category where it has common items, one row for each."""

    items: ItemCategories
    overall_row: np.ndarray  # the link's row in the overall likelihood
    category: np.ndarray
    common: np.ndarray
    ratio: np.ndarray  # of each cell and of no edge, to the marginal likelihood of an exception
    exception_prob: float

    def posterior_in(self, category: int, overall: LinkPosterior) -> LinkPosterior:
        """The posterior in one category: its own items, under what the other ones suggest."""
        link, rows = overall.likelihood.link, np.flatnonzero(self.category == category)
        declared_bin = overall.declared_bin[link]
        overall_row, ratio = self.overall_row[rows], self.ratio[rows]

        # The posterior of the overall weight, with this category's items divided out.
        others = overall.prior.table[declared_bin] * overall.likelihood.with_no_edge()
        others[overall_row] /= self._given_overall_weight(ratio)

        mass = (1 - self.exception_prob) * others / others.sum(1, keepdims=True)
        mass += self.exception_prob * overall.prior.exception_table
        mass[overall_row] *= ratio

        common = np.zeros(len(link), np.int64)
        common[overall_row] = self.common[rows]
        prior = replace(overall.prior, exception_prob=self.exception_prob)
        logs = np.log(mass / prior.table[declared_bin])
        likelihood = LinkLikelihood.from_logs(link, common, logs)
        return LinkPosterior(prior, overall.declared_bin, likelihood)

    def overall_log_likelihood(self, overall_rows: int) -> np.ndarray:
        """The log likelihood of each link's overall weight, with the exceptions summed out."""
        rows = np.arange(len(self.overall_row))
        sum_by_link = sparse.csr_array(
            (np.ones(len(rows), np.float32), (self.overall_row, rows)), (overall_rows, len(rows))
        )
        return sum_by_link @ np.log(self._given_overall_weight(self.ratio))

    def _given_overall_weight(self, ratio: np.ndarray) -> np.ndarray:
        return (1 - self.exception_prob) * ratio + self.exception_prob


def item_categories(data: Dataset, categories: Any) -> ItemCategories:
    """Read the argument `categories`. Every rated item needs exactly one."""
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
    return ItemCategories(names, of_item)


def pool_categories(
    data: Dataset,
    inputs: LikelihoodInputs,
    start: LinkPosterior,
    items: ItemCategories,
    n_jobs: int,
) -> tuple[LinkPosterior, CategoryLikelihood]:
    """The posterior of the overall weights, and the likelihood in each category.

    `start` is the posterior that ignores categories. The links' prior and the probability of an
    exception are maximised in turn.
    """
    from scipy.optimize import minimize_scalar

    link, ordered = start.likelihood.link, start.prior.ordered
    categories = _category_likelihood(data, inputs, start, items, n_jobs)
    count = effective_counts(data.links, link, ordered)

    def log_likelihood(exception_prob: float) -> np.ndarray:
        mixture = replace(categories, exception_prob=float(exception_prob))
        return mixture.overall_log_likelihood(len(link))

    def overall_posterior(exception_prob: float) -> LinkPosterior:
        logs = log_likelihood(exception_prob)
        likelihood = LinkLikelihood.from_logs(link, start.likelihood.common, logs)
        return empirical_bayes(data.links, likelihood, ordered=ordered).posterior

    def loss(prob: float, prior: np.ndarray) -> float:
        logs = log_likelihood(prob)
        peak = logs.max(axis=1)
        marginal = count @ (peak + np.log((prior * np.exp(logs - peak[:, None])).sum(axis=1)))
        return -marginal - _PSEUDO_EXCEPTIONS * np.log(prob) - _PSEUDO_USUAL * np.log1p(-prob)

    overall = overall_posterior(categories.exception_prob)
    for _ in range(_ALTERNATIONS):
        prior = overall.prior.table[overall.declared_bin[link]]
        best = minimize_scalar(
            loss, bounds=_EXCEPTION_PROB_BOUNDS, args=(prior,), options={"xatol": 0.002}
        )
        overall = overall_posterior(best.x)
    return overall, replace(categories, exception_prob=float(best.x))


def _category_likelihood(
    data: Dataset,
    inputs: LikelihoodInputs,
    start: LinkPosterior,
    items: ItemCategories,
    n_jobs: int,
) -> CategoryLikelihood:
    tasks = link_blocks(inputs.by_user, data.links.source, data.links.target)
    shared = (inputs, items.of_item[data.item])
    results = map_tasks(_block_by_category, tasks, shared=shared, n_jobs=n_jobs)
    parts, category = zip(*results, strict=True)
    split = LinkLikelihood.concatenate(parts)
    likelihood = split.with_no_edge()
    ratio = likelihood / (likelihood @ start.prior.exception_table)[:, None]
    return CategoryLikelihood(
        items=items,
        overall_row=pd.Index(start.likelihood.link).get_indexer(split.link),
        category=np.concatenate(category),
        common=split.common,
        ratio=ratio.clip(_MIN_LIKELIHOOD).astype(np.float32),
        exception_prob=_INITIAL_EXCEPTION_PROB,
    )


def _block_by_category(
    block: LinkBlock, inputs: LikelihoodInputs, category_of_rating: np.ndarray
) -> tuple[LinkLikelihood, np.ndarray]:
    """A likelihood with one row for each link and category, and the category of each row."""
    common = counted_items(block, inputs)
    key = pair_keys(common.link.repeat(common.sizes), category_of_rating[common.source_row])
    order = np.argsort(key, kind="stable")
    first = np.flatnonzero(np.diff(key[order], prepend=-1))
    link, category = (codes.astype(np.int32) for codes in split_keys(key[order[first]]))
    regrouped = CommonItems(
        link, np.append(first, len(key)), common.source_row[order], common.target_row[order]
    )
    return likelihood_of_items(regrouped, inputs), category
