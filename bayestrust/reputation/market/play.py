"""Playing one repeat of a market, on the kernels that the ledger itself runs."""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol

import numpy as np

from bayestrust.core.compiled import kernel
from bayestrust.core.errors import LimitError
from bayestrust.core.parallel import blocks
from bayestrust.core.tasks import checkpoint
from bayestrust.reputation import bayes, singh
from bayestrust.reputation.book import FIRST_SUCCESS, NONE, Book, enter, reading

POLICIES = ("bayes", "model1", "model2", "beta", "random")
_BAYES, _MODEL1, _MODEL2, _BETA, _RANDOM = range(5)
OWN_ONLY = "-own"
MAX_CLIENTS, MAX_PAIRS, MAX_INTERACTIONS = 5_000, 1_000_000, 10_000_000
# Choices times pairs in one kernel call, which keeps the call to a fraction of a second.
_WORK = 10_000_000


class Cast(NamedTuple):
    """Who misreports in one repeat, and the share of pairs of clients who are acquainted."""

    liars: np.ndarray
    colluders: np.ndarray
    promoted: int
    acquainted: float


class World(Protocol):
    """A simulated market, or a recording of a real one."""

    @property
    def rounds(self) -> int: ...
    @property
    def client_ids(self) -> list[Any]: ...
    @property
    def provider_ids(self) -> list[Any]: ...
    def cast(self, rng: np.random.Generator) -> Cast: ...
    def outcomes(self, rounds: slice, rng: np.random.Generator) -> tuple[np.ndarray, ...]: ...


class Repeat(NamedTuple):
    totals: np.ndarray  # per round: interactions, successes, expected failures above the best's
    log: dict[str, np.ndarray] | None
    seats: np.ndarray  # the order in which the providers were listed


class _State(NamedTuple):
    own: Book  # what each client saw
    told: Book  # what each client told the others
    weights: singh.Weights
    mine: np.ndarray  # per client and provider: their pair, once they have met
    counts: np.ndarray  # outcomes so far, clients so far


def check_size(rounds: int, clients: int, providers: int) -> None:
    for size, limit, what, remedy in (
        (clients, MAX_CLIENTS, "clients", "clients"),
        (clients * providers, MAX_PAIRS, "client-provider pairs", "clients or providers"),
        (clients * rounds, MAX_INTERACTIONS, "interactions in a repeat", "clients or rounds"),
    ):
        if size > limit:
            raise LimitError(f"{size:,} {what} are past the limit of {limit:,}; use fewer {remedy}")


def play(task: tuple[str, int], world: World, seed: int) -> Repeat:
    """One repeat under one policy. Every policy meets the same outcomes; repeat 0 keeps its log."""
    name, repeat = task
    policy, advised = POLICIES.index(name.removesuffix(OWN_ONLY)), not name.endswith(OWN_ONLY)
    rng = np.random.default_rng([seed, repeat])
    clients, providers = len(world.client_ids), len(world.provider_ids)
    pairs = clients * providers
    # Providers are seated at random, so that no policy gains from the order of the list.
    cast, seats = world.cast(rng), rng.permutation(providers)
    promoted = NONE if cast.promoted == NONE else int(np.argmax(seats == cast.promoted))
    known = np.nonzero(np.triu(rng.random((clients, clients), np.float32) < cast.acquainted, 1))
    state = _State(
        Book.empty(pairs, providers),
        Book.empty(pairs, providers),
        singh.Weights.empty(clients, singh.acquaintance_keys(*known)),
        np.full((clients, providers), NONE),
        np.zeros(2, np.int64),
    )
    totals, logs = np.zeros((world.rounds, 3)), []
    for rounds in blocks(world.rounds, max(1, 100_000 // pairs)):
        levels, chances = (cube[..., seats] for cube in world.outcomes(rounds, rng))
        when, who = np.nonzero((levels != NONE).any(axis=2))
        order = np.lexsort((rng.random(len(who)), when))
        when, who = when[order], who[order]
        levels, chances = np.ascontiguousarray(levels[when, who]), chances[when, who]
        luck = rng.random(levels.shape)
        chosen, forecast = np.empty(len(who), np.int64), np.full(len(who), np.nan)
        for part in blocks(len(who), max(1, _WORK // pairs)):
            turns = who[part], levels[part], luck[part], chosen[part], forecast[part]
            _take_turns(state, policy, advised, cast.liars, cast.colluders, promoted, *turns)
            checkpoint(0)
        level, chance = (cube[np.arange(len(who)), chosen] for cube in (levels, chances))
        best = np.where(levels != NONE, chances, 0).max(axis=1)
        for column, values in enumerate((None, level >= FIRST_SUCCESS, best - chance)):
            totals[rounds, column] = np.bincount(when, values, rounds.stop - rounds.start)
        if repeat == 0:
            reported = np.where(cast.liars[who], 3 - level, level)
            logs.append((when + rounds.start, who, chosen, level, reported, chance, forecast))
    names = ("round", "client", "provider", "level", "reported", "chance", "forecast")
    columns = map(np.concatenate, zip(*logs, strict=True))
    return Repeat(totals, dict(zip(names, columns, strict=True)) if logs else None, seats)


@kernel
def _take_turns(
    state: _State,
    policy: int,
    advised: bool,
    liars: np.ndarray,
    colluders: np.ndarray,
    promoted: int,
    who: np.ndarray,
    levels: np.ndarray,
    luck: np.ndarray,
    chosen: np.ndarray,
    forecast: np.ndarray,
) -> None:
    """Each client in `who` chooses, sees that provider's entry of `levels`, and reports."""
    own, told, weights, met, counts = state
    providers, weighs = levels.shape[1], _MODEL1 <= policy <= _MODEL2
    mean = scores = np.zeros(providers)
    for turn in range(len(who)):
        client, now = who[turn], counts[0]
        mine, counts[1] = met[client], max(counts[1], client + 1)
        if policy == _BAYES:
            _, mean, scores, _ = bayes.posterior(own, told, mine, client, counts[1], reading(now))
        elif weighs:
            row = singh.weights_of(weights, client, counts[1], policy - _MODEL1)
            scores = singh.total_trust(own, told, mine, row, policy - _MODEL1)
        elif policy == _BETA:
            scores = singh.pooled_beta(own, told, mine, client)
        provider = chosen[turn] = _best(scores, levels[turn], luck[turn])
        if policy == _RANDOM:
            continue
        if policy == _BAYES:
            forecast[turn] = mean[provider]
        level = np.int64(levels[turn, provider])
        pair = mine[provider] = client * providers + provider
        if weighs:
            singh.learn_weights(weights, told, client, provider, level)
        enter(own, pair, client, provider, level, now)
        counts[0] += 1
        if not advised:
            continue
        colludes = colluders[client] and levels[turn, promoted] != NONE
        for report in range(2 if colludes and provider != promoted else 1):
            about = promoted if report else provider
            said = 3 if colludes and about == promoted else 3 - level if liars[client] else level
            enter(told, client * providers + about, client, about, said, now + report)
            if weighs:
                singh.refresh_trust(told, client * providers + about)
            counts[0] += report


@kernel
def _best(scores: np.ndarray, levels: np.ndarray, luck: np.ndarray) -> int:
    """The provider on offer with the highest score, ties going to the luckiest."""
    top = -np.inf
    for provider in range(len(scores)):
        if levels[provider] != NONE:
            top = max(top, scores[provider])
    best, luckiest = 0, -1.0
    for provider in range(len(scores)):
        tied = levels[provider] != NONE and scores[provider] >= top - singh.TIE
        if tied and luck[provider] > luckiest:
            best, luckiest = provider, luck[provider]
    return best
