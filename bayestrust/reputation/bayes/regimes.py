"""The posterior's records, and one pair's place in one regime.

A regime is a hypothesis about a provider: that it last jumped, or that a campaign for it began, at
a certain outcome. Within a regime the provider's chance has a Beta posterior, whose two counts are
the sum of the prior's and of a message from each pair (expectation propagation).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayestrust.core.compiled import inline_kernel, kernel
from bayestrust.reputation.bayes.model import (
    APART,
    FAILING,
    FAILING_GETS,
    JEFFREYS,
    Parameters,
)
from bayestrust.reputation.rows import StateLayout

# A provider keeps so many regimes. Those from FIRST_CAMPAIGN on are campaigns.
REGIMES, FIRST_CAMPAIGN = 8, 6
# Counts of a Beta distribution stay above this when a message is taken out.
_LEAST_COUNT = 0.05

REGIME = np.dtype(
    [
        ("weight", "f8"),  # its posterior probability
        ("a", "f8"),  # the Beta posterior of the provider's chance
        ("b", "f8"),
        ("faded", "f8"),  # the log of the share of its first evidence that drift has left
        ("members", "f8"),  # in a campaign: the Beta posterior of its ring's share
        ("outsiders", "f8"),
        ("born", "i8"),  # the provider's outcome with which it began, counted from 1
    ]
)
# What a pair has reported within one regime.
TALLY = np.dtype(
    [
        ("successes", "f4"),
        ("failures", "f4"),
        ("a", "f4"),  # its message to the regime
        ("b", "f4"),
        ("faded", "f4"),  # the regime's, at the pair's last outcome
        ("ring", "f4"),  # the prior probability that the client is in the campaign's ring
        ("inverted", "f4"),  # what the pair's older outcomes say of its client, as in CLIENT
        ("failing", "f4"),
    ]
)
# `inverted` and `failing` are log likelihood ratios of those kinds against an honest client.
CLIENT = np.dtype([("inverted", "f8"), ("failing", "f8"), ("outcomes", "i8")])
PROVIDER = np.dtype([("first", "f8"), ("last", "f8"), ("outcomes", "i8")])
# `visited` is the provider's number of outcomes at the pair's last, and `last` is its time.
PAIR = np.dtype([("inverted", "f8"), ("failing", "f8"), ("last", "f8"), ("visited", "i8")])
TOTALS = np.dtype([("mirrored", "f8")])  # the sum of `log_mirrored` over the clients


class Beliefs(NamedTuple):
    """The posterior after some outcomes."""

    clients: np.ndarray
    providers: np.ndarray
    regimes: np.ndarray  # per provider and regime
    pairs: np.ndarray
    tallies: np.ndarray  # per pair and regime
    totals: np.ndarray


LAYOUT = StateLayout(
    Beliefs,
    (
        ("client", CLIENT),
        ("provider", PROVIDER),
        ("provider", np.dtype((REGIME, (REGIMES,)))),
        ("pair", PAIR),
        ("pair", np.dtype((TALLY, (REGIMES,)))),
        (None, TOTALS),
    ),
)


class Cavity(NamedTuple):
    """A regime as it is now, without one pair's message, and that pair's tally."""

    a: float
    b: float
    faded: float
    successes: float
    failures: float
    ring: float
    inverted: float
    failing: float


class Cases(NamedTuple):
    """A number for each account of a pair's reports."""

    usual: float  # honest, and served as clients are
    apart: float  # honest, and served apart
    inverted: float
    failing: float
    ring: float  # praise, whatever happened


@kernel
def cavity_of(
    regime: Any,
    tally: Any,
    pair: Any,
    parameters: Parameters,
    clock: tuple[float, float],
    joins: float,
) -> Cavity:
    """`clock` is the time of the provider's last outcome, and now. Only campaigns have `joins`."""
    drift, now, wait = parameters.drift, clock[1], clock[1] - clock[0]
    # Drift adds to the variance, 1 / (a + b + 1), which scales all evidence down alike.
    kept = 1 / (1 + (regime.a + regime.b + 1) * drift * wait)
    a, b = JEFFREYS + kept * (regime.a - JEFFREYS), JEFFREYS + kept * (regime.b - JEFFREYS)
    faded = regime.faded + math.log(kept) if kept < 1 else regime.faded
    if regime.born > pair.visited:
        ring = joins * regime.members / (regime.members + regime.outsiders) if joins else 0.0
        return Cavity(a, b, faded, 0.0, 0.0, ring, pair.inverted, pair.failing)
    kept = math.exp(min(faded - tally.faded, 0.0)) if drift else 1.0
    moved = (drift + parameters.pair_drift) * (now - pair.last)
    own = min(kept, 1 / (1 + (tally.successes + tally.failures) * moved))
    return Cavity(
        max(a - kept * tally.a, _LEAST_COUNT),
        max(b - kept * tally.b, _LEAST_COUNT),
        faded,
        own * tally.successes,
        own * tally.failures,
        np.float64(tally.ring),
        own * tally.inverted + (1 - own) * pair.inverted,
        own * tally.failing + (1 - own) * pair.failing,
    )


@inline_kernel
def pair_prior(a: float, b: float, concentration: float) -> tuple[float, float]:
    """The Beta with the mean and variance of a pair's chance, if its provider's is Beta(a, b)."""
    shrink = concentration / (concentration + a + b + 1)
    return shrink * a, shrink * b


@inline_kernel
def failing_prior(cavity: Cavity) -> tuple[float, float]:
    """The Beta distribution of a failing client's chance."""
    mean = FAILING_GETS * cavity.a / (cavity.a + cavity.b)
    return FAILING * mean, FAILING * (1 - mean)


@kernel
def likelihoods(cavity: Cavity, parameters: Parameters) -> tuple[Cases, float]:
    """Of a pair's reports in each case, divided by the largest; and the log of that divisor."""
    successes, failures = cavity.successes, cavity.failures
    usual = apart = inverted = failing = 0.0
    if successes + failures:
        a, b = pair_prior(cavity.a, cavity.b, parameters.concentration)
        usual = _log_beta_binomial(a, b, successes, failures)
        inverted = _log_beta_binomial(b, a, successes, failures)
        apart = _log_beta_binomial(*pair_prior(cavity.a, cavity.b, APART), successes, failures)
        failing = _log_beta_binomial(*failing_prior(cavity), successes, failures)
    inverted, failing = inverted + cavity.inverted, failing + cavity.failing
    ring = 0.0 if cavity.ring and not failures else -np.inf
    top = max(usual, apart, inverted, failing, ring)
    scaled = Cases(
        (1 - parameters.apart) * math.exp(usual - top),
        parameters.apart * math.exp(apart - top),
        math.exp(inverted - top),
        math.exp(failing - top),
        math.exp(ring - top),
    )
    return scaled, top


@kernel
def kind_probabilities(
    inverted_share: float, failing_share: float, inverted: float, failing: float
) -> tuple[float, float, float]:
    """P(honest), P(inverted) and P(failing), from their shares and log likelihood ratios."""
    inverted = inverted_share * math.exp(min(max(inverted, -50.0), 50.0))
    failing = failing_share * math.exp(min(max(failing, -50.0), 50.0))
    honest = 1 - inverted_share - failing_share
    total = honest + inverted + failing
    return honest / total, inverted / total, failing / total


@kernel
def log_mirrored(inverted_share: float, failing_share: float, client: Any) -> float:
    """The log likelihood ratio of a client's reports, were every chance p really 1 - p."""
    honest, inverted, failing = kind_probabilities(
        inverted_share, failing_share, client.inverted, client.failing
    )
    odds = inverted_share / (1 - inverted_share - failing_share)
    return math.log(honest * odds + inverted / odds + failing)


@kernel
def _log_beta_binomial(a: float, b: float, successes: float, failures: float) -> float:
    rising = _log_rising(a, successes) + _log_rising(b, failures)
    return rising - _log_rising(a + b, successes + failures)


@kernel
def _log_rising(x: float, n: float) -> float:
    """log(Gamma(x + n) / Gamma(x)), by Stirling's series, in a third of the time of two lgammas."""
    if n == 0:
        return 0.0
    if n == 1:
        return math.log(x)
    ratio = 1.0
    while x < 3:
        ratio *= x / (x + n)
        x += 1
    end = x + n
    series = (1 / end - 1 / x) / 12 - (1 / end**3 - 1 / x**3) / 360
    logs = (x - 0.5) * math.log(end / x) + n * (math.log(end) - 1) + series
    return logs if ratio == 1 else logs + math.log(ratio)
