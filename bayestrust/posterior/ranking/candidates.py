"""Candidate generation: the items that each source proposes to one user, with their scores.

The work per user is bounded: long rows are thinned, and only the heaviest neighbours count.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import inline_kernel, kernel
from bayestrust.posterior.ranking.accumulator import (
    SparseAccumulator,
    add,
    add_decayed_rows,
    add_rows,
    keep_largest,
    thinning_stride,
)
from bayestrust.posterior.ranking.features import LOG_POPULARITY, ImplicitFeedback
from bayestrust.posterior.ranking.timeline import NO_CLOCK, RankerClock, decay

# The candidate sources. Stored weights follow this order. One more comes last, agreement, which
# proposes the items that two or more of the personal sources propose.
(
    POPULARITY,  # every item, by its share of all interactions
    SIMILAR_ITEMS,  # the items that the user's own items predict
    SIMILAR_USERS,  # the items of users with the same items
    TRUSTEES,  # the items of those whom the user trusts
    TRUSTERS,  # the items of those who trust the user
    TRUSTEES_OF_TRUSTEES,
    TRUSTEES_OF_TRUSTERS,
    RECENT_ITEMS,  # SIMILAR_ITEMS, by the user's recent picks; from here on, only with a clock
    SEQUENCE,  # what others picked just before and after the user's items
    PERIOD,  # what anyone picked while the user was active
    TREND,  # the items that anyone picked lately
    BURST,  # the same, with a short memory
) = range(12)
FIRST_SPARSE = SIMILAR_ITEMS  # all sources from here on propose only some of the items

# The columns of the user features. Stored weights follow this order too.
LOG_ACTIVITY, LOG_OUT_DEGREE, LOG_IN_DEGREE = 0, 1, 2
LOG_UNSEEN_POPULARITY = 3  # summed over unseen items
LOG_TOTAL_SCORE = 4  # the first of one column for each sparse source; a timeline's columns follow


def source_count(clock: RankerClock) -> int:
    """The number of sources, with agreement."""
    return 1 + (RECENT_ITEMS if clock == NO_CLOCK else BURST + 1)


class SourceCandidates(NamedTuple):
    """One user's candidates and features, in buffers that are reused from user to user.

    Source s spans `start[s]:start[s + 1]` of `item` and `share`. Popularity proposes every item,
    so its span is left empty.
    """

    start: np.ndarray
    item: np.ndarray
    share: np.ndarray  # the item's part of the source's smoothed total score
    user_features: np.ndarray
    neighbour_sums: SparseAccumulator
    item_sums: SparseAccumulator  # -inf for a seen item, until `clear_exclusions`
    root_sums: np.ndarray  # per item, working space for `_score_agreement`; 0 between uses

    @classmethod
    def empty(cls, feedback: ImplicitFeedback) -> SourceCandidates:
        sources, items = source_count(feedback.clock), len(feedback.item_features)
        users, time_features = feedback.user_time_features.shape
        return cls(
            start=np.zeros(sources + 1, np.int64),
            item=np.empty(sources * items, np.int32),
            share=np.empty(sources * items, np.float32),
            user_features=np.zeros(LOG_TOTAL_SCORE + sources - FIRST_SPARSE + time_features),
            neighbour_sums=SparseAccumulator.empty(users),
            item_sums=SparseAccumulator.empty(items),
            root_sums=np.zeros(items, np.float32),
        )


@kernel
def generate_candidates(feedback: ImplicitFeedback, user: int, out: SourceCandidates) -> None:
    """Fill `out` for one user, who is -1 if unknown. Call `clear_exclusions` before the next."""
    sums, features, agreement = out.item_sums, out.user_features, len(out.start) - 2
    out.start[:], features[:] = 0, 0.0
    if user >= 0:
        _set_exclusions(feedback, user, out, -np.inf)
        _describe_user(feedback, user, features)
    for source in range(FIRST_SPARSE, agreement + 1):
        smoothing = feedback.settings.score_smoothing
        if source == agreement:
            count = _score_agreement(out, min(agreement, TREND))
        elif source >= TREND:
            count = _score_trend(feedback, source - TREND, sums)
            smoothing = feedback.settings.trend_smoothing
        elif user < 0:
            count = 0
        elif source == SIMILAR_ITEMS:
            count = _score_similar_items(feedback, user, np.inf, sums)
        elif source == RECENT_ITEMS:
            count = _score_similar_items(feedback, user, feedback.clock.own, sums)
        elif source == PERIOD:
            count = _score_period(feedback, user, sums)
        elif source == SEQUENCE:
            count = _score_sequence(feedback, user, out.neighbour_sums, sums)
        else:
            count = _score_neighbours_items(feedback, user, source, out.neighbour_sums, sums)
        total, first = 0.0, out.start[source]
        for item in sums.touched[:count]:
            total += sums.total[item]
        for n, item in enumerate(sums.touched[:count]):
            out.item[first + n], out.share[first + n] = item, sums.total[item] / (total + smoothing)
            sums.total[item] = 0
        out.start[source + 1] = first + count
        if source < TREND or source == agreement:  # a trend's total says nothing of the user
            features[LOG_TOTAL_SCORE + source - FIRST_SPARSE] = np.log1p(total / smoothing)


@kernel
def _describe_user(feedback: ImplicitFeedback, user: int, features: np.ndarray) -> None:
    """Fill in the features that do not depend on the sources."""
    seen = feedback.by_user.column[feedback.by_user.start[user] : feedback.by_user.start[user + 1]]
    unseen_popularity = 1.0
    for item in seen:
        unseen_popularity -= np.exp(feedback.item_features[item, LOG_POPULARITY])
    features[LOG_ACTIVITY] = np.log1p(len(seen))
    features[LOG_OUT_DEGREE] = np.log(feedback.out_degree[user])
    features[LOG_IN_DEGREE] = np.log(feedback.in_degree[user])
    features[LOG_UNSEEN_POPULARITY] = np.log(max(unseen_popularity, 1e-9))
    of_time = feedback.user_time_features[user]
    for n in range(len(of_time)):
        features[len(features) - len(of_time) + n] = of_time[n]


@kernel
def clear_exclusions(feedback: ImplicitFeedback, user: int, out: SourceCandidates) -> None:
    """Make `out` ready for another user."""
    if user >= 0:
        _set_exclusions(feedback, user, out, 0.0)


@kernel
def _set_exclusions(
    feedback: ImplicitFeedback, user: int, out: SourceCandidates, value: float
) -> None:
    """Set the sums of the user, of those whom the user distrusts, and of the seen items."""
    outgoing, by_user = feedback.outgoing, feedback.by_user
    out.neighbour_sums.total[user] = value
    for at in range(outgoing.start[user], outgoing.start[user + 1]):
        if outgoing.value[at] < 0:
            out.neighbour_sums.total[outgoing.column[at]] = value
    for at in range(by_user.start[user], by_user.start[user + 1]):
        out.item_sums.total[by_user.column[at]] = value


@inline_kernel
def _own_weight(feedback: ImplicitFeedback, first: int, at: int, half_life: float) -> float:
    """What the pick `at`, in a row that starts at `first`, says of the user's taste now."""
    age = feedback.by_user.value
    return feedback.interest[at] * decay(age[at] - age[first], half_life)


@kernel
def _score_trend(feedback: ImplicitFeedback, trend: int, sums: SparseAccumulator) -> int:
    """An item's score is its decayed count of picks."""
    count = 0
    for n, item in enumerate(feedback.trending[trend]):
        count = add(sums.total, sums.touched, count, item, feedback.trending_count[trend, n])
    return count


@kernel
def _score_period(feedback: ImplicitFeedback, user: int, sums: SparseAccumulator) -> int:
    """An item's score is its count among everyone's picks just before and after the user's."""
    first, last = feedback.by_user.start[user], feedback.by_user.start[user + 1]
    window, count = feedback.settings.period_window, 0
    for own in range(first, last, thinning_stride(last - first, feedback.settings.period_picks)):
        if feedback.interest[own] > 0:
            begin = max(feedback.place_in_log[own] - window, 0)
            for item in feedback.log[begin : begin + 2 * window]:
                count = add(sums.total, sums.touched, count, item, 1 / window)
    return count


@kernel
def _score_sequence(
    feedback: ImplicitFeedback, user: int, neighbours: SparseAccumulator, sums: SparseAccumulator
) -> int:
    """Score what the latest raters of the user's latest items picked just before and after."""
    settings, by_item, clock = feedback.settings, feedback.by_item, feedback.clock
    start, column, age = feedback.by_user.start, feedback.by_user.column, feedback.by_user.value
    total, touched, count, first = sums.total, sums.touched, 0, start[user]
    half_life, window = settings.sequence_half_life, settings.sequence_window
    for own in range(first, min(start[user + 1], first + settings.sequence_picks)):
        latest = by_item.start[column[own]]
        raters = min(by_item.start[column[own] + 1] - latest, settings.sequence_raters)
        own_weight = _own_weight(feedback, first, own, clock.own) * decay(own - first, half_life)
        for at in range(latest, latest + raters):
            rater, shared = by_item.column[at], by_item.entry[at]
            if own_weight == 0 or neighbours.total[rater] < 0:
                continue
            weight = own_weight * decay(age[shared], clock.similar) / np.sqrt(raters)
            begin, end = (
                max(shared - window, start[rater]),
                min(shared + window + 1, start[rater + 1]),
            )
            for near in range(begin, end):
                # A pick that came before the shared one counts as if it were further away.
                distance = shared - near if near < shared else 2 * (near - shared) + half_life
                count = add(
                    total, touched, count, column[near], weight * decay(distance, half_life)
                )
    return count


@kernel
def _score_similar_items(
    feedback: ImplicitFeedback, user: int, half_life: float, sums: SparseAccumulator
) -> int:
    """EASE's prediction x B, for the user's row x of weights. Returns the count of items."""
    score, count = np.zeros(len(feedback.head), np.float32), 0
    first, last = feedback.by_user.start[user], feedback.by_user.start[user + 1]
    for at in range(first, last):
        row = feedback.popularity_rank[feedback.by_user.column[at]]
        if row < len(score):
            coefficients = feedback.item_to_item[row]
            weight = np.float32(_own_weight(feedback, first, at, half_life))
            for rank in range(len(score)):
                score[rank] += weight * coefficients[rank]
    for rank in range(len(score)):
        if score[rank] > feedback.settings.min_regression_score:
            count = add(sums.total, sums.touched, count, feedback.head[rank], score[rank])
    return count


@kernel
def _score_agreement(out: SourceCandidates, sources: int) -> int:
    """The sum of sqrt(share_s * share_t) over all pairs s and t of the first sources."""
    total, touched, root_sums, count = out.item_sums.total, out.item_sums.touched, out.root_sums, 0
    proposed = out.item[: out.start[sources]]
    for at, item in enumerate(proposed):
        root = np.sqrt(out.share[at])
        if root_sums[item] > 0:
            count = add(total, touched, count, item, root_sums[item] * root)
        root_sums[item] += root
    for item in proposed:
        root_sums[item] = 0
    return count


@kernel
def _score_neighbours_items(
    feedback: ImplicitFeedback,
    user: int,
    source: int,
    neighbour_sums: SparseAccumulator,
    item_sums: SparseAccumulator,
) -> int:
    """An item's score is the sum of neighbour weight * user weight, over those who rated it."""
    settings = feedback.settings
    if source == SIMILAR_USERS:
        count = _weigh_similar_users(feedback, user, neighbour_sums)
    else:
        count = _weigh_linked_users(feedback, user, source, neighbour_sums)
    if source in (TRUSTEES_OF_TRUSTEES, TRUSTEES_OF_TRUSTERS):
        rows, limit = feedback.popular_by_user, settings.max_two_hop_neighbours
    else:
        rows, limit = feedback.by_user, settings.max_neighbours
    neighbours = neighbour_sums.touched[: keep_largest(neighbour_sums, count, limit)]
    weights = np.empty(len(neighbours))
    for n, neighbour in enumerate(neighbours):
        weights[n] = neighbour_sums.total[neighbour] * feedback.user_weight[neighbour]
        neighbour_sums.total[neighbour] = 0
    if not feedback.clock.span:
        return add_rows(rows, neighbours, weights, settings.max_row_length, item_sums)
    half_life = feedback.clock.similar if source == SIMILAR_USERS else feedback.clock.linked
    return add_decayed_rows(
        rows, neighbours, weights, settings.max_row_length, half_life, item_sums
    )


@kernel
def _weigh_similar_users(feedback: ImplicitFeedback, user: int, sums: SparseAccumulator) -> int:
    """A neighbour's weight is the squared, smoothed cosine of the two users' interactions."""
    settings, user_weight, total = feedback.settings, feedback.user_weight, sums.total
    first, last = feedback.by_user.start[user], feedback.by_user.start[user + 1]
    stride = thinning_stride(last - first, settings.max_neighbours)
    items, weights = np.empty(last - first, np.int32), np.empty(last - first)
    used = 0
    for at in range(first, last, stride):
        items[used] = feedback.by_user.column[at]
        weights[used] = stride * feedback.interest[at]
        used += weights[used] > 0
    count = add_rows(feedback.by_item, items[:used], weights, settings.max_row_length, sums)
    for other in sums.touched[:count]:
        total[other] = (total[other] * user_weight[other] * user_weight[user]) ** 2
    return count


@kernel
def _weigh_linked_users(
    feedback: ImplicitFeedback, user: int, source: int, sums: SparseAccumulator
) -> int:
    """A neighbour's weight is the trust along each path of positive links, discounted by degree.

    A direct link is divided by the square root of its far end's degree, and a path of two links
    by a power of its middle user's out-degree.
    """
    settings, outgoing = feedback.settings, feedback.outgoing
    if source in (TRUSTEES, TRUSTEES_OF_TRUSTEES):
        links, far_degree = outgoing, feedback.in_degree
    else:
        links, far_degree = feedback.incoming, feedback.out_degree
    direct = source in (TRUSTEES, TRUSTERS)
    first, last = links.start[user], links.start[user + 1]
    max_links = settings.max_direct_links if direct else settings.max_neighbours
    stride = thinning_stride(last - first, max_links)
    total, touched, count = sums.total, sums.touched, 0
    for at in range(first, last, stride):
        neighbour, trust = links.column[at], links.value[at] * stride
        if trust <= 0 or total[neighbour] < 0:
            continue
        if direct:
            count = add(total, touched, count, neighbour, trust / np.sqrt(far_degree[neighbour]))
            continue
        next_first, next_last = outgoing.start[neighbour], outgoing.start[neighbour + 1]
        next_stride = thinning_stride(next_last - next_first, settings.max_row_length)
        trust *= next_stride * feedback.out_degree[neighbour] ** -settings.two_hop_exponent
        for link in range(next_first, next_last, next_stride):
            if outgoing.value[link] > 0:
                path_trust = trust * outgoing.value[link]
                count = add(total, touched, count, outgoing.column[link], path_trust)
    return count
