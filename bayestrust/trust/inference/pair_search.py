"""The search among all pairs of users, run alike on the real ratings and on decoy ratings."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayestrust.core.errors import LimitError
from bayestrust.core.parallel import map_tasks
from bayestrust.data.dataset import Dataset
from bayestrust.data.similarity import PEARSON, Similarities, compare_with_all
from bayestrust.data.sparse import Rows, pair_keys
from bayestrust.trust.inference.grid import CELLS
from bayestrust.trust.inference.likelihood import LikelihoodInputs, link_likelihood
from bayestrust.trust.inference.prior import UNDECLARED_BIN, LinkPrior

# Work is counted in steps: one step compares two ratings of the same item.
MAX_STEPS = 50_000_000_000
_BLOCK_STEPS = 2_000_000
_MIN_Z = 2.0  # a pair whose correlation is fewer standard errors from 0 is not scored
_UNIFORM_SAMPLE = 20_000  # sets the least probability with which a pair is sampled
_REAL = 0  # the row of the real ratings' likings; the decoys' follow


class PairSearchOptions(NamedTuple):
    method: str
    min_common: int
    neighbours: int


class ScoredPairs(NamedTuple):
    source: np.ndarray
    target: np.ndarray
    score: np.ndarray
    similarity: np.ndarray
    common: np.ndarray

    def select(self, rows: np.ndarray) -> ScoredPairs:
        return ScoredPairs(*(column[rows] for column in self))


class PairSample(NamedTuple):
    """An importance sample of the compared pairs."""

    source: np.ndarray
    target: np.ndarray
    weight: np.ndarray  # how many pairs each stands for


class PairSearchResult(NamedTuple):
    best: ScoredPairs  # each user's best pairs in the real ratings
    decoy_scores: np.ndarray  # the scores of the same in all decoys
    sample: PairSample
    compared: int  # the number of unordered pairs with enough common items


class _Replicate(NamedTuple):
    """The likings of the real ratings or of one decoy, in each order that the search needs."""

    inputs: LikelihoodInputs
    by_user: Rows
    by_item: Rows

    @classmethod
    def of(cls, data: Dataset, liking: np.ndarray) -> _Replicate:
        by_user, by_item = (
            rows._replace(value=liking[rows.entry].astype(float))
            for rows in (data.by_user, data.by_item)
        )
        return cls(LikelihoodInputs.of(data, liking[:, None], ordered=False), by_user, by_item)


class _SearchedBlock(NamedTuple):
    best: ScoredPairs
    sample: PairSample | None  # only of the real ratings
    compared: int  # ordered pairs


def user_blocks(data: Dataset) -> tuple[list[np.ndarray], int]:
    """Blocks of users with about equal work, and the number of steps in all."""
    work = np.cumsum(np.bincount(data.user, np.bincount(data.item)[data.item]))
    steps = int(work[-1]) if len(work) else 0
    if steps > MAX_STEPS:
        raise LimitError(
            f"comparing all users takes {steps:,} steps and the limit is {MAX_STEPS:,}; "
            "raise min_common, or leave out the most rated items"
        )
    cuts = np.flatnonzero(np.diff(work // _BLOCK_STEPS)) + 1
    return np.split(np.arange(len(work), dtype=np.int32), cuts), steps


def search_pairs(
    data: Dataset,
    likings: np.ndarray,
    blocks: list[np.ndarray],
    options: PairSearchOptions,
    *,
    n_jobs: int,
    progress: str | None,
) -> PairSearchResult:
    """`likings` has a first row for the real ratings, and one more for each decoy."""
    replicates = [_Replicate.of(data, liking) for liking in likings]
    tasks = [(replicate, users) for replicate in range(len(replicates)) for users in blocks]
    shared = (replicates, options)
    parts = list(map_tasks(_search_block, tasks, shared=shared, n_jobs=n_jobs, progress=progress))
    real, decoys = parts[: len(blocks)], parts[len(blocks) :]
    return PairSearchResult(
        best=ScoredPairs(*_concatenate_columns(part.best for part in real)),
        decoy_scores=np.concatenate([part.best.score for part in decoys]),
        sample=PairSample(*_concatenate_columns(part.sample for part in real if part.sample)),
        compared=sum(part.compared for part in real) // 2,
    )


def _concatenate_columns(parts: Iterable[tuple[np.ndarray, ...]]) -> list[np.ndarray]:
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def _search_block(
    task: tuple[int, np.ndarray], replicates: list[_Replicate], options: PairSearchOptions
) -> _SearchedBlock:
    """Score the pairs of some users in one replicate, and keep each user's best."""
    replicate, users = task
    inputs, by_user, by_item = replicates[replicate]
    pairs = compare_with_all(by_user, by_item, users, PEARSON, options.min_common)
    z = np.abs(pairs.value) * np.sqrt(pairs.common - 1)
    scored = ScoredPairs(pairs.first, pairs.second, z, pairs.value, pairs.common)
    scored = scored.select(z >= _MIN_Z)
    if options.method == "support":
        likelihood = link_likelihood(inputs, scored.source, scored.target, n_jobs=1)
        edge = LinkPrior().table[UNDECLARED_BIN, :CELLS]
        scored.score[likelihood.link] = np.log(likelihood.relative @ edge) + likelihood.log_peak
    order = np.lexsort((-scored.score, scored.source))
    rank = np.arange(len(order)) - np.searchsorted(scored.source, scored.source[order])
    best = scored.select(order[rank < options.neighbours])
    sample = _sample_pairs(pairs, z, len(by_user.start)) if replicate == _REAL else None
    return _SearchedBlock(best, sample, len(z))


def _sample_pairs(pairs: Similarities, z: np.ndarray, users: int) -> PairSample:
    """Pairs with a large z say most about the prior, so they are the likeliest to be taken."""
    prob = np.minimum(np.exp(np.minimum(z**2 / 2 - 6, 0)) + _UNIFORM_SAMPLE / users**2, 1)
    # A hash of the pair serves as its uniform draw, so that blocks do not change the sample.
    uniform = pd.util.hash_array(pair_keys(pairs.first, pairs.second)) / 2.0**64
    taken = (pairs.first < pairs.second) & (uniform < prob)
    return PairSample(pairs.first[taken], pairs.second[taken], 1 / prob[taken])
