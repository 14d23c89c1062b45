"""Out-of-fold MLP scores for the training links.

Leaving a link out of its own features is not enough. It would still stand in its neighbours'
features, from which an MLP can work it out. So each MLP learns from a graph that lacks a whole
fold of the links, and scores that fold.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayestrust.core.parallel import blocks, map_tasks
from bayestrust.core.tasks import checkpoint
from bayestrust.data.links import Links
from bayestrust.data.sparse import unordered_pair_keys
from bayestrust.trust.signed.features import EdgeFeatures
from bayestrust.trust.signed.mlp import MLP
from bayestrust.trust.signed.submodels import PARTS, in_part

PAIRS_PER_BLOCK = 4096
_FOLDS = 5
_MAX_TRAINING_LINKS = 250_000
# Either this share or this number of cold-start links is enough to learn their case from.
_COLD_START_SHARE, _COLD_START_LINKS = 0.04, 200
# How much each part's label counts in the loss. Positive sizes vary less than signs do.
_LOSS_WEIGHT = {"sign": 1, "positive": 5, "negative": 1}


def cross_fit_scores(
    links: Links, features: EdgeFeatures, *, seed: int, n_jobs: int, progress: bool
) -> tuple[list[MLP], np.ndarray]:
    """One MLP per fold, and each link's scores (links, PARTS) from the MLP that never saw it."""
    # A link shares a fold with its reverse, so that those graphs are as reciprocal as the whole.
    dyad, dyads = pd.factorize(unordered_pair_keys(links.source, links.target))
    fold = np.random.default_rng(seed).permutation(len(dyads))[dyad] % _FOLDS
    results = map_tasks(
        _fit_fold,
        range(_FOLDS),
        shared=(links, fold, features, seed),
        n_jobs=n_jobs,
        progress="Learning the scores" if progress else None,
    )
    mlps, scores = [], np.empty((len(links), len(PARTS)), np.float32)
    for number, (mlp, held_out_scores) in enumerate(results):
        mlps.append(mlp)
        scores[fold == number] = held_out_scores
    return mlps, scores


def _fit_fold(
    number: int, links: Links, fold: np.ndarray, features: EdgeFeatures, seed: int
) -> tuple[MLP, np.ndarray]:
    """The MLP of the graph without one fold, and its scores for that fold."""
    rng, rest = np.random.default_rng([seed, number]), links.select(fold != number)
    train = rest.select(np.sort(rng.permutation(len(rest))[:_MAX_TRAINING_LINKS]))
    masked = _cold_start_mask(train, rest, rng)
    features_of_rest = EdgeFeatures.of(rest, features.max_degree)
    matrix = np.concatenate([*_feature_blocks(train, features_of_rest, masked)])
    labels = np.column_stack(
        [train.weight > 0 if part == "sign" else np.abs(train.weight) for part in PARTS]
    )
    loss_weights = np.column_stack(
        [in_part(part, train.weight) * _LOSS_WEIGHT[part] for part in PARTS]
    )
    mlp = MLP.fit(matrix, labels.astype(np.float32), loss_weights.astype(np.float32), rng)
    held_out = _feature_blocks(links.select(fold == number), features)
    return mlp, np.concatenate([mlp.logits(block) for block in held_out])


def _cold_start_mask(train: Links, graph: Links, rng: np.random.Generator) -> np.ndarray:
    """The sources and targets (2, links) to hide, so that the case of a new user is learned.

    A user whose only link is left out looks new already. Others make up any shortfall.
    """
    n_links = max(len(train), 1)
    degree = np.bincount(np.r_[graph.source, graph.target], minlength=len(graph.users))
    looks_new = degree[np.stack([train.source, train.target])] == 1
    wanted_share = min(_COLD_START_SHARE, _COLD_START_LINKS / n_links)
    shortfall = wanted_share - looks_new.sum(axis=1, keepdims=True) / n_links
    one_end = rng.random((2, len(train))) < shortfall
    both_ends = rng.random(len(train)) < shortfall.min() / 2
    return one_end | both_ends


def _feature_blocks(
    links: Links, features: EdgeFeatures, masked: np.ndarray | None = None
) -> Iterator[np.ndarray]:
    """The links' features in blocks, of which there is one even if it is empty."""
    for rows in blocks(max(len(links), 1), PAIRS_PER_BLOCK):
        checkpoint(0)
        mask = None if masked is None else masked[:, rows]
        yield features.matrix(links.source[rows], links.target[rows], mask)
