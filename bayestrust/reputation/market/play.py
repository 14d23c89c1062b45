"""Playing one repeat of a market under one policy, on the kernels that the ledger itself runs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import kernel
from bayestrust.core.parallel import blocks
from bayestrust.core.tasks import checkpoint
from bayestrust.reputation import singh
from bayestrust.reputation.bayes.posterior import client_posterior
from bayestrust.reputation.market.environment import ClientRoles, MarketEnvironment
from bayestrust.reputation.outcomes import FIRST_SUCCESS, HIGH
from bayestrust.reputation.statistics import (
    MODEL1,
    MODEL2,
    NONE,
    ChangeModel,
    PairStatistics,
    add_outcome,
    time_after,
)

POLICIES = ("bayes", "model1", "model2", "beta", "random")
_BY_BAYES, _BY_MODEL1, _BY_MODEL2, _BY_BETA, _AT_RANDOM = range(len(POLICIES))
OWN_ONLY = "-own"  # the ending of a policy that takes no advice
# Columns of the totals. EXCESS is the expected number of failures above that of choosing best.
INTERACTIONS, SUCCESSES, EXCESS = range(3)
# Entries of `_MarketState.so_far`.
_OUTCOMES, _CLIENTS = range(2)
# Potential outcomes that are drawn at once. The order of the random draws depends on it.
_BLOCK_OUTCOMES = 100_000
# Turns times pairs in one kernel call, which keeps the call to a fraction of a second.
_WORK_PER_CALL = 10_000_000


class InteractionLog(NamedTuple):
    """An entry per interaction, with rounds, clients and levels counted from 0."""

    round: np.ndarray
    client: np.ndarray
    provider: np.ndarray  # a position in `provider_order`
    level: np.ndarray
    reported: np.ndarray
    chance: np.ndarray
    forecast: np.ndarray


class PlayedRepeat(NamedTuple):
    """What happened in one repeat."""

    totals: np.ndarray  # per round: INTERACTIONS, SUCCESSES, EXCESS
    log: InteractionLog | None
    provider_order: np.ndarray  # the order in which the providers were listed to the clients


class _MarketState(NamedTuple):
    observed: PairStatistics  # what each client saw
    reported: PairStatistics  # what each client told the others
    weights: singh.ReporterWeights
    pairs: np.ndarray  # per client and provider: their pair, or NONE until they have met
    so_far: np.ndarray  # the numbers of _OUTCOMES and of _CLIENTS

    @classmethod
    def empty(cls, clients: int, providers: int, acquainted: np.ndarray) -> _MarketState:
        return cls(
            PairStatistics.empty(clients * providers, providers, ChangeModel()),
            PairStatistics.empty(clients * providers, providers, ChangeModel()),
            singh.ReporterWeights.empty(clients, acquainted),
            np.full((clients, providers), NONE),
            np.zeros(2, np.int64),
        )


class _Turns(NamedTuple):
    """A row for each time that a client chooses. `_take_turns` fills in the last two fields."""

    client: np.ndarray
    levels: np.ndarray  # per provider: the level that it would give, or NONE
    tie_breaks: np.ndarray  # per provider: a random number
    chosen: np.ndarray
    forecast: np.ndarray  # under "bayes": the predicted chance with the chosen provider


def play(task: tuple[str, int], market: MarketEnvironment, seed: int) -> PlayedRepeat:
    """Play one (policy, repeat). Every policy meets the same outcomes. Repeat 0 keeps its log."""
    name, repeat = task
    policy, advised = POLICIES.index(name.removesuffix(OWN_ONLY)), not name.endswith(OWN_ONLY)
    rng = np.random.default_rng([seed, repeat])
    clients, providers = len(market.client_ids), len(market.provider_ids)
    pairs = clients * providers
    # Providers are listed in a random order, so that no policy gains from their positions.
    roles, provider_order = market.roles(rng), rng.permutation(providers)
    if roles.promoted != NONE:
        roles = roles._replace(promoted=int(np.argmax(provider_order == roles.promoted)))
    acquainted = np.triu(rng.random((clients, clients), np.float32) < market.acquainted, 1)
    state = _MarketState.empty(clients, providers, singh.acquaintance_keys(*np.nonzero(acquainted)))
    totals, logs = np.zeros((market.rounds, 3)), []
    for rounds in blocks(market.rounds, max(1, _BLOCK_OUTCOMES // pairs)):
        levels, chances = (array[..., provider_order] for array in market.outcomes(rounds, rng))
        # Each client with a provider on offer has one turn a round, in a random order.
        when, who = np.nonzero((levels != NONE).any(axis=2))
        order = np.lexsort((rng.random(len(who)), when))
        when, who = when[order], who[order]
        levels, chances = np.ascontiguousarray(levels[when, who]), chances[when, who]
        chosen, forecast = np.empty(len(who), np.int64), np.full(len(who), np.nan)
        turns = _Turns(who, levels, rng.random(levels.shape), chosen, forecast)
        for part in blocks(len(who), max(1, _WORK_PER_CALL // pairs)):
            _take_turns(state, policy, advised, roles, _Turns(*(field[part] for field in turns)))
            checkpoint(0)
        level, chance = (array[np.arange(len(who)), chosen] for array in (levels, chances))
        best_chance = np.where(levels != NONE, chances, 0).max(axis=1)
        count = rounds.stop - rounds.start
        totals[rounds, INTERACTIONS] = np.bincount(when, minlength=count)
        totals[rounds, SUCCESSES] = np.bincount(when, level >= FIRST_SUCCESS, count)
        totals[rounds, EXCESS] = np.bincount(when, best_chance - chance, count)
        if repeat == 0:
            reported = np.where(roles.liars[who], HIGH - level, level)
            logs.append(
                InteractionLog(when + rounds.start, who, chosen, level, reported, chance, forecast)
            )
    log = InteractionLog(*map(np.concatenate, zip(*logs, strict=True))) if logs else None
    return PlayedRepeat(totals, log, provider_order)


@kernel
def _take_turns(
    state: _MarketState, policy: int, advised: bool, roles: ClientRoles, turns: _Turns
) -> None:
    """In each turn a client chooses a provider, sees its level and, if `advised`, reports it."""
    observed, reported, weights, pairs, so_far = state
    liars, colluders, promoted = roles
    turn_client, levels, tie_breaks, chosen, forecast = turns
    providers = levels.shape[1]
    by_trust = _BY_MODEL1 <= policy <= _BY_MODEL2
    model = MODEL2 if policy == _BY_MODEL2 else MODEL1
    mean = scores = np.zeros(providers)
    for turn in range(len(turn_client)):
        client, outcomes = turn_client[turn], so_far[_OUTCOMES]
        clients = so_far[_CLIENTS] = max(so_far[_CLIENTS], client + 1)
        own_pairs = pairs[client]
        if policy == _BY_BAYES:
            now = time_after(observed.change_model, outcomes)
            posterior = client_posterior(observed, reported, own_pairs, client, clients, now)
            mean, scores = posterior.mean, posterior.score
        elif by_trust:
            own_weights = singh.weights_of(weights, client, clients, model)
            scores = singh.total_trust(observed, reported, own_pairs, own_weights, model)
        elif policy == _BY_BETA:
            scores = singh.pooled_beta(observed, reported, own_pairs, client)
        provider = chosen[turn] = _best_on_offer(scores, levels[turn], tie_breaks[turn])
        if policy == _AT_RANDOM:
            continue
        if policy == _BY_BAYES:
            forecast[turn] = mean[provider]

        level = np.int64(levels[turn, provider])
        pair = own_pairs[provider] = client * providers + provider
        if by_trust:
            singh.update_weights(weights, reported, client, provider, level)
        add_outcome(observed, pair, client, provider, level, outcomes)
        so_far[_OUTCOMES] += 1
        if not advised:
            continue

        # A colluder who used another provider invents a second report, on the promoted one.
        colludes = colluders[client] and levels[turn, promoted] != NONE
        for invented in range(2 if colludes and provider != promoted else 1):
            subject = promoted if invented else provider
            claimed = HIGH - level if liars[client] else level
            if colludes and subject == promoted:
                claimed = np.int64(HIGH)
            pair = client * providers + subject
            add_outcome(reported, pair, client, subject, claimed, outcomes + invented)
            if by_trust:
                singh.refresh_trust(reported, pair)
            so_far[_OUTCOMES] += invented


@kernel
def _best_on_offer(scores: np.ndarray, levels: np.ndarray, tie_breaks: np.ndarray) -> int:
    """The provider on offer with the highest score, and among equals the highest tie-break."""
    top = -np.inf
    for provider in range(len(scores)):
        if levels[provider] != NONE:
            top = max(top, scores[provider])
    best, highest = 0, -1.0
    for provider in range(len(scores)):
        tied = levels[provider] != NONE and scores[provider] >= top - singh.TIE
        if tied and tie_breaks[provider] > highest:
            best, highest = provider, tie_breaks[provider]
    return best
