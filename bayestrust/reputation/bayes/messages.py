"""Belief propagation between the reporters' types and the providers' chances.

Each provider's chance is a hidden Markov chain along its segments: between two of them it either
stays or is drawn again from the prior. A reporter is of one of three types: HONEST, INVERTED (it
reports the opposite) or FAILING (it fails whoever the provider is). A segment of an honest or
inverted reporter may also be an outlier, whose chance is unrelated to the provider's.

Reporters tie the chains together, so messages pass between chains and types. The shared
parameters are estimated by expectation-maximisation after each sweep over the providers.
"""

from typing import NamedTuple

import numpy as np

from bayestrust.core.compiled import fast_kernel, inline_kernel
from bayestrust.reputation.bayes.segments import Segments
from bayestrust.reputation.grid import CELLS, CHANCES, Int, mean_product, normalise
from bayestrust.reputation.statistics import NONE

# Reporter types: the columns of `type_likelihood` and `to_type`.
HONEST, INVERTED, FAILING = range(3)
TYPES = 3
# Entries of `rates`: the share of segments that are outliers, and a factor on the odds of a change.
OUTLIER_SHARE, CHANGE_RATE = range(2)
# Columns of `emission`. A segment whose likelihood is L emits
# DIRECT L(chance) + MIRRORED L(1 - chance) + CONSTANT. AS_OUTLIER is the evidence for the segment
# as an outlier, and CHANGE is the probability of a change just before it.
DIRECT, MIRRORED, CONSTANT, AS_OUTLIER, CHANGE = range(5)
# Rows of the evidence for each segment: if it reflects its provider, is an outlier, or comes from a
# failing reporter.
_IF_INLIER, _IF_OUTLIER, _IF_FAILING = range(3)

# The first sweep leans only slightly to honesty, so that the client's own outcomes, and not the
# majority, decide which group of reporters tells the truth.
_INITIAL_TYPE_SHARES = np.array([0.6, 0.35, 0.05])
# Priors of the shared parameters, as pseudo-counts.
_PRIOR_REPORTERS = np.array([7.0, 2.5, 0.5])  # of each type
_PRIOR_OUTLIER_SHARE, _PRIOR_SEGMENTS = 0.02, 20.0
_PRIOR_OUTLIERS_PER_CELL = 5.0
_PRIOR_CHANGES = 1.0
# Sweeps end when P(honest) moves by at most _TOLERANCE on average, and the share of outliers
# grows by less than the factor _OUTLIER_GROWTH.
_MAX_SWEEPS, _TOLERANCE, _OUTLIER_GROWTH = 6, 0.02, 1.1
_EM_STEPS = 6

# One row: the density of the chance of a client who fails whoever the provider is.
FAILING_DENSITY = (0.1 + 0.9 * (1 - CHANCES) ** 12 / np.mean((1 - CHANCES) ** 12)).astype(
    np.float32
)[None]


class ReporterMessages(NamedTuple):
    """The messages, the shared parameters, and working space for one provider's chain."""

    type_likelihood: np.ndarray  # per client and type: the product of its segments' messages
    to_type: np.ndarray  # per segment and type: its message to its reporter's type
    type_shares: np.ndarray  # per type: the prior probability
    rates: np.ndarray  # OUTLIER_SHARE, CHANGE_RATE
    outlier_density: np.ndarray  # one row: the density of an outlier's chance
    predicted: np.ndarray  # per segment of the chain and cell: the density given earlier segments
    emission: np.ndarray  # per segment of the chain: DIRECT, MIRRORED, CONSTANT, AS_OUTLIER, CHANGE


@inline_kernel
def propagate_beliefs(
    segments: Segments, own_pairs: np.ndarray, client: int, clients: int
) -> ReporterMessages:
    """Sweep over the providers until the reporters' types settle."""
    start, reporter = segments.start, segments.reporter
    longest = 0
    for provider in range(len(own_pairs)):
        longest = max(longest, start[provider + 1] - start[provider])
    type_likelihood, to_type = np.empty((clients, TYPES)), np.empty((len(reporter), TYPES))
    type_shares, rates = np.empty(TYPES), np.empty(2)
    outlier_density = np.empty((1, CELLS), np.float32)
    predicted, emission = np.empty((longest, CELLS)), np.empty((longest, CHANGE + 1))
    messages = ReporterMessages(
        type_likelihood, to_type, type_shares, rates, outlier_density, predicted, emission
    )
    rates[OUTLIER_SHARE], rates[CHANGE_RATE] = _PRIOR_OUTLIER_SHARE, 1.0
    for cell in range(CELLS):
        outlier_density[0, cell] = 1
    for kind in range(TYPES):
        type_shares[kind] = _INITIAL_TYPE_SHARES[kind]
    p_honest = np.empty(clients)  # after the last sweep; NaN for those who reported nothing
    for other in range(clients):
        p_honest[other] = np.nan
        for kind in range(TYPES):
            type_likelihood[other, kind] = 1.0
    for segment in range(start[0], len(reporter)):
        to_type[segment, HONEST] = to_type[segment, INVERTED] = 1.0
        to_type[segment, FAILING] = mean_product(segments.likelihood, segment, FAILING_DENSITY, 0)
        if reporter[segment] != client:
            p_honest[reporter[segment]] = 0.0
        _multiply_in(type_likelihood, reporter[segment], to_type, segment)
    for _ in range(_MAX_SWEEPS):
        outlier_share = rates[OUTLIER_SHARE]
        _sweep(segments, messages, own_pairs, client)
        moved = _update_type_shares(type_shares, type_likelihood, p_honest)
        if moved <= _TOLERANCE and rates[OUTLIER_SHARE] < _OUTLIER_GROWTH * outlier_share:
            break
    return messages


@fast_kernel
def _normalised(a: float, b: float, c: float) -> tuple[float, float, float]:
    """Scale to sum 1. The floor keeps a product of messages from 0, which no division undoes."""
    scale = 1 / (a + b + c)
    return max(a * scale, 1e-200), max(b * scale, 1e-200), max(c * scale, 1e-200)


@fast_kernel
def type_posterior(
    type_shares: np.ndarray, type_likelihood: np.ndarray, reporter: int
) -> tuple[float, float, float]:
    """P(honest), P(inverted) and P(failing) of one reporter, by Bayes' rule."""
    return _normalised(
        type_shares[HONEST] * type_likelihood[reporter, HONEST],
        type_shares[INVERTED] * type_likelihood[reporter, INVERTED],
        type_shares[FAILING] * type_likelihood[reporter, FAILING],
    )


@fast_kernel
def _multiply_in(
    type_likelihood: np.ndarray, reporter: int, to_type: np.ndarray, segment: int
) -> None:
    """Multiply one segment's message into the likelihood of its reporter's type."""
    honest, inverted, failing = _normalised(
        type_likelihood[reporter, HONEST] * to_type[segment, HONEST],
        type_likelihood[reporter, INVERTED] * to_type[segment, INVERTED],
        type_likelihood[reporter, FAILING] * to_type[segment, FAILING],
    )
    type_likelihood[reporter, HONEST] = honest
    type_likelihood[reporter, INVERTED] = inverted
    type_likelihood[reporter, FAILING] = failing


@fast_kernel
def apply_messages(
    segments: Segments, messages: ReporterMessages, provider: int, power: Int
) -> None:
    """Divide a provider's messages out of the reporters' types (-1), or multiply them back (1)."""
    type_likelihood, to_type = messages.type_likelihood, messages.to_type
    reporter = segments.reporter
    for segment in range(segments.start[provider], segments.start[provider + 1]):
        for kind in range(TYPES):
            type_likelihood[reporter[segment], kind] *= (
                to_type[segment, kind] if power > 0 else 1 / to_type[segment, kind]
            )


@fast_kernel
def change_probability(earlier: float, later: float, factor: float) -> float:
    """The probability of a change between two times: its odds are factor (later / earlier - 1)."""
    gap = factor * (later - earlier)
    return gap / (gap + earlier)


@fast_kernel
def forward(
    segments: Segments,
    messages: ReporterMessages,
    provider: int,
    client: int,
    own_inlier_share: float,
    density: np.ndarray,
) -> float:
    """The forward algorithm on one provider's chain. Returns the log evidence.

    It writes the filtered density into the provider's row of `density`, and fills `predicted` and
    `emission`. The client's own segments reflect the provider with probability `own_inlier_share`.
    """
    start, reporter, end_time, change_factor, likelihood, prior = segments
    type_likelihood, to_type, type_shares, rates, outlier_density, predicted, emission = messages
    outlier_share, change_rate, first = rates[OUTLIER_SHARE], rates[CHANGE_RATE], start[provider]
    scale, time, evidence, log_evidence = 1.0, 0.0, 1.0, 0.0
    for cell in range(CELLS):
        density[provider, cell] = prior[provider, cell]
    for step in range(start[provider + 1] - first):
        segment = first + step
        as_outlier = mean_product(likelihood, segment, outlier_density, 0)
        honest, inverted, failing = type_posterior(type_shares, type_likelihood, reporter[segment])
        direct = np.float32(honest * (1 - outlier_share) + 1e-12)
        mirrored = np.float32(inverted * (1 - outlier_share) + 1e-12)
        constant = np.float32(
            (honest + inverted) * outlier_share * as_outlier + failing * to_type[segment, FAILING]
        )
        if reporter[segment] == client:
            direct, mirrored = np.float32(own_inlier_share), np.float32(0)
            constant = np.float32((1 - own_inlier_share) * as_outlier)
        changed = change_probability(time, end_time[segment], change_rate * change_factor[segment])
        emission[step, DIRECT], emission[step, MIRRORED] = direct, mirrored
        emission[step, CONSTANT], emission[step, AS_OUTLIER] = constant, as_outlier
        emission[step, CHANGE] = changed
        stayed, total, time = (1 - changed) * scale, 0.0, end_time[segment]
        for cell in range(CELLS):
            before = stayed * density[provider, cell] + changed * prior[provider, cell]
            after = before * (
                direct * likelihood[segment, cell]
                + mirrored * likelihood[segment, CELLS - 1 - cell]
                + constant
            )
            predicted[step, cell], density[provider, cell] = before, after
            total += after
        scale = CELLS / total
        evidence *= total / CELLS
        if not 1e-100 < evidence < 1e100:  # Logarithms are slow, so take one only near overflow.
            log_evidence, evidence = log_evidence + np.log(evidence), 1.0
    for cell in range(CELLS):
        density[provider, cell] *= scale
    return log_evidence + np.log(evidence)


@fast_kernel
def _sweep(
    segments: Segments, messages: ReporterMessages, own_pairs: np.ndarray, client: int
) -> None:
    """Forward-backward on every chain, then the M step for the rates and the outliers' density.

    The providers that the client has tried come first, as they show best who tells the truth.
    """
    start, reporter, _, _, likelihood, prior = segments
    type_likelihood, to_type, _, rates, outlier_density, predicted, emission = messages
    outlier_share, providers = rates[OUTLIER_SHARE], len(own_pairs)
    backward = np.empty((providers, CELLS))
    outlier_counts = np.empty(CELLS, np.float32)
    for cell in range(CELLS):
        outlier_counts[cell] = 0
    case_evidence = np.empty((3, len(reporter)), np.float32)
    posterior_changes = prior_changes = 0.0
    for turn in range(2 * providers):  # once for the tried providers, and once for the untried
        provider = turn % providers
        first, count = start[provider], start[provider + 1] - start[provider]
        if (own_pairs[provider] == NONE) == (turn < providers) or not count:
            continue
        apply_messages(segments, messages, provider, np.int64(-1))
        forward(segments, messages, provider, client, 1 - outlier_share, backward)
        stayed_after, changed_after = 0.0, 1.0  # The last segment has no later evidence.
        for step in range(count - 1, -1, -1):
            segment = first + step
            direct = np.float32(emission[step, DIRECT])
            mirrored = np.float32(emission[step, MIRRORED])
            constant = np.float32(emission[step, CONSTANT])
            as_outlier, changed = emission[step, AS_OUTLIER], emission[step, CHANGE]
            # The cavity density is that of the chance given every segment but this one.
            cavity_mass = as_honest = as_inverted = after_change = 0.0
            for cell in range(CELLS):
                later = stayed_after * backward[provider, cell] + changed_after
                cavity = predicted[step, cell] * later
                same, opposite = likelihood[segment, cell], likelihood[segment, CELLS - 1 - cell]
                cavity_mass += cavity
                as_honest += cavity * same
                as_inverted += cavity * opposite
                backward[provider, cell] = later * (direct * same + mirrored * opposite + constant)
                after_change += backward[provider, cell] * prior[provider, cell]
            stayed_after, changed_after = (1 - changed) * CELLS / after_change, changed
            as_honest, as_inverted = as_honest / cavity_mass, as_inverted / cavity_mass
            evidence = direct * as_honest + mirrored * as_inverted + constant
            if step:
                posterior_changes += changed * after_change / (evidence * cavity_mass)
                prior_changes += changed
            inlier_share = 1 - outlier_share
            to_type[segment, HONEST] = inlier_share * as_honest + outlier_share * as_outlier
            to_type[segment, INVERTED] = inlier_share * as_inverted + outlier_share * as_outlier
            _multiply_in(type_likelihood, reporter[segment], to_type, segment)
            if_outlier = (direct + mirrored) * as_outlier / inlier_share
            if_inlier = (direct * as_honest + mirrored * as_inverted) / inlier_share
            case_evidence[_IF_INLIER, segment] = if_inlier
            case_evidence[_IF_OUTLIER, segment] = if_outlier
            case_evidence[_IF_FAILING, segment] = max(constant - outlier_share * if_outlier, 0.0)
            weight = np.float32(outlier_share * if_outlier / (evidence * as_outlier))
            for cell in range(CELLS):
                outlier_counts[cell] += weight * likelihood[segment, cell]
    rates[OUTLIER_SHARE] = _estimate_outlier_share(case_evidence, start[0], outlier_share)
    rates[CHANGE_RATE] = (_PRIOR_CHANGES + posterior_changes) / (
        _PRIOR_CHANGES + prior_changes / rates[CHANGE_RATE]
    )
    for cell in range(CELLS):
        expected = outlier_counts[cell] * outlier_density[0, cell]
        outlier_density[0, cell] = _PRIOR_OUTLIERS_PER_CELL + expected
    normalise(outlier_density, np.int64(0))


@fast_kernel
def _estimate_outlier_share(case_evidence: np.ndarray, first: int, share: float) -> float:
    """EM for the share of outliers with the messages fixed, which costs far less than a sweep."""
    for _ in range(_EM_STEPS):
        outliers = np.float32(_PRIOR_SEGMENTS * _PRIOR_OUTLIER_SHARE)
        not_failing, rate = np.float32(_PRIOR_SEGMENTS), np.float32(share)
        # An unsigned index needs no check for wrapping around, so the loop vectorises.
        for segment in range(np.uint64(first), np.uint64(case_evidence.shape[1])):
            inlier = (np.float32(1) - rate) * case_evidence[_IF_INLIER, segment]
            outlier = rate * case_evidence[_IF_OUTLIER, segment]
            scale = np.float32(1) / (inlier + outlier + case_evidence[_IF_FAILING, segment])
            outliers += outlier * scale
            not_failing += (inlier + outlier) * scale
        share = float(outliers) / float(not_failing)
    return share


@fast_kernel
def _update_type_shares(
    type_shares: np.ndarray, type_likelihood: np.ndarray, p_honest: np.ndarray
) -> float:
    """The M step for the shares of the types. Returns how far `p_honest` moved, on average."""
    honest, inverted = _PRIOR_REPORTERS[HONEST], _PRIOR_REPORTERS[INVERTED]
    failing = _PRIOR_REPORTERS[FAILING]
    moved, reporters = 0.0, 0
    for reporter in range(len(p_honest)):
        if not np.isnan(p_honest[reporter]):
            p = type_posterior(type_shares, type_likelihood, reporter)
            honest, inverted = honest + p[HONEST], inverted + p[INVERTED]
            failing += p[FAILING]
            moved, reporters = moved + abs(p[HONEST] - p_honest[reporter]), reporters + 1
            p_honest[reporter] = p[HONEST]
    type_shares[HONEST], type_shares[INVERTED], type_shares[FAILING] = _normalised(
        honest, inverted, failing
    )
    return moved / max(reporters, 1)
