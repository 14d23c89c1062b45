"""One client's posterior over its own chance of success with each provider.

The client's chance is a mixture: equal to the provider's, near it, or an outlier unrelated to it.
The client may also be one who fails with half of the providers, or with all of them.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betainc

from bayestrust.core.compiled import fast_kernel
from bayestrust.reputation.bayes.messages import (
    AS_OUTLIER,
    CHANGE_RATE,
    FAILING,
    FAILING_DENSITY,
    OUTLIER_SHARE,
    TYPES,
    ReporterMessages,
    apply_messages,
    change_probability,
    forward,
    propagate_beliefs,
    type_posterior,
)
from bayestrust.reputation.bayes.segments import Segments, collect_segments
from bayestrust.reputation.grid import CELLS, CHANCES, EDGES, mean_product, normalise
from bayestrust.reputation.statistics import NONE, PairStatistics, stay_and_change

# A score is an upper confidence bound: the mean plus up to this many standard deviations.
_EXPLORATION = 1.8
# Where some pairs are outliers, many more are only near their provider. That share rises from 0
# to _MAX_NEAR_SHARE as the share of outliers passes _NEAR_SCALE.
_MAX_NEAR_SHARE, _NEAR_SCALE = 0.9, 0.04
# The prior odds that a client fails with half of the providers, divided by the share of outliers.
_HALF_FAILING_ODDS = 2.0
# Columns of the evidence for each kind of client.
_IF_ORDINARY, _IF_HALF_FAILING, _IF_FAILING = range(3)


def _near_density() -> np.ndarray:
    """The density of a pair's cell (row) given its provider's (column), if it is only near.

    It is a small Laplace step, reflected at both ends, or else Beta(chance, 1 - chance): a provider
    that serves half of its calls well often serves half of its clients well.
    """
    cells, chance = np.arange(CELLS), CHANCES.astype(float)
    steps = [cells[:, None] - image for image in (cells, -1 - cells, 2 * CELLS - 1 - cells)]
    laplace = np.exp(-np.abs(steps) / 2.5).sum(axis=0)
    beta = np.diff(betainc(chance, 1 - chance, EDGES[:, None]), axis=0)
    return 0.35 * laplace / laplace.mean(axis=0) + 0.65 * CELLS * beta


_NEAR_DENSITY = _near_density()
_CHANCE_ROW = CHANCES.astype(float)[None]


class ClientPosterior(NamedTuple):
    """What one client should believe of the providers and of the other clients."""

    density: np.ndarray  # per provider and cell: of the client's chance
    mean: np.ndarray  # per provider
    score: np.ndarray  # per provider: the mean plus a bonus for exploring
    reporter_types: np.ndarray  # per client: P(HONEST), P(INVERTED), P(FAILING)


class _InlierPosterior(NamedTuple):
    """The posterior given that the client's chance is the provider's, or near it."""

    density: np.ndarray  # per provider and cell
    own_likelihood: np.ndarray  # per provider and cell: of the client's own outcomes
    evidence: np.ndarray  # per provider: for the client's own outcomes, in this case
    provider_sd: np.ndarray  # per provider: the standard deviation of the provider's chance


@fast_kernel
def client_posterior(
    observed: PairStatistics,
    reported: PairStatistics,
    own_pairs: np.ndarray,
    client: int,
    clients: int,
    now: float,
) -> ClientPosterior:
    """The posterior at the time `now`. `own_pairs` holds the client's pair with each provider."""
    segments = collect_segments(observed, reported, own_pairs, client)
    messages = propagate_beliefs(segments, own_pairs, client, clients)
    reporter_types = np.empty((clients, TYPES))
    for reporter in range(clients):
        p = type_posterior(messages.type_shares, messages.type_likelihood, reporter)
        for kind in range(TYPES):
            reporter_types[reporter, kind] = p[kind]
    outlier_share = messages.rates[OUTLIER_SHARE]
    near_share = _MAX_NEAR_SHARE * (1 - np.exp(-((outlier_share / _NEAR_SCALE) ** 2)))
    density, own_likelihood, evidence, provider_sd = _inlier_posterior(
        segments, messages, own_pairs, client, now, near_share
    )
    _mix_in_exceptions(density, own_likelihood, evidence, messages)
    mean, score = np.empty(len(own_pairs)), np.empty(len(own_pairs))
    for provider in range(len(own_pairs)):
        mean[provider] = mean_product(density, provider, _CHANCE_ROW, 0)
        # Exploring pays less where what one client learns says little about the others.
        bonus = _EXPLORATION * (1 - near_share**2) * provider_sd[provider]
        score[provider] = mean[provider] + bonus
    return ClientPosterior(density, mean, score, reporter_types)


@fast_kernel
def _inlier_posterior(
    segments: Segments,
    messages: ReporterMessages,
    own_pairs: np.ndarray,
    client: int,
    now: float,
    near_share: float,
) -> _InlierPosterior:
    """Mix the posteriors if the client's chance equals the provider's, and if it is only near."""
    start, reporter, end_time, _, likelihood, prior = segments
    providers = len(own_pairs)
    density, own_likelihood = np.empty((providers, CELLS)), np.empty((providers, CELLS))
    from_others = np.empty((providers, CELLS))  # the provider's chance, given the reports alone
    evidence, provider_sd = np.empty(providers), np.empty(providers)
    for provider in range(providers):
        first, stop = start[provider], start[provider + 1]
        apply_messages(segments, messages, provider, np.int64(-1))
        with_own = forward(segments, messages, provider, client, 1.0, density)
        for cell in range(CELLS):
            own_likelihood[provider, cell], from_others[provider, cell] = 1, density[provider, cell]
        if_equal, own_time = 1.0, 0.0  # the evidence for the client's outcomes; when they end
        if own_pairs[provider] != NONE:
            without_own = forward(segments, messages, provider, client, 0.0, from_others)
            if_equal = np.exp(with_own - without_own)
            for segment in range(first, stop):
                if reporter[segment] == client:
                    stayed, changed = stay_and_change(own_time, end_time[segment])
                    for cell in range(CELLS):
                        carried = stayed * own_likelihood[provider, cell] + changed
                        own_likelihood[provider, cell] = carried * likelihood[segment, cell]
                    # `without_own` took this segment for an outlier, so it holds that factor.
                    as_outlier = messages.emission[segment - first, AS_OUTLIER]
                    if_equal *= as_outlier / normalise(own_likelihood, provider)
                    own_time = end_time[segment]
        apply_messages(segments, messages, provider, np.int64(1))

        # Carry everything forward to now, allowing for a change since the last outcome.
        last_time = end_time[stop - 1] if stop > first else 0.0
        moved = change_probability(last_time, now, messages.rates[CHANGE_RATE])
        stayed, changed = stay_and_change(own_time, now)
        mean = mean_square = 0.0
        for cell in range(CELLS):
            own_likelihood[provider, cell] = stayed * own_likelihood[provider, cell] + changed
            redrawn = moved * prior[provider, cell]
            equal = (1 - moved) * density[provider, cell] + redrawn
            mean += equal * CHANCES[cell] / CELLS
            mean_square += equal * CHANCES[cell] ** 2 / CELLS
            near = (1 - moved) * mean_product(_NEAR_DENSITY, cell, from_others, provider) + redrawn
            density[provider, cell] = (1 - near_share) * if_equal * equal + (
                near_share * near * own_likelihood[provider, cell]
            )
        evidence[provider] = normalise(density, provider)
        provider_sd[provider] = np.sqrt(max(mean_square - mean**2, 0.0))
    return _InlierPosterior(density, own_likelihood, evidence, provider_sd)


@fast_kernel
def _mix_in_exceptions(
    density: np.ndarray,
    own_likelihood: np.ndarray,
    inlier_evidence: np.ndarray,
    messages: ReporterMessages,
) -> None:
    """Average `density` over outlying pairs, and over a client who fails with half or with all."""
    outlier_share, outlier_density = messages.rates[OUTLIER_SHARE], messages.outlier_density
    providers = len(inlier_evidence)
    evidence = np.empty((providers, 3))
    log_ordinary = np.log(1 - messages.type_shares[FAILING])
    log_half_failing = np.log(_HALF_FAILING_ODDS * outlier_share)
    log_failing = np.log(messages.type_shares[FAILING])
    for provider in range(providers):
        inlier = inlier_evidence[provider]
        failing = mean_product(own_likelihood, provider, FAILING_DENSITY, 0)
        outlier = mean_product(own_likelihood, provider, outlier_density, 0)
        evidence[provider, _IF_ORDINARY] = (1 - outlier_share) * inlier + outlier_share * outlier
        evidence[provider, _IF_HALF_FAILING] = (inlier + failing) / 2
        evidence[provider, _IF_FAILING] = failing
        log_ordinary += np.log(evidence[provider, _IF_ORDINARY])
        log_half_failing += np.log(evidence[provider, _IF_HALF_FAILING])
        log_failing += np.log(evidence[provider, _IF_FAILING])
    top = max(log_ordinary, log_half_failing, log_failing)
    p_ordinary, p_half_failing = np.exp(log_ordinary - top), np.exp(log_half_failing - top)
    p_failing = np.exp(log_failing - top)
    for provider in range(providers):
        # The weight of each kind of client, given the other providers only.
        ordinary = p_ordinary / evidence[provider, _IF_ORDINARY]
        each_half = p_half_failing / evidence[provider, _IF_HALF_FAILING] / 2
        all_failing = p_failing / evidence[provider, _IF_FAILING]
        for cell in range(CELLS):
            exception = (
                ordinary * outlier_share * outlier_density[0, cell]
                + (each_half + all_failing) * FAILING_DENSITY[0, cell]
            )
            inlier_weight = (ordinary * (1 - outlier_share) + each_half) * inlier_evidence[provider]
            usual = inlier_weight * density[provider, cell]
            density[provider, cell] = usual + exception * own_likelihood[provider, cell]
        normalise(density, provider)
