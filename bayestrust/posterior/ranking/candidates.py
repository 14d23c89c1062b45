"""Candidate generation: the items that each source proposes to one user, with their scores.

The work per user is bounded: long rows are thinned, and only the heaviest neighbours count.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import kernel
from bayestrust.data.dataset import Dataset
from bayestrust.posterior.ranking.accumulator import (
    SparseAccumulator,
    add,
    add_rows,
    keep_largest,
    thinning_stride,
)
from bayestrust.posterior.ranking.features import LOG_POPULARITY, ImplicitFeedback

# The candidate sources. Stored weights follow this order.
N_SOURCES = 8
(
    POPULARITY,  # every item, by its share of all interactions
    SIMILAR_ITEMS,  # the items that the user's own items predict
    SIMILAR_USERS,  # the items of users with the same items
    TRUSTEES,  # the items of those whom the user trusts
    TRUSTERS,  # the items of those who trust the user
    TRUSTEES_OF_TRUSTEES,
    TRUSTEES_OF_TRUSTERS,
    AGREEMENT,  # the items that two or more of the personal sources above propose
) = range(N_SOURCES)
FIRST_PERSONAL = SIMILAR_ITEMS  # all sources from here on depend on the user

# The columns of the user features. Stored weights follow this order too.
LOG_ACTIVITY, LOG_OUT_DEGREE, LOG_IN_DEGREE = 0, 1, 2
LOG_TOTAL_SCORE = 3  # the first of one column for each personal source
LOG_UNSEEN_POPULARITY = LOG_TOTAL_SCORE + N_SOURCES - FIRST_PERSONAL  # summed over unseen items
N_USER_FEATURES = LOG_UNSEEN_POPULARITY + 1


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
    def empty(cls, data: Dataset) -> SourceCandidates:
        capacity = N_SOURCES * len(data.items)
        return cls(
            start=np.zeros(N_SOURCES + 1, np.int64),
            item=np.empty(capacity, np.int32),
            share=np.empty(capacity, np.float32),
            user_features=np.zeros(N_USER_FEATURES),
            neighbour_sums=SparseAccumulator.empty(len(data.users)),
            item_sums=SparseAccumulator.empty(len(data.items)),
            root_sums=np.zeros(len(data.items), np.float32),
        )


@kernel
def generate_candidates(feedback: ImplicitFeedback, user: int, out: SourceCandidates) -> None:
    """Fill `out` for one user, who is -1 if unknown. Call `clear_exclusions` before the next."""
    sums, features, smoothing = out.item_sums, out.user_features, feedback.settings.score_smoothing
    out.start[:], features[:] = 0, 0.0
    if user < 0:
        return
    _set_exclusions(feedback, user, out, -np.inf)
    seen = feedback.by_user.column[feedback.by_user.start[user] : feedback.by_user.start[user + 1]]
    for source in range(FIRST_PERSONAL, N_SOURCES):
        if source == SIMILAR_ITEMS:
            count = _score_similar_items(feedback, seen, sums)
        elif source == AGREEMENT:
            count = _score_agreement(out)
        else:
            count = _score_neighbours_items(feedback, user, source, out.neighbour_sums, sums)
        total, first = 0.0, out.start[source]
        for item in sums.touched[:count]:
            total += sums.total[item]
        for n, item in enumerate(sums.touched[:count]):
            out.item[first + n], out.share[first + n] = item, sums.total[item] / (total + smoothing)
            sums.total[item] = 0
        out.start[source + 1] = first + count
        features[LOG_TOTAL_SCORE + source - FIRST_PERSONAL] = np.log1p(total / smoothing)
    unseen_popularity = 1.0
    for item in seen:
        unseen_popularity -= np.exp(feedback.item_features[item, LOG_POPULARITY])
    features[LOG_ACTIVITY] = np.log1p(len(seen))
    features[LOG_OUT_DEGREE] = np.log(feedback.out_degree[user])
    features[LOG_IN_DEGREE] = np.log(feedback.in_degree[user])
    features[LOG_UNSEEN_POPULARITY] = np.log(max(unseen_popularity, 1e-9))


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


@kernel
def _score_similar_items(
    feedback: ImplicitFeedback, seen: np.ndarray, sums: SparseAccumulator
) -> int:
    """EASE's prediction x B, for the user's row x of interactions. Returns the count of items."""
    score, count = np.zeros(len(feedback.head), np.float32), 0
    for item in seen:
        if feedback.popularity_rank[item] < len(score):
            coefficients = feedback.item_to_item[feedback.popularity_rank[item]]
            for rank in range(len(score)):
                score[rank] += coefficients[rank]
    for rank in range(len(score)):
        if score[rank] > feedback.settings.min_regression_score:
            count = add(sums.total, sums.touched, count, feedback.head[rank], score[rank])
    return count


@kernel
def _score_agreement(out: SourceCandidates) -> int:
    """The sum of sqrt(share_s * share_t) over all pairs of earlier sources s and t."""
    total, touched, root_sums, count = out.item_sums.total, out.item_sums.touched, out.root_sums, 0
    proposed = out.item[: out.start[AGREEMENT]]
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
    return add_rows(rows, neighbours, weights, settings.max_row_length, item_sums)


@kernel
def _weigh_similar_users(feedback: ImplicitFeedback, user: int, sums: SparseAccumulator) -> int:
    """A neighbour's weight is the squared, smoothed cosine of the two users' interactions."""
    settings, user_weight, total = feedback.settings, feedback.user_weight, sums.total
    first, last = feedback.by_user.start[user], feedback.by_user.start[user + 1]
    stride = thinning_stride(last - first, settings.max_neighbours)
    items = feedback.by_user.column[first:last:stride].copy()
    weights = np.full(len(items), float(stride))
    count = add_rows(feedback.by_item, items, weights, settings.max_row_length, sums)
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
