"""What third users say about a pair: signed triads, and the links of raters like the source.

The 16 triads are those of Leskovec, Huttenlocher and Kleinberg (2010): a third user has a link
with the source and one with the target, each in either direction and of either sign. A weight of
0 counts as negative.
"""

from __future__ import annotations

from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import kernel
from bayestrust.data.ids import UNKNOWN
from bayestrust.data.sparse import Rows

_SIGNS = ("positive", "negative")
_TARGET_SIDES = ("to_target", "from_target")
_TO_TARGET, _FROM_TARGET = range(len(_TARGET_SIDES))
_SOURCE_SIDES = ("from_source", "to_source")
_FROM_SOURCE, _TO_SOURCE = range(len(_SOURCE_SIDES))

# How the source and another rater compare on a user to whom both link.
_AGREEMENTS = ("both_positive", "both_negative", "opposed")
_BOTH_POSITIVE, _BOTH_NEGATIVE, _OPPOSED = range(len(_AGREEMENTS))
# A row of overlaps counts each of those, and then sums the products of the two raters' weights.
_DOT_PRODUCT = len(_AGREEMENTS)
_OVERLAP_WIDTH = _DOT_PRODUCT + 1
_NO_AGREEMENT = -1

# Weighted means of the target's links, over these groups of third users.
_GROUPS = (
    "trusted_by_source",  # their links to the target, weighted by the source's trust in them
    "trusting_source",  # the same, weighted by their trust in the source
    "rated_by_target",  # the target's links to either kind
    "similar_by_weights",  # links to the target, weighted by the rater's similarity to the source
    "similar_by_signs",
)
_TRUSTED_BY_SOURCE, _TRUSTING_SOURCE, _RATED_BY_TARGET, _SIMILAR_WEIGHTS, _SIMILAR_SIGNS = range(
    len(_GROUPS)
)

_TRIAD_AXES = (_TARGET_SIDES, _SOURCE_SIDES, _SIGNS, _SIGNS)
THIRD_USER_NAMES = (
    *(f"triad.{near}_{a}.{far}_{b}" for far, near, a, b in product(*_TRIAD_AXES)),
    *(f"raters.{agreement}.to_target_{sign}" for agreement, sign in product(_AGREEMENTS, _SIGNS)),
    *(f"{group}.mean" for group in _GROUPS),
    *(f"{group}.support" for group in _GROUPS),
)


class CappedAdjacency(NamedTuple):
    """A graph's rows, and the same with a limited number of links for each user."""

    outgoing: Rows
    incoming: Rows
    capped_outgoing: Rows
    capped_incoming: Rows


class _ThirdUserSums(NamedTuple):
    """Each array has a first axis of pairs."""

    triads: np.ndarray  # (target side, source side, sign with the source, sign with the target)
    raters: np.ndarray  # (agreement with the source, sign of the link to the target)
    weighted_sum: np.ndarray  # (group,)
    weight_sum: np.ndarray  # (group,)


def third_user_features(
    graph: CappedAdjacency, source: np.ndarray, target: np.ndarray
) -> list[np.ndarray]:
    """The columns THIRD_USER_NAMES, in blocks. They are 0 where a user is unknown."""
    pairs = len(source)
    sums = _ThirdUserSums(
        np.zeros((pairs, *map(len, _TRIAD_AXES))),
        np.zeros((pairs, len(_AGREEMENTS), len(_SIGNS))),
        np.zeros((pairs, len(_GROUPS))),
        np.zeros((pairs, len(_GROUPS))),
    )
    _add_third_users(graph, source, target, sums)
    counts = [array.reshape(pairs, prod(array.shape[1:])) for array in (sums.triads, sums.raters)]
    shrunken_means = sums.weighted_sum / (sums.weight_sum + 0.3)
    return [*map(np.log1p, counts), shrunken_means, np.log1p(sums.weight_sum)]


@kernel
def _sign_index(weight: float) -> int:
    return int(weight <= 0)


@kernel
def _agreement(first: float, second: float) -> int:
    if (first > 0) != (second > 0):
        return _OPPOSED
    return _BOTH_POSITIVE if first > 0 else _BOTH_NEGATIVE


@kernel
def _scatter_links(rows: Rows, user: np.int64, dense: np.ndarray, erase: bool) -> None:
    """Write a user's row into a dense vector of NaNs, or erase it again."""
    for at in range(rows.start[user], rows.start[user + 1]):
        dense[rows.column[at]] = np.nan if erase else rows.value[at]


@kernel
def _scatter_overlaps(
    outgoing: Rows, incoming: Rows, user: np.int64, overlaps: np.ndarray, erase: bool
) -> None:
    """Compare a user with every rater who links to one of the same users, or erase that again."""
    start, column, _, value = incoming
    for at in range(outgoing.start[user], outgoing.start[user + 1]):
        rated, own_weight = outgoing.column[at], outgoing.value[at]
        for position in range(start[rated], start[rated + 1]):
            rater, weight = column[position], value[position]
            if erase:
                for field in range(_OVERLAP_WIDTH):
                    overlaps[rater, field] = 0.0
            else:
                overlaps[rater, _agreement(own_weight, weight)] += 1
                overlaps[rater, _DOT_PRODUCT] += own_weight * weight


@kernel
def _add_third_users(
    graph: CappedAdjacency, sources: np.ndarray, targets: np.ndarray, sums: _ThirdUserSums
) -> None:
    """For each pair, add up over the target's neighbours how each stands to the source."""
    outgoing, incoming, capped_outgoing, capped_incoming = graph
    triads, raters, weighted_sum, weight_sum = sums
    n_users, start = len(outgoing.start) - 1, outgoing.start
    # Dense views of the current source, which are rebuilt only when the source changes.
    source_links = np.full((len(_SOURCE_SIDES), n_users), np.nan)
    overlaps, current = np.zeros((n_users, _OVERLAP_WIDTH)), np.int64(UNKNOWN)
    for pair in range(len(sources)):
        source, target = np.int64(sources[pair]), targets[pair]
        if source == UNKNOWN or target == UNKNOWN:
            continue
        if source != current:
            for user, erase in ((current, True), (source, False)):
                if user != UNKNOWN:
                    _scatter_links(outgoing, user, source_links[_FROM_SOURCE], erase)
                    _scatter_links(incoming, user, source_links[_TO_SOURCE], erase)
                    _scatter_overlaps(outgoing, capped_incoming, user, overlaps, erase)
            current = source
        own = source_links[_FROM_SOURCE, target]
        for target_side, rows in ((_TO_TARGET, capped_incoming), (_FROM_TARGET, capped_outgoing)):
            for at in range(rows.start[target], rows.start[target + 1]):
                third, weight = rows.column[at], rows.value[at]
                if third == source:
                    continue
                sign = _sign_index(weight)

                # The triads, and the means over those who have a positive link with the source.
                for source_side in range(len(_SOURCE_SIDES)):
                    link = source_links[source_side, third]
                    if not np.isnan(link):
                        triads[pair, target_side, source_side, _sign_index(link), sign] += 1
                    if link > 0:
                        if target_side == _FROM_TARGET:
                            group = _RATED_BY_TARGET
                        elif source_side == _FROM_SOURCE:
                            group = _TRUSTED_BY_SOURCE
                        else:
                            group = _TRUSTING_SOURCE
                        weighted_sum[pair, group] += link * weight
                        weight_sum[pair, group] += link
                if target_side == _FROM_TARGET:
                    continue

                # The third user rates the target. Compare them with the source on all others.
                on_target = _NO_AGREEMENT if np.isnan(own) else _agreement(own, weight)
                positive = overlaps[third, _BOTH_POSITIVE] - (on_target == _BOTH_POSITIVE)
                negative = overlaps[third, _BOTH_NEGATIVE] - (on_target == _BOTH_NEGATIVE)
                opposed = overlaps[third, _OPPOSED] - (on_target == _OPPOSED)
                dot = overlaps[third, _DOT_PRODUCT] - (0.0 if np.isnan(own) else own * weight)
                common, degree = positive + negative + opposed, start[third + 1] - start[third]
                raters[pair, _BOTH_POSITIVE, sign] += 3 * positive / (degree + 2)
                raters[pair, _BOTH_NEGATIVE, sign] += 3 * negative / (negative + opposed + 2)
                raters[pair, _OPPOSED, sign] += 3 * opposed / (common + 2)
                by_weights = max(dot, 0.0) / np.sqrt(degree)
                by_signs = (positive + 3 * negative) ** 2 / ((common + degree + 2) * (1 + opposed))
                for group, similarity in (
                    (_SIMILAR_WEIGHTS, by_weights),
                    (_SIMILAR_SIGNS, by_signs),
                ):
                    weighted_sum[pair, group] += similarity * weight
                    weight_sum[pair, group] += similarity
