"""One client's chance with one provider: a mixture of Beta distributions."""

import math
from typing import Any, NamedTuple

import numpy as np

from bayestrust.core.compiled import kernel
from bayestrust.reputation.bayes.model import (
    APART,
    JEFFREYS,
    UNUSUAL,
    Parameters,
    jump_probability,
)
from bayestrust.reputation.bayes.regimes import (
    REGIMES,
    Beliefs,
    Cavity,
    cavity_of,
    failing_prior,
    kind_probabilities,
    likelihoods,
    log_mirrored,
    pair_prior,
)

# A mixture has a row for each regime, and for a jump since the last outcome, in each of four cases.
PARTS = 4 * (REGIMES + 1)
WEIGHT, A, B = range(3)
# Parts that weigh less than this are left out.
_NEGLIGIBLE = 1e-6
# The filter commits to which group of clients is the honest one, and may be wrong: about everyone,
# or about those who use one provider. Each has at least this probability, times the share of
# inverted clients. So a client's own outcomes can overrule a majority.
_WRONG_WAY = 0.08


class Asker(NamedTuple):
    """The client whose view is taken, and how its outcomes relate to its reports."""

    client: int  # one with no outcomes, for a newcomer
    inverts: bool = False
    # With this provider the reports are invented, and these are the true outcomes.
    praised: int = -1
    successes: float = 0.0
    failures: float = 0.0


@kernel
def forecast(
    beliefs: Beliefs,
    parameters: Parameters,
    asker: Asker,
    providers: np.ndarray,
    pairs: np.ndarray,
    now: float,
) -> np.ndarray:
    """By provider and part, the WEIGHT, A and B of the asker's chance. `pairs` are the asker's.

    The asker knows its own outcomes to be true. For it, "inverted" is the case that the posterior
    has everything the wrong way round, having taken the liars for the honest.
    """
    mixtures, client = np.zeros((len(providers), PARTS, 3)), beliefs.clients[asker.client]
    mirrored = p_mirrored(beliefs, parameters, client)
    mirrored = (1 - mirrored if asker.inverts else mirrored) * (1 - parameters.failing)
    for place in range(len(providers)):
        provider, pair = beliefs.providers[providers[place]], beliefs.pairs[pairs[place]]
        inverted, failing = client.inverted - pair.inverted, client.failing - pair.failing
        as_reporter = kind_probabilities(parameters.inverted, parameters.failing, inverted, failing)
        same, opposite, fails = kind_probabilities(mirrored, parameters.failing, inverted, failing)
        moved = _WRONG_WAY * parameters.inverted * (same - opposite)
        as_asker = (same - moved, opposite + moved, fails)
        invented, mixture = providers[place] == asker.praised, mixtures[place]
        wait, jump = now - provider.last, UNUSUAL
        if provider.outcomes:
            jump = jump_probability(parameters, provider.last - provider.first, wait)
        for slot in range(REGIMES + 1):
            weight, a, b = jump, JEFFREYS, JEFFREYS
            if slot < REGIMES and not provider.outcomes:
                weight = (1 - jump) * (slot == 0)
                a, b = parameters.prior_successes, parameters.prior_failures
            cavity = Cavity(a, b, 0.0, 0.0, 0.0, 0.0, pair.inverted, pair.failing)
            if slot < REGIMES and provider.outcomes:
                regime, tally = (
                    beliefs.regimes[providers[place], slot],
                    beliefs.tallies[pairs[place], slot],
                )
                weight = (1 - jump) * regime.weight
                if weight:
                    cavity = cavity_of(regime, tally, pair, parameters, (provider.last, now), 0.0)
            if not weight:
                continue
            # The weight holds the asker's reports as anyone's. Exchange them for the truth.
            log_weight = math.log(weight) - _log_reported(cavity, as_reporter, parameters)
            if invented:
                own = (asker.successes, asker.failures) if slot < REGIMES else (0.0, 0.0)
                cavity = Cavity(cavity.a, cavity.b, 0.0, own[0], own[1], 0.0, 0.0, 0.0)
            _fill(mixture, 4 * slot, log_weight, cavity, as_asker, parameters)
        _normalise(mixture, asker.inverts)
    return mixtures


@kernel
def p_mirrored(beliefs: Beliefs, parameters: Parameters, client: Any) -> float:
    """The probability, from the other clients alone, that those taken for inverted are honest."""
    share = parameters.inverted
    others = beliefs.totals[0].mirrored - log_mirrored(share, parameters.failing, client)
    # The first reporter set the direction, and no likelihood ratio holds its prior odds.
    odds, least = share / (1 - share) * math.exp(min(others, 50.0)), _WRONG_WAY * share
    return least + (1 - 2 * least) * odds / (1 + odds)


@kernel
def _log_reported(
    cavity: Cavity, kinds: tuple[float, float, float], parameters: Parameters
) -> float:
    """The log likelihood of a pair's reports, as the filter saw them."""
    (honest, inverted, failing), (cases, top) = kinds, likelihoods(cavity, parameters)
    free = (
        honest * (cases.usual + cases.apart) + inverted * cases.inverted + failing * cases.failing
    )
    older = honest + inverted * math.exp(cavity.inverted) + failing * math.exp(cavity.failing)
    return top + math.log((1 - cavity.ring) * free + cavity.ring * older * cases.ring)


@kernel
def _fill(
    mixture: np.ndarray,
    start: int,
    log_weight: float,
    cavity: Cavity,
    kinds: tuple[float, float, float],
    parameters: Parameters,
) -> None:
    """Write one regime's four parts, with the logs of their weights."""
    cases, top = likelihoods(cavity, parameters)
    a, b = pair_prior(cavity.a, cavity.b, parameters.concentration)
    for part, (weight, prior) in enumerate(
        (
            (kinds[0] * cases.usual, (a, b)),
            (kinds[0] * cases.apart, pair_prior(cavity.a, cavity.b, APART)),
            (kinds[1] * cases.inverted, (b, a)),
            (kinds[2] * cases.failing, failing_prior(cavity)),
        ),
        start,
    ):
        mixture[part, WEIGHT] = log_weight + top + np.log(weight)
        mixture[part, A], mixture[part, B] = prior[0] + cavity.successes, prior[1] + cavity.failures


@kernel
def _normalise(mixture: np.ndarray, inverts: bool) -> None:
    """Turn log weights into weights that sum to 1. Parts that were not written get none."""
    top, total = -np.inf, 0.0
    for part in range(PARTS):
        if mixture[part, A]:
            top = max(top, mixture[part, WEIGHT])
    for part in range(PARTS):
        weight = math.exp(mixture[part, WEIGHT] - top) if mixture[part, A] else 0.0
        mixture[part, WEIGHT] = weight if weight > _NEGLIGIBLE else 0.0
        total += mixture[part, WEIGHT]
    for part in range(PARTS):
        mixture[part, WEIGHT] /= total
        if inverts:
            mixture[part, A], mixture[part, B] = mixture[part, B], mixture[part, A]
