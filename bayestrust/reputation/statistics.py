"""The sufficient statistics of each client-provider pair, and how one outcome updates them.

A pair's outcomes are kept as two segments, each a likelihood on the grid of chances: the current
segment, since the last outcome that surprised it, and the past segment, of everything before.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import fast_kernel, inline_kernel, kernel
from bayestrust.reputation.grid import CELLS, CHANCES, Int, mean_product, normalise
from bayestrust.reputation.outcomes import FIRST_SUCCESS, HIGH, LEVELS, VERY_LOW

NONE = -1  # no client, pair, segment or level

# Columns of `counts`. MIDDLE_LEVELS counts the outcomes at L or M.
SUCCESSES, OUTCOMES, MIDDLE_LEVELS = range(3)
# The last axis of `trust`. COMPUTED_AT is the pair's number of outcomes when it was computed.
MODEL1, MODEL2, COMPUTED_AT = range(3)
# Columns of `neighbours`.
OLDER, NEWER = range(2)

# The Bernoulli likelihood of a failure (row 0) and of a success (row 1).
_BERNOULLI = np.stack([CHANCES[::-1], CHANCES])


class ChangeModel(NamedTuple):
    """The constants with which likelihoods and times are accumulated. They are saved with them.

    After n outcomes the time is (n + time_offset) ** time_power. A chance lasts from one time to a
    later one with probability earlier / later: a constant hazard, with a Gamma prior on its rate.
    """

    time_power: float = 0.1
    time_offset: float = 100.0
    # An outcome that the current segment predicts with less probability starts a new segment.
    split_below: float = 0.2
    # A segment is consistent if it predicts its last outcome again with more probability.
    consistent_above: float = 0.85


class PairStatistics(NamedTuple):
    """Arrays with a row per pair, per segment or per provider, and spare rows to grow into.

    Each provider's segments form a doubly linked list, in the order of their last outcomes.
    """

    client: np.ndarray  # per pair; NONE in a spare row
    provider: np.ndarray  # per pair
    last_level: np.ndarray  # per pair
    transitions: np.ndarray  # per pair: counts from a level (row) to the next level (column)
    counts: np.ndarray  # per pair: SUCCESSES, OUTCOMES, MIDDLE_LEVELS
    trust: np.ndarray  # per pair and last level: MODEL1, MODEL2, COMPUTED_AT
    likelihood: np.ndarray  # per segment and cell: of the chance at the segment's end, with mean 1
    end_time: np.ndarray  # per segment; 0 if it is empty
    start_time: np.ndarray  # per segment
    consistent: np.ndarray  # per segment: whether its outcomes are nearly all alike
    neighbours: np.ndarray  # per segment: the next OLDER and NEWER segments of its provider
    newest: np.ndarray  # per provider: the head of its list of segments
    change_model: ChangeModel

    @classmethod
    def empty(cls, pairs: int, providers: int, change_model: ChangeModel) -> PairStatistics:
        segments, levels = 2 * pairs, len(LEVELS)
        return cls(
            client=np.full(pairs, NONE, np.int32),
            provider=np.zeros(pairs, np.int32),
            last_level=np.full(pairs, NONE, np.int8),
            transitions=np.zeros((pairs, levels, levels), np.int32),
            counts=np.zeros((pairs, 3), np.int64),
            trust=np.zeros((pairs, levels, 3)),
            likelihood=np.zeros((segments, CELLS), np.float32),
            end_time=np.zeros(segments),
            start_time=np.zeros(segments),
            consistent=np.zeros(segments, bool),
            neighbours=np.zeros((segments, 2), np.int32),
            newest=np.full(providers, NONE, np.int32),
            change_model=change_model,
        )

    def with_room(self, pairs: int, providers: int) -> PairStatistics:
        """These statistics, or a larger copy if they have too few rows."""
        pairs = capacity(len(self.client), pairs)
        providers = capacity(len(self.newest), providers)
        if pairs > len(self.client):
            return copy_rows(self, self.empty(pairs, providers, self.change_model))
        if providers > len(self.newest):
            spare = np.full(providers - len(self.newest), NONE, self.newest.dtype)
            return self._replace(newest=np.append(self.newest, spare))
        return self


def capacity(held: int, needed: int) -> int:
    """Arrays grow by half at a time, so that the amortised cost of an outcome is constant."""
    return held if needed <= held else max(needed, held + held // 2)


def copy_rows[T: tuple](smaller: T, larger: T) -> T:
    """Copy each array of one named tuple into the first rows of the other's, and return that."""
    for old, new in zip(smaller, larger, strict=True):
        if isinstance(old, np.ndarray):
            new[: len(old)] = old
    return larger


@inline_kernel
def past_segment(pair: int) -> int:
    return 2 * pair


@inline_kernel
def current_segment(pair: int) -> int:
    return 2 * pair + 1


@inline_kernel
def pair_of(segment: int) -> int:
    return segment // 2


@inline_kernel
def is_current(segment: int) -> bool:
    return segment % 2 == 1


@kernel
def time_after(model: ChangeModel, outcomes: int) -> float:
    """The time after so many outcomes of all pairs."""
    return (outcomes + model.time_offset) ** model.time_power


@kernel
def stay_and_change(earlier: float, later: float) -> tuple[np.float32, np.float32]:
    """The probabilities that a chance lasted between two times, and that it was drawn again."""
    changed = (later - earlier) / later
    return np.float32(1 - changed), np.float32(changed)


@fast_kernel
def add_outcome(
    statistics: PairStatistics, pair: int, client: int, provider: int, level: Int, outcomes: int
) -> None:
    """Add the outcome that follows `outcomes` others: L <- (stay L + change) Bernoulli(success)."""
    # A first outcome counts as a transition from its own level, so that it is evidence.
    before = level if statistics.last_level[pair] == NONE else statistics.last_level[pair]
    success = int(level >= FIRST_SUCCESS)
    statistics.transitions[pair, before, level] += 1
    statistics.last_level[pair] = level
    statistics.client[pair], statistics.provider[pair] = client, provider
    statistics.counts[pair, SUCCESSES] += success
    statistics.counts[pair, OUTCOMES] += 1
    statistics.counts[pair, MIDDLE_LEVELS] += VERY_LOW < level < HIGH

    likelihood, end_time = statistics.likelihood, statistics.end_time
    neighbours, newest, model = statistics.neighbours, statistics.newest, statistics.change_model
    segment, now = current_segment(pair), time_after(model, outcomes)
    if end_time[segment] and (
        mean_product(likelihood, segment, _BERNOULLI, success) < model.split_below
    ):
        _close_segment(statistics, pair, provider)
    if end_time[segment]:
        _unlink(neighbours, newest, segment, provider)
    else:
        statistics.start_time[segment] = now
    stayed, changed = stay_and_change(end_time[segment], now)
    for cell in range(CELLS):
        carried = stayed * likelihood[segment, cell] + changed
        likelihood[segment, cell] = carried * _BERNOULLI[success, cell]
    normalise(likelihood, segment)
    end_time[segment] = now
    repeats = mean_product(likelihood, segment, _BERNOULLI, success)
    statistics.consistent[segment] = repeats > model.consistent_above
    _link_between(neighbours, newest, segment, provider, newest[provider], NONE)


@inline_kernel
def _close_segment(statistics: PairStatistics, pair: int, provider: int) -> None:
    """Multiply the current segment into the past one, which takes its place in the list."""
    likelihood, end_time = statistics.likelihood, statistics.end_time
    neighbours, newest = statistics.neighbours, statistics.newest
    past, current = past_segment(pair), current_segment(pair)
    if end_time[past]:
        _unlink(neighbours, newest, past, provider)
    stayed, changed = stay_and_change(end_time[past], end_time[current])
    for cell in range(CELLS):
        carried = stayed * likelihood[past, cell] + changed
        likelihood[past, cell] = carried * likelihood[current, cell]
    normalise(likelihood, past)
    older, newer = neighbours[current, OLDER], neighbours[current, NEWER]
    _link_between(neighbours, newest, past, provider, older, newer)
    end_time[past], end_time[current] = end_time[current], 0.0
    statistics.start_time[past] = statistics.start_time[current]
    statistics.consistent[past] = statistics.consistent[current]


@kernel
def _unlink(neighbours: np.ndarray, newest: np.ndarray, segment: int, provider: int) -> None:
    """Take a segment out of its provider's list."""
    older, newer = neighbours[segment, OLDER], neighbours[segment, NEWER]
    if older != NONE:
        neighbours[older, NEWER] = newer
    if newer != NONE:
        neighbours[newer, OLDER] = older
    else:
        newest[provider] = older


@inline_kernel
def _link_between(
    neighbours: np.ndarray, newest: np.ndarray, segment: int, provider: int, older: int, newer: int
) -> None:
    """Put a segment into its provider's list, between two others of which either may be NONE."""
    neighbours[segment, OLDER], neighbours[segment, NEWER] = older, newer
    if older != NONE:
        neighbours[older, NEWER] = segment
    if newer != NONE:
        neighbours[newer, OLDER] = segment
    else:
        newest[provider] = segment
