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
    FIRST_SPARSE,
    LOG_UNSEEN_POPULARITY,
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
from bayestrust.posterior.ranking.holdout import PickSplit
from bayestrust.posterior.ranking.settings import RankerSettings
from bayestrust.posterior.ranking.timeline import RankerClock

NEGATIVE = -1  # the `interaction` of a sampled negative

_USERS_PER_TASK = 500
_MAX_POSITIVES = 40  # per user
_MAX_WEIGHED_POSITIVES = 400  # a user weighs the square root of their positives, up to this many
_NEGATIVES = 16  # per user and source
_POPULARITY_EMPHASIS = 0.4  # an example also weighs its item's prominence to this power


class RankerExamples(NamedTuple):
    """One row for a source that proposes an item to a user.

    A held-out interaction has a positive row for each source that proposed its item. The negative
    rows are an importance sample of all that the sources proposed.
    """

    source: np.ndarray
    interaction: np.ndarray  # a number that the rows of one interaction share, or NEGATIVE
    item: np.ndarray
    evidence: np.ndarray  # the item's smoothed count of known picks, decayed if there is a clock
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
    lift: np.ndarray  # per item, its prominence over its popularity


def training_examples(
    holdout: PickSplit,
    users: np.ndarray,
    settings: RankerSettings,
    clock: RankerClock,
    rng: np.random.Generator,
    n_jobs: int,
) -> list[RankerExamples]:
    """Blocks of examples for some of the users with hidden picks."""
    parts = blocks(len(users), _USERS_PER_TASK) or [slice(0)]
    tasks = [(users[part], rng.integers(2**63)) for part in parts]
    shared = holdout.known, holdout.hidden, settings, clock
    return list(map_tasks(_examples_of_block, tasks, shared=shared, n_jobs=n_jobs))


def _examples_of_block(
    task: tuple[np.ndarray, int],
    known: Dataset,
    held_out: Rows,
    settings: RankerSettings,
    clock: RankerClock,
) -> RankerExamples:
    users, seed = task
    rng, feedback = np.random.default_rng(seed), implicit_feedback(known, settings, clock)
    prominence = feedback.prominence
    popular = rng.choice(len(known.items), (len(users), _NEGATIVES), p=prominence)
    rows, size, user_features = _sample_rows(
        feedback, users, held_out, popular, SourceCandidates.empty(feedback), rng
    )
    # An item without known ratings is in the data only because one was held out: a leak.
    kept = np.flatnonzero(feedback.evidence[rows.item[:size]] > 0)
    rows = _SampledRows(*(column[kept] for column in rows))
    features = np.hstack([feedback.item_features[rows.item], user_features[rows.user]])
    # Top lists consist mostly of prominent items, so the fit must be best there.
    emphasis = (prominence[rows.item] / prominence.max()) ** _POPULARITY_EMPHASIS
    return RankerExamples(
        source=rows.source,
        interaction=rows.interaction,
        item=rows.item,
        evidence=feedback.evidence[rows.item] + settings.popularity_pseudocount,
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

    `popular` has a row of items for each user, drawn in proportion to prominence.
    """
    sources = len(candidates.start) - 1
    capacity = len(users) * sources * (_MAX_POSITIVES + _NEGATIVES + 1)
    rows = _SampledRows(
        user=np.empty(capacity, np.int64),
        source=np.empty(capacity, np.int64),
        interaction=np.empty(capacity, np.int64),
        item=np.empty(capacity, np.int64),
        weight=np.empty(capacity),
        share=np.empty(capacity),
    )
    user_features, size = np.empty((len(users), len(candidates.user_features))), 0
    log_popularity = feedback.item_features[:, LOG_POPULARITY]
    lift = feedback.prominence / np.exp(log_popularity)
    position = np.zeros(len(log_popularity), np.int64)
    for n, user in enumerate(users):
        generate_candidates(feedback, user, candidates)
        for column in range(len(candidates.user_features)):
            user_features[n, column] = candidates.user_features[column]
        positives, first_row = _choose_positives(held_out, user, position, lift, rng), size
        unseen_popularity = np.exp(candidates.user_features[LOG_UNSEEN_POPULARITY])
        for at in range(positives.offset, positives.last, positives.stride):
            item = held_out.column[at]
            share = np.exp(log_popularity[item]) / unseen_popularity
            size = _append(rows, size, _SampledRow(POPULARITY, at, item, positives.weight, share))
        for item in popular[n]:
            if candidates.item_sums.total[item] == 0:  # not seen
                weight = positives.total_weight / (_NEGATIVES * feedback.prominence[item])
                share = np.exp(log_popularity[item]) / unseen_popularity
                size = _append(rows, size, _SampledRow(POPULARITY, NEGATIVE, item, weight, share))
        for source in range(FIRST_SPARSE, sources):
            size = _sample_source(candidates, source, positives, rng.random(), rows, size)
        rows.user[first_row:size] = n
        clear_exclusions(feedback, user, candidates)
    return rows, size, user_features


@kernel
def _choose_positives(
    held_out: Rows, user: int, position: np.ndarray, lift: np.ndarray, rng: np.random.Generator
) -> _UserPositives:
    """Thin the user's held-out interactions from a random offset, and record their positions."""
    first, last = held_out.start[user], held_out.start[user + 1]
    stride = thinning_stride(last - first, _MAX_POSITIVES)
    offset = first + int(rng.random() * stride)
    used = range(offset, last, stride)
    for at in used:
        position[held_out.column[at]] = at + 1
    weight = np.sqrt(min(last - first, _MAX_WEIGHED_POSITIVES))
    return _UserPositives(first, last, offset, stride, weight, weight / len(used), position, lift)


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
    Both are multiplied by the lift, which is high for an item that is on the rise.
    """
    span = range(candidates.start[source], candidates.start[source + 1])
    lift, total, squares = positives.lift, 0.0, 0.0
    for at in span:
        lifted = candidates.share[at] * lift[candidates.item[at]]
        total += lifted
        squares += lifted * candidates.share[at]
    cumulative = uniform
    for at in span:
        item, share = candidates.item[at], candidates.share[at]
        interaction = positives.position[item] - 1
        if positives.first <= interaction < positives.last:
            positive = _SampledRow(source, interaction, item, positives.weight, share)
            size = _append(rows, size, positive)
        inclusion = min(1.0, _NEGATIVES / 2 * lift[item] * share * (1 / total + share / squares))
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
