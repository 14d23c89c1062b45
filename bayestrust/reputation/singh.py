"""Singh and Singh's (2013) Models 1 and 2, reconstructed from their prose, and Beta reputation.

Client i's trust t_ij in provider j is a causal support, and W_ik is the weight that i gives to the
reports of client k. Kernels take `model` as MODEL1 or MODEL2.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayestrust.causal.evidence.exact import uniform_support
from bayestrust.core.compiled import kernel
from bayestrust.data.search import pair_key, split_key
from bayestrust.data.sparse import pair_keys
from bayestrust.reputation.grid import Int
from bayestrust.reputation.outcomes import FIRST_SUCCESS, HIGH, LOW, MEDIUM, VERY_LOW
from bayestrust.reputation.statistics import (
    COMPUTED_AT,
    MODEL1,
    MODEL2,
    NONE,
    OLDER,
    OUTCOMES,
    SUCCESSES,
    PairStatistics,
    capacity,
    copy_rows,
    is_current,
    pair_of,
)

# A client keeps this many learned weights, so that memory is not quadratic in the clients.
SLOTS = 128
# Scores closer than this are equal.
TIE = 1e-9
# Weights are kept in whole tenths. They start at a half, or in full between acquaintances.
_HALF, _FULL = 5, 10
# The trust that moves others' weights is recomputed once a pair's outcomes have grown by this
# factor, which is every time up to 1,000. Exact support costs the square root of the counts.
_REFRESH_GROWTH = 1.001


class ReporterWeights(NamedTuple):
    """W_ik. Reporter k is kept in slot k % SLOTS of client i, until another needs that slot."""

    reporter: np.ndarray  # per client and slot
    tenths: np.ndarray  # per client, slot and model
    acquainted: np.ndarray  # the sorted keys of the pairs (i, k) who start at full weight

    @classmethod
    def empty(cls, clients: int, acquainted: np.ndarray) -> ReporterWeights:
        reporter = np.full((clients, SLOTS), NONE, np.int32)
        return cls(reporter, np.zeros((clients, SLOTS, 2), np.int8), acquainted)

    def with_room(self, clients: int) -> ReporterWeights:
        """These weights, or a larger copy if they have too few rows."""
        if clients <= len(self.reporter):
            return self
        return copy_rows(self, self.empty(capacity(len(self.reporter), clients), self.acquainted))


def acquaintance_keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The sorted keys of these pairs of clients, in both directions."""
    return np.union1d(pair_keys(first, second), pair_keys(second, first))


@kernel
def causal_trust(transitions: np.ndarray, last_level: int) -> tuple[float, float]:
    """t_ij: generative support (Model 1), and generative less preventive support (Model 2).

    The cause is that the level before was `last_level`, and the effect is a success.
    """
    successes_with = failures_with = successes_without = failures_without = 0.0
    for before in range(len(transitions)):
        failures = transitions[before, VERY_LOW] + transitions[before, LOW]
        successes = transitions[before, MEDIUM] + transitions[before, HIGH]
        if before == last_level:
            successes_with += successes
            failures_with += failures
        else:
            successes_without += successes
            failures_without += failures
    generative = uniform_support(successes_with, failures_with, successes_without, failures_without)
    preventive = uniform_support(failures_with, successes_with, failures_without, successes_without)
    return generative, generative - preventive


@kernel
def refresh_trust(statistics: PairStatistics, pair: int) -> None:
    """Recompute the stored t_ij of a pair, if its outcomes have grown enough."""
    trust, level = statistics.trust, statistics.last_level[pair]
    outcomes = statistics.counts[pair, OUTCOMES]
    if outcomes >= _REFRESH_GROWTH * trust[pair, level, COMPUTED_AT]:
        model1, model2 = causal_trust(statistics.transitions[pair], level)
        trust[pair, level, MODEL1], trust[pair, level, MODEL2] = model1, model2
        trust[pair, level, COMPUTED_AT] = outcomes


@kernel
def update_weights(
    weights: ReporterWeights, reported: PairStatistics, client: int, provider: int, level: Int
) -> None:
    """W_ik rises by 0.1 if t_kj had the sign of i's new outcome, and falls if it had the other."""
    holder, tenths, acquainted = weights
    sign = 1.0 if level >= FIRST_SUCCESS else -1.0
    segment, updated = reported.newest[provider], 0
    # Only the most recent reporters, of up to two segments each, so that the cost is bounded.
    for _ in range(2 * SLOTS):
        if segment == NONE or updated == SLOTS:
            break
        pair = pair_of(segment)
        reporter = reported.client[pair]
        if is_current(segment) and reporter != client:
            updated += 1
            slot = reporter % SLOTS
            if holder[client, slot] != reporter:
                holder[client, slot] = reporter
                initial = _FULL if _contains(acquainted, pair_key(client, reporter)) else _HALF
                tenths[client, slot, MODEL1] = tenths[client, slot, MODEL2] = initial
            for model in range(MODEL1, MODEL2 + 1):
                agreement = sign * reported.trust[pair, reported.last_level[pair], model]
                step = int(agreement > TIE) - int(agreement < -TIE)
                tenths[client, slot, model] = min(max(tenths[client, slot, model] + step, 0), _FULL)
        segment = reported.neighbours[segment, OLDER]


@kernel
def _contains(sorted_keys: np.ndarray, key: Int) -> bool:
    position = np.searchsorted(sorted_keys, key)
    return bool(position < len(sorted_keys) and sorted_keys[position] == key)


@kernel
def weights_of(weights: ReporterWeights, client: int, clients: int, model: int) -> np.ndarray:
    """W_ik for each k, where i is `client`, or NONE for a newcomer."""
    row = np.empty(clients)
    for reporter in range(clients):
        row[reporter] = _HALF / _FULL
    if client == NONE:
        return row
    holder, tenths, acquainted = weights
    for position in range(np.searchsorted(acquainted, pair_key(client, 0)), len(acquainted)):
        owner, reporter = split_key(acquainted[position])
        if owner != client:
            break
        if reporter < clients:
            row[reporter] = 1.0
    for slot in range(SLOTS):
        if holder[client, slot] != NONE:
            row[holder[client, slot]] = tenths[client, slot, model] / _FULL
    row[client] = 0.0
    return row


@kernel
def total_trust(
    observed: PairStatistics,
    reported: PairStatistics,
    own_pairs: np.ndarray,
    weights: np.ndarray,
    model: int,
) -> np.ndarray:
    """t_ij + sum_k W_ik t_kj / sum_k W_ik for each provider j, with W_ik in `weights`."""
    total, weight_sum = np.empty(len(own_pairs)), 0.0
    for weight in weights:
        weight_sum += weight
    for provider in range(len(own_pairs)):
        pair, total[provider] = own_pairs[provider], 0.0
        if pair != NONE:
            own = causal_trust(observed.transitions[pair], observed.last_level[pair])
            total[provider] = own[model]
        segment = reported.newest[provider] if weight_sum else NONE
        while segment != NONE:
            if is_current(segment):
                pair = pair_of(segment)
                level = reported.last_level[pair]
                trust = reported.trust[pair, level, model]
                if reported.trust[pair, level, COMPUTED_AT] != reported.counts[pair, OUTCOMES]:
                    trust = causal_trust(reported.transitions[pair], level)[model]
                total[provider] += weights[reported.client[pair]] / weight_sum * trust
            segment = reported.neighbours[segment, OLDER]
    return total


@kernel
def pooled_beta(
    observed: PairStatistics, reported: PairStatistics, own_pairs: np.ndarray, client: int
) -> np.ndarray:
    """(successes + 1) / (outcomes + 2) for each provider, counting everyone's outcomes alike."""
    means = np.empty(len(own_pairs))
    for provider in range(len(own_pairs)):
        successes, outcomes, segment = 1, 2, reported.newest[provider]
        if own_pairs[provider] != NONE:
            successes += observed.counts[own_pairs[provider], SUCCESSES]
            outcomes += observed.counts[own_pairs[provider], OUTCOMES]
        while segment != NONE:
            if is_current(segment) and reported.client[pair_of(segment)] != client:
                successes += reported.counts[pair_of(segment), SUCCESSES]
                outcomes += reported.counts[pair_of(segment), OUTCOMES]
            segment = reported.neighbours[segment, OLDER]
        means[provider] = successes / outcomes
    return means
