"""Playing one repeat of a market under one policy, on the kernels that the ledger itself runs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayestrust.core.parallel import blocks
from bayestrust.reputation import singh
from bayestrust.reputation.market.environment import MarketEnvironment
from bayestrust.reputation.market.players import Turns, player_of
from bayestrust.reputation.outcomes import FIRST_SUCCESS, HIGH
from bayestrust.reputation.rows import NONE

POLICIES = ("bayes", "model1", "model2", "beta", "random")
OWN_ONLY = "-own"  # the ending of a policy that takes no advice
# Columns of the totals. EXCESS is the expected number of failures above that of choosing best.
INTERACTIONS, SUCCESSES, EXCESS = range(3)
# Potential outcomes that are drawn at once. The order of the random draws depends on it.
_BLOCK_OUTCOMES = 100_000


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


def play(task: tuple[str, int], market: MarketEnvironment, seed: int) -> PlayedRepeat:
    """Play one (policy, repeat). Every policy meets the same outcomes. Repeat 0 keeps its log."""
    name, repeat = task
    policy, advised = name.removesuffix(OWN_ONLY), not name.endswith(OWN_ONLY)
    rng = np.random.default_rng([seed, repeat])
    clients, providers = len(market.client_ids), len(market.provider_ids)
    pairs = clients * providers
    # Providers are listed in a random order, so that no policy gains from their positions.
    roles, provider_order = market.roles(rng), rng.permutation(providers)
    if roles.promoted != NONE:
        roles = roles._replace(promoted=int(np.argmax(provider_order == roles.promoted)))
    acquainted = np.triu(rng.random((clients, clients), np.float32) < market.acquainted, 1)
    keys = singh.acquaintance_keys(*np.nonzero(acquainted))
    take_turns = player_of(policy, advised, roles, providers, keys)
    totals, logs = np.zeros((market.rounds, 3)), []
    for rounds in blocks(market.rounds, max(1, _BLOCK_OUTCOMES // pairs)):
        levels, chances = (array[..., provider_order] for array in market.outcomes(rounds, rng))
        # Each client with a provider on offer has one turn a round, in a random order.
        when, who = np.nonzero((levels != NONE).any(axis=2))
        order = np.lexsort((rng.random(len(who)), when))
        when, who = when[order], who[order]
        levels, chances = np.ascontiguousarray(levels[when, who]), chances[when, who]
        chosen, forecast = np.empty(len(who), np.int64), np.full(len(who), np.nan)
        # The turns of a round are spread evenly over one unit of time.
        starts = np.searchsorted(when, when)
        time = rounds.start + when + (np.arange(len(who)) - starts) / np.bincount(when)[when]
        take_turns(Turns(time, who, levels, rng.random(levels.shape), chosen, forecast))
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
