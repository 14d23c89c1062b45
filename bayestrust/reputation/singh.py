"""Singh and Singh's (2013) two models, reconstructed from their prose, and Beta reputation."""

from typing import NamedTuple

import numpy as np

from bayestrust.causal.evidence.exact import uniform_support
from bayestrust.core.compiled import kernel
from bayestrust.reputation.book import FIRST_SUCCESS, NONE, Book, Int

# A client keeps this many learned weights, so that memory is not client by client.
SLOTS = 128
# Scores closer than this are equal.
TIE = 1e-9
# Weights are whole tenths.
_STRANGER, _FULL = 5, 10
# The trust that moves others' weights is recomputed once a pair's outcomes have grown by this
# factor, which is every time up to 1,000. Exact support costs the square root of the counts.
_GROWTH = 1.001


class Weights(NamedTuple):
    """W_ik. Adviser k sits in slot k % SLOTS of client i, until another needs that slot."""

    adviser: np.ndarray  # per client and slot
    tenths: np.ndarray  # per client, slot and model
    acquainted: np.ndarray  # sorted keys i << 32 | k

    @classmethod
    def empty(cls, clients: int, acquainted: np.ndarray) -> "Weights":
        adviser = np.full((clients, SLOTS), NONE, np.int32)
        return cls(adviser, np.zeros((clients, SLOTS, 2), np.int8), acquainted)


def acquaintance_keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Acquaintance goes both ways."""
    first, second = first.astype(np.int64), second.astype(np.int64)
    return np.union1d(first << 32 | second, second << 32 | first)


@kernel
def causal_trust(transitions: np.ndarray, last: int) -> tuple[float, float]:
    """Models 1 and 2, with "the level before was `last`" as cause and success as effect."""
    a = b = c = d = 0.0
    for before in range(4):
        failures = transitions[before, 0] + transitions[before, 1]
        successes = transitions[before, 2] + transitions[before, 3]
        if before == last:
            a, b = a + successes, b + failures
        else:
            c, d = c + successes, d + failures
    generative = uniform_support(a, b, c, d)
    return generative, generative - uniform_support(b, a, d, c)


@kernel
def refresh_trust(book: Book, pair: int) -> None:
    trust, last, outcomes = book.trust, book.last[pair], book.tally[pair, 1]
    if outcomes >= _GROWTH * trust[pair, last, 2]:
        trust[pair, last, 0], trust[pair, last, 1] = causal_trust(book.transitions[pair], last)
        trust[pair, last, 2] = outcomes


@kernel
def learn_weights(weights: Weights, told: Book, client: int, provider: int, level: Int) -> None:
    """Raise the weight of advisers whose trust had the outcome's sign, and lower the others'."""
    holder, tenths, acquainted = weights
    outcome = 1.0 if level >= FIRST_SUCCESS else -1.0
    run, heard = told.newest[provider], 0
    # The most recent advisers only, so that the cost of an outcome is bounded.
    for _ in range(2 * SLOTS):
        if run == NONE or heard == SLOTS:
            break
        pair = run // 2
        adviser = told.client[pair]
        if run % 2 and adviser != client:
            heard += 1
            slot = adviser % SLOTS
            if holder[client, slot] != adviser:
                holder[client, slot] = adviser
                key = np.int64(client) << 32 | adviser
                start = _FULL if _holds(acquainted, key) else _STRANGER
                tenths[client, slot, 0] = tenths[client, slot, 1] = start
            for model in range(2):
                advice = outcome * told.trust[pair, told.last[pair], model]
                step = int(advice > TIE) - int(advice < -TIE)
                tenths[client, slot, model] = min(max(tenths[client, slot, model] + step, 0), _FULL)
        run = told.chain[run, 0]


@kernel
def _first_from(keys: np.ndarray, key: Int) -> int:
    low, high = 0, len(keys)
    while low < high:
        middle = (low + high) // 2
        if keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _holds(keys: np.ndarray, key: Int) -> bool:
    position = _first_from(keys, key)
    return position < len(keys) and keys[position] == key


@kernel
def weights_of(weights: Weights, client: int, clients: int, model: int) -> np.ndarray:
    """The weight that `client` gives each of the others; NONE is an outsider."""
    row = np.empty(clients)
    for adviser in range(clients):
        row[adviser] = _STRANGER / _FULL
    if client == NONE:
        return row
    holder, tenths, acquainted = weights
    for position in range(_first_from(acquainted, np.int64(client) << 32), len(acquainted)):
        if acquainted[position] >> 32 != client:
            break
        adviser = acquainted[position] & 0xFFFFFFFF
        if adviser < clients:
            row[adviser] = 1.0
    for slot in range(SLOTS):
        if holder[client, slot] != NONE:
            row[holder[client, slot]] = tenths[client, slot, model] / _FULL
    row[client] = 0.0
    return row


@kernel
def total_trust(own: Book, told: Book, mine: np.ndarray, row: np.ndarray, model: int) -> np.ndarray:
    """t_ij + sum_k W_ik t_kj / sum_k W_ik for each provider j, with W_ik in `row`."""
    total, mass = np.empty(len(mine)), 0.0
    for weight in row:
        mass += weight
    for provider in range(len(mine)):
        run, pair, total[provider] = told.newest[provider] if mass else NONE, mine[provider], 0.0
        if pair != NONE:
            total[provider] = causal_trust(own.transitions[pair], own.last[pair])[model]
        while run != NONE:
            if run % 2:
                pair, last = run // 2, told.last[run // 2]
                trust = told.trust[pair, last, model]
                if told.trust[pair, last, 2] != told.tally[pair, 1]:
                    trust = causal_trust(told.transitions[pair], last)[model]
                total[provider] += row[told.client[pair]] / mass * trust
            run = told.chain[run, 0]
    return total


@kernel
def pooled_beta(own: Book, told: Book, mine: np.ndarray, client: int) -> np.ndarray:
    """(successes + 1) / (outcomes + 2), with everyone's outcomes counted alike."""
    means = np.empty(len(mine))
    for provider in range(len(mine)):
        successes, outcomes, run = 1, 2, told.newest[provider]
        if mine[provider] != NONE:
            successes += own.tally[mine[provider], 0]
            outcomes += own.tally[mine[provider], 1]
        while run != NONE:
            if run % 2 and told.client[run // 2] != client:
                successes += told.tally[run // 2, 0]
                outcomes += told.tally[run // 2, 1]
            run = told.chain[run, 0]
        means[provider] = successes / outcomes
    return means
