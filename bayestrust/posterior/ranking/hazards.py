"""The ranker's scores: each unseen item's hazard for a user, summed over the candidate sources.

A source's hazard is user factor * item factor * share ** exponent: see `RankerWeights`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import inline_kernel, kernel
from bayestrust.data.cache import per_dataset
from bayestrust.data.dataset import Dataset
from bayestrust.posterior.ranking.accumulator import SparseAccumulator, add, keep_largest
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
from bayestrust.posterior.ranking.settings import RankerSettings
from bayestrust.posterior.ranking.timeline import RankerClock
from bayestrust.posterior.ranking.train import RankerWeights

# Powers of a float32 share are looked up by its leading 16 bits.
_DROPPED_BITS = 16
_LEADING_BITS_OF_ONE = 0x3F80


class HazardTables(NamedTuple):
    """The parts of the hazards that do not depend on the user."""

    item_factor: np.ndarray  # (sources, items); popularity's includes its share ** exponent
    by_popularity: np.ndarray  # item codes, by falling factor of popularity
    popularity_total: float  # the sum of popularity's item factors
    share_power: np.ndarray  # (sources, leading bits of a share): share ** exponent


class HazardScorer(NamedTuple):
    """One set of weights on one data set, with working space for one thread."""

    feedback: ImplicitFeedback
    weights: RankerWeights
    tables: HazardTables
    candidates: SourceCandidates
    hazards: SparseAccumulator

    @classmethod
    def prepare(
        cls, data: Dataset, settings: RankerSettings, clock: RankerClock, weights: RankerWeights
    ) -> HazardScorer:
        feedback, kept = implicit_feedback(data, settings, clock), _kept_tables(data)
        key = settings, clock, b"".join(np.asarray(part).tobytes() for part in weights)
        if key not in kept:
            kept[key] = _tables(feedback.item_features, weights)
        hazards = SparseAccumulator.empty(len(data.items))
        return cls(feedback, weights, kept[key], SourceCandidates.empty(feedback), hazards)


@per_dataset
def _kept_tables(data: Dataset) -> dict[tuple[RankerSettings, RankerClock, bytes], HazardTables]:
    return {}


def _tables(item_features: np.ndarray, weights: RankerWeights) -> HazardTables:
    of_item = slice(item_features.shape[1])
    clipped = item_features.clip(weights.feature_low[of_item], weights.feature_high[of_item])
    log_factor = weights.slopes[:, of_item] @ clipped.T
    log_factor[POPULARITY] += weights.exponent[POPULARITY] * item_features[:, LOG_POPULARITY]
    factor = np.exp(log_factor).astype(np.float32)
    leading_bits = np.arange(_LEADING_BITS_OF_ONE + 1, dtype=np.uint32)
    midpoints = (leading_bits << _DROPPED_BITS | 1 << (_DROPPED_BITS - 1)).view(np.float32)
    return HazardTables(
        item_factor=factor,
        by_popularity=np.argsort(-log_factor[POPULARITY], kind="stable").astype(np.int32),
        popularity_total=float(factor[POPULARITY].sum(dtype=float)),
        share_power=(midpoints ** weights.exponent[:, None]).astype(np.float32),
    )


@inline_kernel
def _user_factor(weights: RankerWeights, source: int, user_features: np.ndarray) -> float:
    """exp(intercept + the user's clipped features @ their slopes)."""
    log_factor = weights.intercept[source]
    for n in range(len(user_features)):
        column = len(weights.feature_low) - len(user_features) + n
        low, high = weights.feature_low[column], weights.feature_high[column]
        log_factor += weights.slopes[source, column] * min(max(user_features[n], low), high)
    return np.exp(log_factor)


@kernel
def personal_hazards(scorer: HazardScorer, user: int) -> tuple[int, float]:
    """Sum the sparse sources into `scorer.hazards`. Return its count, and popularity's scale.

    An item's chance is its sum plus the scale times its item factor of popularity. The chances
    of the user's unseen items add up to 1.
    """
    feedback, weights, candidates = scorer.feedback, scorer.weights, scorer.candidates
    item_factor, share_power = scorer.tables.item_factor, scorer.tables.share_power
    total, touched, count = scorer.hazards.total, scorer.hazards.touched, 0
    generate_candidates(feedback, user, candidates)
    features, share_bits = candidates.user_features, candidates.share.view(np.uint32)
    for source in range(FIRST_SPARSE, len(weights.intercept)):
        user_factor = _user_factor(weights, source, features)
        for at in range(candidates.start[source], candidates.start[source + 1]):
            item, power = candidates.item[at], share_power[source, share_bits[at] >> _DROPPED_BITS]
            hazard = user_factor * item_factor[source, item] * power
            count = add(total, touched, count, item, hazard)
    # Like every source's, popularity's shares are shares among the unseen items.
    among_unseen = np.exp(-weights.exponent[POPULARITY] * features[LOG_UNSEEN_POPULARITY])
    popularity_scale = _user_factor(weights, POPULARITY, features) * among_unseen
    unseen_total, by_user = scorer.tables.popularity_total, feedback.by_user
    if user >= 0:
        for item in by_user.column[by_user.start[user] : by_user.start[user + 1]]:
            unseen_total -= item_factor[POPULARITY, item]
    normaliser = popularity_scale * max(unseen_total, 1e-12 * scorer.tables.popularity_total)
    for item in touched[:count]:
        normaliser += total[item]
    for item in touched[:count]:
        total[item] = max(total[item] / normaliser, 1e-20)
    return count, popularity_scale / normaliser


@kernel
def fill_top_items(
    scorer: HazardScorer,
    users: np.ndarray,
    rows: np.ndarray,
    allowed: np.ndarray,
    top_item: np.ndarray,
    top_chance: np.ndarray,
) -> None:
    """Fill the given rows of both tables with each user's likeliest allowed items, unsorted."""
    total, touched, n = scorer.hazards.total, scorer.hazards.touched, top_item.shape[1]
    popularity_factor = scorer.tables.item_factor[POPULARITY]
    exclusion = scorer.candidates.item_sums.total
    for row in rows:
        count, popularity_scale = personal_hazards(scorer, users[row])
        # Of the items that popularity alone proposes, none past the first n can make the list.
        wanted = n
        for item in scorer.tables.by_popularity:
            if wanted == 0:
                break
            if allowed[item] and exclusion[item] == 0:
                count = add(total, touched, count, item, 0.0)
                wanted -= 1
        kept = 0
        for item in touched[:count]:
            chance = total[item] + popularity_scale * popularity_factor[item]
            total[item] = chance if allowed[item] else 0.0
            touched[kept] = item
            kept += allowed[item]
        for place, item in enumerate(touched[: keep_largest(scorer.hazards, kept, n)]):
            top_item[row, place], top_chance[row, place] = item, total[item]
            total[item] = 0
        clear_exclusions(scorer.feedback, users[row], scorer.candidates)
