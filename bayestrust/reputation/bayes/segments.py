"""The evidence that one client has: its own outcomes as observed, and the others' as reported."""

from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import fast_kernel, inline_kernel
from bayestrust.reputation.grid import CELLS, CHANCES
from bayestrust.reputation.statistics import (
    MIDDLE_LEVELS,
    NONE,
    OLDER,
    OUTCOMES,
    PairStatistics,
    current_segment,
    is_current,
    pair_of,
    past_segment,
)

# A provider seen mostly at L and M probably has a middling chance, so its prior is a mixture of
# Jeffreys' and Beta(5/2, 5/2). Inverting L or M gives M or L, so this holds whoever lies.
_MIDDLING_DENSITY = (
    (CHANCES * (1 - CHANCES)) ** 2 / np.mean((CHANCES * (1 - CHANCES)) ** 2)
).astype(np.float32)
# The weight of Beta(5/2, 5/2) is _MAX_MIDDLING logistic(_INTERCEPT + _SLOPE excess), where the
# excess is the number of outcomes at L or M beyond _USUAL_MIDDLE_SHARE of all outcomes.
_MAX_MIDDLING, _INTERCEPT, _SLOPE, _USUAL_MIDDLE_SHARE = 0.95, -1.1, 2.5, 0.45

# The factor on the odds of a change in a gap, by the number of consistent segments that span the
# gap. A real change would have ended those segments. Without this factor, colluders who repeat
# their praise would make every complaint look out of date.
_FACTOR_BY_SPANNING = 1e-3 ** np.arange(47)


class Segments(NamedTuple):
    """Segments of outcomes, grouped by provider and oldest first."""

    start: np.ndarray  # provider j has the rows start[j]:start[j + 1]; those before are unused
    reporter: np.ndarray  # per segment: the client whose outcomes these are
    end_time: np.ndarray  # per segment
    change_factor: np.ndarray  # per segment: a factor on the odds of a change just before it
    likelihood: np.ndarray  # per segment and cell
    prior: np.ndarray  # per provider and cell: the density of its chance after a change


@fast_kernel
def collect_segments(
    observed: PairStatistics, reported: PairStatistics, own_pairs: np.ndarray, client: int
) -> Segments:
    """Merge the client's observed segments with the others' reported ones, by their end times.

    `own_pairs` holds the client's pair with each provider, or NONE. Rows are filled from the last.
    """
    providers, neighbours = len(own_pairs), reported.neighbours
    row = 2 * providers
    for provider in range(providers):
        other = reported.newest[provider]
        while other != NONE:
            row, other = row + 1, neighbours[other, OLDER]
    start = np.empty(providers + 1, np.int64)
    reporter, end_time = np.empty(row, np.int64), np.empty(row)
    consistent_since = np.empty(row)
    likelihood = np.empty((row, CELLS), np.float32)
    prior = np.empty((providers, CELLS), np.float32)
    start[providers] = row
    for provider in range(providers - 1, -1, -1):
        pair, other = own_pairs[provider], reported.newest[provider]
        own, own_left, excess = current_segment(pair), 0, 0.0
        if pair != NONE:
            own_left = 2 if observed.end_time[past_segment(pair)] else 1
            excess = _middle_excess(observed.counts, pair)
        while other != NONE or own_left:
            if own_left and (other == NONE or observed.end_time[own] >= reported.end_time[other]):
                row -= 1
                reporter[row], end_time[row] = client, observed.end_time[own]
                since = observed.start_time[own] if observed.consistent[own] else np.inf
                consistent_since[row] = since
                for cell in range(CELLS):
                    likelihood[row, cell] = observed.likelihood[own, cell]
                own, own_left = past_segment(pair), own_left - 1
                continue
            other_pair = pair_of(other)
            if reported.client[other_pair] != client:
                row -= 1
                reporter[row], end_time[row] = reported.client[other_pair], reported.end_time[other]
                since = reported.start_time[other] if reported.consistent[other] else np.inf
                consistent_since[row] = since
                for cell in range(CELLS):
                    likelihood[row, cell] = reported.likelihood[other, cell]
                if is_current(other):  # so that each pair counts once
                    excess += _middle_excess(reported.counts, other_pair)
            other = neighbours[other, OLDER]
        start[provider] = row
        middling = _MAX_MIDDLING * (1 + np.tanh((_INTERCEPT + _SLOPE * excess) / 2)) / 2
        for cell in range(CELLS):
            prior[provider, cell] = 1 - middling + middling * _MIDDLING_DENSITY[cell]
    change_factor = _change_factors(start, end_time, consistent_since)
    return Segments(start, reporter, end_time, change_factor, likelihood, prior)


@inline_kernel
def _middle_excess(counts: np.ndarray, pair: int) -> float:
    """A pair's outcomes at L or M, beyond their usual share."""
    return counts[pair, MIDDLE_LEVELS] - _USUAL_MIDDLE_SHARE * counts[pair, OUTCOMES]


@fast_kernel
def _change_factors(
    start: np.ndarray, end_time: np.ndarray, consistent_since: np.ndarray
) -> np.ndarray:
    """The factor for the gap before each segment, from the consistent segments that span it."""
    factor = np.empty(len(end_time))
    # Per gap: the number of segments for which it is the earliest gap that they span.
    first_spanned = np.empty(len(end_time) + 1, np.int64)
    for segment in range(len(first_spanned)):
        first_spanned[segment] = 0
    for provider in range(len(start) - 1):
        spanning = 0
        for segment in range(start[provider + 1] - 1, start[provider] - 1, -1):
            since = consistent_since[segment]
            if segment > start[provider] and since <= end_time[segment - 1]:
                # It spans the gap after each segment that ended since it began. Find the first.
                low, high = start[provider], segment - 1
                while low < high:
                    middle = (low + high) // 2
                    low, high = (middle + 1, high) if end_time[middle] < since else (low, middle)
                spanning += 1
                first_spanned[low + 1] += 1
            factor[segment] = _FACTOR_BY_SPANNING[min(spanning, len(_FACTOR_BY_SPANNING) - 1)]
            spanning -= first_spanned[segment]
    return factor
