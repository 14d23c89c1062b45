"""The ranker's training examples: held-out interactions, and sampled negatives to go with them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import inline_kernel, kernel
from bayestrust.core.parallel import blocks, map_tasks
from bayestrust.data.dataset import Dataset
from bayestrust.data.sparse import Rows
from bayestrust.posterior.ranking.accumulator import thinning_stride
from bayestrust.posterior.ranking.candidates import (
    FIRST_PERSONAL,
    LOG_UNSEEN_POPULARITY,
    N_SOURCES,
    N_USER_FEATURES,
    POPULARITY,
    SourceCandidates,
    clear_exclusions,
    generate_candidates,
)
from bayestrust.posterior.ranking.features import (
    LOG_POPULARITY,
    ImplicitFeedback,
    implicit_feedback,
)
from bayestrust.posterior.ranking.settings import RankerSettings

NEGATIVE = -1  # the `interaction` of a sampled negative

_MAX_USERS = 4000  # in each of the two groups, per round
_MAX_ROUNDS = 3  # data with few users is split several times
_USERS_PER_TASK = 500
_COLD_START_SHARE = 0.1  # the share of users whose ratings are all held out
_HELD_OUT_SHARE = 0.2  # the share of another user's ratings that is held out
_MAX_POSITIVES = 40  # per user
_MAX_WEIGHED_POSITIVES = 400  # a user weighs the square root of their positives, up to this many
_NEGATIVES = 16  # per user and source
_POPULARITY_EMPHASIS = 0.4  # an example also weighs its item's popularity to this power


class RankerExamples(NamedTuple):
    """One row for a source that proposes an item to a user.

    A held-out interaction has a positive row for each source that proposed its item. The negative
    rows are an importance sample of all that the sources proposed.
    """

    source: np.ndarray
    interaction: np.ndarray  # a number that the rows of one interaction share, or NEGATIVE
    item: np.ndarray
    raters: np.ndarray  # the item's, among the ratings that were not held out
    weight: np.ndarray  # for a negative, the user's weight times the items that it stands for
    log_share: np.ndarray
    features: np.ndarray  # the item's, then the user's


class _SampledRows(NamedTuple):
    """Examples before their features are looked up."""

    user: np.ndarray  # a position in the task's list of users
    source: np.ndarray
    interaction: np.ndarray
    item: np.ndarray
    weight: np.ndarray
    share: np.ndarray


class _SampledRow(NamedTuple):
    source: int
    interaction: int
    item: int
    weight: float
    share: float


class _UserPositives(NamedTuple):
    """One user's held-out interactions: those in use are at `range(offset, last, stride)`."""

    first: int  # `first:last` is the user's whole row of the held-out interactions
    last: int
    offset: int
    stride: int
    total_weight: float
    weight: float  # of each one in use
    position: np.ndarray  # per item, 1 + the position of the latest positive on it, of any user


def training_examples(
    data: Dataset, settings: RankerSettings, seed: int, n_jobs: int
) -> tuple[list[RankerExamples], list[RankerExamples]]:
    """Blocks of examples for users without ratings, and for users with some."""
    rng = np.random.default_rng(seed)
    usable_users = max(_chance_of_split(data).sum(), 1)
    without_ratings: list[RankerExamples] = []
    with_ratings: list[RankerExamples] = []
    for _ in range(int(np.clip(2 * _MAX_USERS // usable_users, 1, _MAX_ROUNDS))):
        is_held_out = _hold_out(data, rng)
        known, held_out = data.select(~is_held_out), data.select(is_held_out).by_user
        has_ratings = np.diff(known.by_user.start) > 0
        for examples, in_group in ((without_ratings, ~has_ratings), (with_ratings, has_ratings)):
            users = np.flatnonzero(in_group & (np.diff(held_out.start) > 0)).astype(np.int32)
            parts = blocks(len(users), _USERS_PER_TASK) or [slice(0)]
            tasks = [(users[part], rng.integers(2**63)) for part in parts]
            shared = known, held_out, settings
            examples += map_tasks(_examples_of_block, tasks, shared=shared, n_jobs=n_jobs)
    return without_ratings, with_ratings


def _hold_out(data: Dataset, rng: np.random.Generator) -> np.ndarray:
    """A mask of all the ratings of some users, and of a share of the ratings of others."""
    raters = rng.permutation(np.flatnonzero(np.diff(data.by_user.start)))
    cold, others = np.split(raters, [min(int(_COLD_START_SHARE * len(raters)), _MAX_USERS)])
    chance = np.zeros(len(data.users), np.float32)
    chance[cold] = 1
    chance[others[_chance_of_split(data)[others].cumsum() <= _MAX_USERS]] = _HELD_OUT_SHARE
    return rng.random(len(data), np.float32) < chance[data.user]


def _chance_of_split(data: Dataset) -> np.ndarray:
    """Each user's chance of having some ratings held out and some left."""
    count = np.diff(data.by_user.start)
    return (1 - _HELD_OUT_SHARE**count - (1 - _HELD_OUT_SHARE) ** count).clip(0)


def _examples_of_block(
    task: tuple[np.ndarray, int], known: Dataset, held_out: Rows, settings: RankerSettings
) -> RankerExamples:
    users, seed = task
    rng, feedback = np.random.default_rng(seed), implicit_feedback(known, settings)
    log_popularity = feedback.item_features[:, LOG_POPULARITY]
    popular = rng.choice(len(known.items), (len(users), _NEGATIVES), p=np.exp(log_popularity))
    rows, size, user_features = _sample_rows(
        feedback, users, held_out, popular, SourceCandidates.empty(known), rng
    )
    # An item without known ratings is in the data only because one was held out: a leak.
    raters = np.diff(known.by_item.start)
    kept = np.flatnonzero(raters[rows.item[:size]] > 0)
    rows = _SampledRows(*(column[kept] for column in rows))
    features = np.hstack([feedback.item_features[rows.item], user_features[rows.user]])
    # Top lists consist mostly of popular items, so the fit must be best there.
    emphasis = np.exp(_POPULARITY_EMPHASIS * (log_popularity[rows.item] - log_popularity.max()))
    return RankerExamples(
        source=rows.source,
        interaction=rows.interaction,
        item=rows.item,
        raters=raters[rows.item],
        weight=rows.weight * emphasis,
        log_share=np.log(rows.share),
        features=features.astype(np.float32),
    )


@kernel
def _sample_rows(
    feedback: ImplicitFeedback,
    users: np.ndarray,
    held_out: Rows,
    popular: np.ndarray,
    candidates: SourceCandidates,
    rng: np.random.Generator,
) -> tuple[_SampledRows, int, np.ndarray]:
    """The users' rows, how many are filled, and the users' features.

    `popular` has a row of items for each user, drawn in proportion to popularity.
    """
    capacity = len(users) * N_SOURCES * (_MAX_POSITIVES + _NEGATIVES + 1)
    rows = _SampledRows(
        user=np.empty(capacity, np.int64),
        source=np.empty(capacity, np.int64),
        interaction=np.empty(capacity, np.int64),
        item=np.empty(capacity, np.int64),
        weight=np.empty(capacity),
        share=np.empty(capacity),
    )
    user_features, size = np.empty((len(users), N_USER_FEATURES)), 0
    log_popularity = feedback.item_features[:, LOG_POPULARITY]
    position = np.zeros(len(log_popularity), np.int64)
    for n, user in enumerate(users):
        generate_candidates(feedback, user, candidates)
        for column in range(N_USER_FEATURES):
            user_features[n, column] = candidates.user_features[column]
        positives, first_row = _choose_positives(held_out, user, position, rng), size
        unseen_popularity = np.exp(candidates.user_features[LOG_UNSEEN_POPULARITY])
        for at in range(positives.offset, positives.last, positives.stride):
            item = held_out.column[at]
            share = np.exp(log_popularity[item]) / unseen_popularity
            size = _append(rows, size, _SampledRow(POPULARITY, at, item, positives.weight, share))
        for item in popular[n]:
            if candidates.item_sums.total[item] == 0:  # not seen
                popularity = np.exp(log_popularity[item])
                weight = positives.total_weight / (_NEGATIVES * popularity)
                share = popularity / unseen_popularity
                size = _append(rows, size, _SampledRow(POPULARITY, NEGATIVE, item, weight, share))
        for source in range(FIRST_PERSONAL, N_SOURCES):
            size = _sample_source(candidates, source, positives, rng.random(), rows, size)
        rows.user[first_row:size] = n
        clear_exclusions(feedback, user, candidates)
    return rows, size, user_features


@kernel
def _choose_positives(
    held_out: Rows, user: int, position: np.ndarray, rng: np.random.Generator
) -> _UserPositives:
    """Thin the user's held-out interactions from a random offset, and record their positions."""
    first, last = held_out.start[user], held_out.start[user + 1]
    stride = thinning_stride(last - first, _MAX_POSITIVES)
    offset = first + int(rng.random() * stride)
    used = range(offset, last, stride)
    for at in used:
        position[held_out.column[at]] = at + 1
    weight = np.sqrt(min(last - first, _MAX_WEIGHED_POSITIVES))
    return _UserPositives(first, last, offset, stride, weight, weight / len(used), position)


@kernel
def _sample_source(
    candidates: SourceCandidates,
    source: int,
    positives: _UserPositives,
    uniform: float,
    rows: _SampledRows,
    size: int,
) -> int:
    """Append one source's positives and a systematic sample of its candidates; return the size.

    Half the sample follows the share and half its square, since high shares hold the hazard.
    """
    span = range(candidates.start[source], candidates.start[source + 1])
    total = squares = 0.0
    for at in span:
        total += candidates.share[at]
        squares += candidates.share[at] ** 2
    cumulative = uniform
    for at in span:
        item, share = candidates.item[at], candidates.share[at]
        interaction = positives.position[item] - 1
        if positives.first <= interaction < positives.last:
            positive = _SampledRow(source, interaction, item, positives.weight, share)
            size = _append(rows, size, positive)
        inclusion = min(1.0, _NEGATIVES / 2 * (share / total + share * share / squares))
        cumulative += inclusion
        if cumulative >= 1:
            cumulative -= 1
            weight = positives.total_weight / inclusion
            size = _append(rows, size, _SampledRow(source, NEGATIVE, item, weight, share))
    return size


@inline_kernel
def _append(rows: _SampledRows, size: int, row: _SampledRow) -> int:
    rows.source[size] = row.source
    rows.interaction[size] = row.interaction
    rows.item[size] = row.item
    rows.weight[size] = row.weight
    rows.share[size] = row.share
    return size + 1
