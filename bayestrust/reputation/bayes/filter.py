"""Updating the posterior by one outcome after another, in order of time."""

import math
from typing import Any, NamedTuple

import numpy as np

from bayestrust.core.compiled import inline_kernel, kernel
from bayestrust.reputation.bayes.model import (
    APART,
    CAMPAIGN_END,
    JEFFREYS,
    LATER_RING,
    OPENING_RING,
    UNUSUAL,
    Parameters,
    jump_probability,
    suspicion,
)
from bayestrust.reputation.bayes.regimes import (
    FIRST_CAMPAIGN,
    REGIMES,
    Beliefs,
    Cases,
    Cavity,
    cavity_of,
    failing_prior,
    kind_probabilities,
    likelihoods,
    log_mirrored,
    pair_prior,
)
from bayestrust.reputation.outcomes import FIRST_SUCCESS

# A regime that is less probable than this is forgotten.
_NEGLIGIBLE = 1e-12
# One pair's log likelihood ratios stay within this, so that their exponentials are finite.
_MAX_LOG_RATIO = 30.0
_TINY = 1e-300


class _Update(NamedTuple):
    """What a report says within one regime."""

    predicted: float  # the report's probability
    in_ring: float
    # The likelihood of all the pair's reports under each kind of client, divided by their mean.
    if_honest: float
    if_inverted: float
    if_failing: float


@kernel
def advance(beliefs: Beliefs, parameters: Parameters, rows: np.ndarray) -> tuple[float, float]:
    """Take in the rows. Give their log probability, and that of the returning clients' alone."""
    clients, providers, all_regimes, pairs, tallies, totals = beliefs
    everyone = returning = 0.0
    for row in rows:
        client, provider, pair = clients[row.client], providers[row.provider], pairs[row.pair]
        regimes, success = all_regimes[row.provider], row.level >= FIRST_SUCCESS
        if not provider.outcomes:
            provider.first = provider.last = row.time
        wait = row.time - provider.last
        _branch(regimes, provider, parameters, wait, success, not pair.visited)
        kinds = _kinds(parameters, client.inverted - pair.inverted, client.failing - pair.failing)
        total = if_honest = if_inverted = if_failing = 0.0
        for slot in range(REGIMES):
            regime, tally = regimes[slot], tallies[row.pair, slot]
            if not regime.weight:
                continue
            joins = suspicion(client.outcomes) if slot >= FIRST_CAMPAIGN else 0.0
            cavity = cavity_of(regime, tally, pair, parameters, (provider.last, row.time), joins)
            update = _revise(regime, tally, cavity, kinds, parameters, success)
            if joins and regime.born > pair.visited:
                regime.members += update.in_ring
                regime.outsiders += (1 - update.in_ring) * joins
            regime.weight *= update.predicted
            total += regime.weight
            if_honest += regime.weight * update.if_honest
            if_inverted += regime.weight * update.if_inverted
            if_failing += regime.weight * update.if_failing
        for regime in regimes:
            regime.weight = regime.weight / total if regime.weight > _NEGLIGIBLE * total else 0.0

        totals[0].mirrored -= log_mirrored(parameters.inverted, parameters.failing, client)
        inverted, failing = _log_ratio(if_inverted, if_honest), _log_ratio(if_failing, if_honest)
        client.inverted += inverted - pair.inverted
        client.failing += failing - pair.failing
        totals[0].mirrored += log_mirrored(parameters.inverted, parameters.failing, client)

        everyone += math.log(total)
        returning += math.log(total) if client.outcomes else 0.0
        client.outcomes += 1
        provider.outcomes += 1
        pair.inverted, pair.failing, pair.visited = inverted, failing, provider.outcomes
        pair.last = provider.last = row.time
    return everyone, returning


@kernel
def _branch(
    regimes: np.ndarray,
    provider: Any,
    parameters: Parameters,
    wait: float,
    success: bool,
    new_account: bool,
) -> None:
    """Add the regimes that may begin with this outcome: a jump, and with praise a campaign."""
    born = provider.outcomes + 1
    if provider.outcomes:
        jump = jump_probability(parameters, provider.last - provider.first, wait)
        campaign, ring = jump * (1 - jump) * success, LATER_RING
    else:
        _begin(regimes[0], 1.0, parameters.prior_successes, parameters.prior_failures, born)
        jump, campaign, ring = UNUSUAL, parameters.promoted, OPENING_RING
    ended, likeliest = 0.0, 0
    for slot in range(REGIMES):
        regimes[slot].weight *= 1 - jump - campaign
        if slot >= FIRST_CAMPAIGN and new_account:
            ended += CAMPAIGN_END * regimes[slot].weight
            regimes[slot].weight *= 1 - CAMPAIGN_END
        if regimes[slot].weight > regimes[likeliest].weight:
            likeliest = slot
    a, b = regimes[likeliest].a, regimes[likeliest].b
    if campaign:
        # The one that gives way is dropped: campaigns of different ages are nothing alike.
        regime = regimes[FIRST_CAMPAIGN + _weakest(regimes[FIRST_CAMPAIGN:], born)]
        _begin(regime, campaign, a, b, born)
        regime.members, regime.outsiders = ring
    if jump + ended:
        _begin(_vacate(regimes[:FIRST_CAMPAIGN], born), jump + ended, JEFFREYS, JEFFREYS, born)


@kernel
def _begin(regime: Any, weight: float, a: float, b: float, born: int) -> None:
    regime.weight, regime.a, regime.b, regime.born = weight, a, b, born
    regime.faded = 0.0


@kernel
def _weakest(regimes: np.ndarray, now: int) -> int:
    """The regime with the least weight for the square root of its age.

    Young regimes are favoured, as they have had little time to prove themselves. In a steady log
    this spaces the ages geometrically.
    """
    weakest, least = 0, np.inf
    for slot in range(len(regimes)):
        worth = regimes[slot].weight * regimes[slot].weight / (now - regimes[slot].born + 1)
        if worth < least:
            weakest, least = slot, worth
    return weakest


@kernel
def _vacate(regimes: np.ndarray, now: int) -> Any:
    """Free a slot, by merging the weakest regime into the nearest in age."""
    weakest = _weakest(regimes, now)
    heir, nearest, age = weakest, np.inf, now - regimes[weakest].born + 1
    for slot in range(len(regimes)):
        other = now - regimes[slot].born + 1
        ratio = max(other / age, age / other)
        if slot != weakest and ratio < nearest:
            heir, nearest = slot, ratio
    regimes[heir].weight += regimes[weakest].weight
    return regimes[weakest]


@kernel
def _revise(
    regime: Any,
    tally: Any,
    cavity: Cavity,
    kinds: tuple[float, float, float],
    parameters: Parameters,
    success: bool,
) -> _Update:
    """Add a report to a pair's tally, and replace the pair's message to the regime."""
    honest, inverted, failing = kinds
    before, _ = likelihoods(cavity, parameters)
    chances = _next_report(cavity, parameters, success)
    after = Cases(
        before.usual * chances.usual,
        before.apart * chances.apart,
        before.inverted * chances.inverted,
        before.failing * chances.failing,
        before.ring * chances.ring,
    )
    # Praise from a ring says nothing of the kind, so only the older evidence bears on it.
    if_inverted, if_failing = 1.0, 1.0
    if cavity.ring:
        if_inverted, if_failing = math.exp(cavity.inverted), math.exp(cavity.failing)
    free, ring = 1 - cavity.ring, cavity.ring
    prior = Cases(
        free * honest,
        free * honest,
        free * inverted,
        free * failing,
        ring * (honest + inverted * if_inverted + failing * if_failing),
    )
    total = _dot(prior, after) + _TINY
    successes, failures = cavity.successes + success, cavity.failures + (not success)
    posterior = Cases(
        prior.usual * after.usual / total,
        prior.apart * after.apart / total,
        prior.inverted * after.inverted / total,
        prior.failing * after.failing / total,
        prior.ring * after.ring / total,
    )
    a, b = _tilted(cavity.a, cavity.b, successes, failures, posterior, parameters.concentration)
    tally.successes, tally.failures, tally.a, tally.b = (
        successes,
        failures,
        a - cavity.a,
        b - cavity.b,
    )
    tally.faded, tally.ring = cavity.faded, cavity.ring
    tally.inverted, tally.failing = cavity.inverted, cavity.failing
    # With the message as it was rounded, so that taking it out again leaves the cavity.
    regime.a, regime.b, regime.faded = cavity.a + tally.a, cavity.b + tally.b, cavity.faded
    return _Update(
        total / (_dot(prior, before) + _TINY),
        posterior.ring,
        (free * (after.usual + after.apart) + ring * after.ring) / total,
        (free * after.inverted + ring * after.ring * if_inverted) / total,
        (free * after.failing + ring * after.ring * if_failing) / total,
    )


@inline_kernel
def _next_report(cavity: Cavity, parameters: Parameters, success: bool) -> Cases:
    """The probability of the pair's next report, in each case."""
    seen = cavity.successes + cavity.failures
    same = cavity.successes if success else cavity.failures
    pro, con = (cavity.a, cavity.b) if success else (cavity.b, cavity.a)
    usual, opposite = pair_prior(pro, con, parameters.concentration)
    apart, other = pair_prior(pro, con, APART)
    good, bad = failing_prior(cavity)
    return Cases(
        (usual + same) / (usual + opposite + seen),
        (apart + same) / (apart + other + seen),
        (opposite + same) / (usual + opposite + seen),
        ((good if success else bad) + same) / (good + bad + seen),
        1.0 * success,
    )


@inline_kernel
def _tilted(
    a: float, b: float, successes: float, failures: float, cases: Cases, concentration: float
) -> tuple[float, float]:
    """The Beta with the mean and variance of the provider's chance, given a pair's reports.

    One client's n outcomes count as n (concentration + 1) / (concentration + n) independent ones.
    """
    seen = successes + failures
    usual, apart = (concentration + 1) / (concentration + seen), (APART + 1) / (APART + seen)
    mean = spread = 0.0  # E[p] and E[p (1 - p)]
    for weight, more_a, more_b in (
        (cases.usual, usual * successes, usual * failures),
        (cases.apart, apart * successes, apart * failures),
        (cases.inverted, usual * failures, usual * successes),
        (cases.failing + cases.ring, 0.0, 0.0),
    ):
        count = a + more_a + b + more_b
        share = weight * (a + more_a) / count
        mean += share
        spread += share * (b + more_b) / (count + 1)
    count = spread / (mean * (1 - mean) - spread)
    return count * mean, count * (1 - mean)


@inline_kernel
def _kinds(parameters: Parameters, inverted: float, failing: float) -> tuple[float, float, float]:
    return kind_probabilities(parameters.inverted, parameters.failing, inverted, failing)


@inline_kernel
def _dot(left: Cases, right: Cases) -> float:
    honest = left.usual * right.usual + left.apart * right.apart
    return (
        honest
        + left.inverted * right.inverted
        + left.failing * right.failing
        + left.ring * right.ring
    )


@kernel
def _log_ratio(above: float, below: float) -> float:
    return min(max(math.log((above + _TINY) / (below + _TINY)), -_MAX_LOG_RATIO), _MAX_LOG_RATIO)
