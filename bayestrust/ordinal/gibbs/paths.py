"""The conditionals of biases that move in time.

At each of its visits, an entity's bias is

    initial bias + random walk + effect of that day + age slope * log age + level of the period

where only users have the effect of the day and the level. The first three form a linear Gaussian
chain. A backward pass reduces it to a likelihood of the initial bias, which is then drawn like any
other dimension, and a forward pass draws the rest.
"""

from __future__ import annotations

import math

import numpy as np
from numpy import float32 as f32
from numpy.random import Generator

from bayestrust.core.compiled import fast_kernel, inline_kernel, kernel
from bayestrust.ordinal.drift.timeline import Timeline, age_covariate, period_of
from bayestrust.ordinal.gibbs.factors import (
    PRECISION,
    WEIGHTED_MEAN,
    dimension_likelihood,
    draw_dimension,
    prior_of,
    slope_of,
    subtract_move,
)
from bayestrust.ordinal.gibbs.slice_sampler import log_normal, slice_step
from bayestrust.ordinal.gibbs.state import ChainState, LatentScores, PathState, SideState, SweepPlan
from bayestrust.ordinal.gibbs.trend import draw_trend, trend_likelihood
from bayestrust.ordinal.observed import ITEMS, USERS, Visits
from bayestrust.ordinal.priors import (
    AGE_SLOPE,
    BIAS,
    DAILY,
    LEVEL,
    SENSITIVITY,
    WALK,
    Hyperpriors,
    LogNormal,
)

TOTAL = 2  # the row of `PathState.value` that holds the whole bias, after `WALK` and `DAILY`


def blank_paths(visits: Visits, span: int, period: np.ndarray, sd: np.ndarray) -> PathState:
    periods = int(period.max(initial=0)) + 1
    return PathState(
        visit=visits.of_rating,
        start=visits.start,
        gap=(visits.gap / span).astype(f32),
        age=age_covariate(visits.age, span),
        period=period.astype(np.int32),
        period_gap=np.zeros(periods),
        value=np.zeros((3, len(visits.day)), f32),
        trend=np.zeros(periods + 1),
        sd=sd,
    )


def initial_paths(timeline: Timeline, state: ChainState) -> tuple[PathState, PathState]:
    """Paths that stay at the initial biases. Their sds are views of those in `state`."""
    of_users, of_items = timeline.visits
    period, no_period = period_of(timeline.period_start, of_users.day), 0 * of_items.day
    users = blank_paths(of_users, timeline.span, period, state.drift_sd[: LEVEL + 1])
    items = blank_paths(of_items, timeline.span, no_period, state.drift_sd[LEVEL + 1 :])
    users.period_gap[1:] = np.diff(timeline.period_day) / timeline.span
    users.value[TOTAL] = state.users.value[BIAS, of_users.entity]
    items.value[TOTAL] = state.items.value[BIAS, of_items.entity]
    return users, items


def rescale_paths(paths: PathState, multiplier: float) -> None:
    for values in (paths.value, paths.trend, paths.sd):
        values *= multiplier


@inline_kernel
def _add_noise(precision: float, weighted: float, variance: float) -> tuple[float, float, float]:
    """A normal likelihood of x + noise, as one of x, and the share of precision left."""
    left = 1 / (1 + variance * precision)
    return left * precision, left * weighted, left


@fast_kernel
def _variances(sd: np.ndarray) -> tuple[float, float]:
    return sd[WALK] ** 2, sd[DAILY] ** 2 if len(sd) > DAILY else 0.0


@fast_kernel
def _log_evidence(log_sd: float, given: tuple) -> float:
    """The log density of one log sd, with the initial biases, walks and days integrated out."""
    which, paths, likelihood, prior_mean, prior_sd, prior = given
    walk, daily = _variances(paths.sd)
    walk, daily = (math.exp(2 * log_sd), daily) if which == WALK else (walk, math.exp(2 * log_sd))
    start, gap = paths.start, paths.gap
    squares, log_left, left = 0.0, 0.0, 1.0
    for entity in range(len(prior_mean)):
        precision = weighted = 0.0
        for v in range(start[entity + 1] - 1, start[entity] - 1, -1):
            own_precision = likelihood[PRECISION, v]
            own = likelihood[WEIGHTED_MEAN, v] - own_precision * prior_mean[entity]
            day_precision, day, day_left = _add_noise(own_precision, own, daily)
            variance = walk * gap[v] if v > start[entity] else prior_sd**2
            joint = weighted + day
            precision, weighted, walk_left = _add_noise(precision + day_precision, joint, variance)
            squares += daily * own * day + variance * joint * weighted
            left *= day_left * walk_left
            # One logarithm serves many visits.
            if left < 1e-200:
                log_left, left = log_left + math.log(left), 1.0
    return (squares + log_left + math.log(left)) / 2 + log_normal(log_sd, prior)


@fast_kernel
def _draw_sds(
    side: SideState, paths: PathState, likelihood: np.ndarray, prior: LogNormal, rng: Generator
) -> None:
    """The sds of the walk and of a day's effect | the visits' likelihoods."""
    for which in range(min(len(paths.sd), DAILY + 1)):
        given = which, paths, likelihood, side.prior_mean[BIAS], side.prior_sd[BIAS], prior
        start, size = math.log(paths.sd[which]), 1 + len(paths.gap) // 10
        paths.sd[which] = math.exp(slice_step(_log_evidence, start, given, size, rng))


@fast_kernel
def _backward(paths: PathState, likelihood: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What a visit and the later ones say of the walk there; and of each entity's initial bias."""
    walk, daily = _variances(paths.sd)
    start, later = paths.start, np.empty_like(likelihood)
    initial = np.empty((2, len(start) - 1), f32)
    for entity in range(len(start) - 1):
        precision = weighted = 0.0
        for v in range(start[entity + 1] - 1, start[entity] - 1, -1):
            own = _add_noise(likelihood[PRECISION, v], likelihood[WEIGHTED_MEAN, v], daily)
            precision, weighted = precision + own[PRECISION], weighted + own[WEIGHTED_MEAN]
            later[PRECISION, v], later[WEIGHTED_MEAN, v] = precision, weighted
            precision, weighted, _ = _add_noise(precision, weighted, walk * paths.gap[v])
        initial[PRECISION, entity], initial[WEIGHTED_MEAN, entity] = precision, weighted
    return later, initial


@fast_kernel
def _forward(
    side: SideState, paths: PathState, likelihood: np.ndarray, later: np.ndarray, rng: Generator
) -> np.ndarray:
    """The walks and the days' effects | the initial biases. Returns the change at each visit.

    `side.expected` moves on from the initial bias to the last visit.
    """
    walk, daily = _variances(paths.sd)
    value, change = paths.value, np.empty(len(paths.gap), f32)
    for entity in range(len(paths.start) - 1):
        initial = side.value[BIAS, entity]
        position, expected = float(initial), float(side.expected[BIAS, entity])
        for v in range(paths.start[entity], paths.start[entity + 1]):
            variance = walk * paths.gap[v]
            if variance > 0:
                _, pull, left = _add_noise(later[PRECISION, v], later[WEIGHTED_MEAN, v], variance)
                step = math.sqrt(variance * left) * rng.standard_normal()
                position = left * position + variance * pull + step
                expected = left * expected + variance * pull
            day = 0.0
            if daily > 0:
                rest = likelihood[WEIGHTED_MEAN, v] - likelihood[PRECISION, v] * position
                _, pull, left = _add_noise(likelihood[PRECISION, v], rest, daily)
                day = daily * pull + math.sqrt(daily * left) * rng.standard_normal()
            total = position + day + _trend_at(paths, v)
            change[v] = total - value[TOTAL, v]
            value[WALK, v], value[DAILY, v], value[TOTAL, v] = position - initial, day, total
        side.expected[BIAS, entity] = expected
    return change


@inline_kernel
def _trend_at(paths: PathState, visit: int) -> float:
    return paths.trend[paths.period[visit]] + paths.trend[AGE_SLOPE] * paths.age[visit]


@kernel
def draw_path(
    scores: LatentScores,
    sides: tuple[SideState, SideState],
    paths: PathState,
    priors: Hyperpriors,
    plan: SweepPlan,
    rng: Generator,
) -> None:
    """The first of `sides`: its biases at every visit, and if `plan.shared` their priors."""
    own, other = sides
    slope = slope_of(own, other, BIAS)
    still = slope, np.zeros(len(paths.gap), f32)
    total = paths.value[TOTAL]
    likelihood = dimension_likelihood(scores, paths.visit, other.code, total, slope, still)
    if plan.shared:
        information, score = trend_likelihood(own, paths, likelihood, _variances(paths.sd)[DAILY])
        draw_trend(paths, information, score, priors.drift, rng)
    for v in range(len(total)):
        likelihood[WEIGHTED_MEAN, v] -= likelihood[PRECISION, v] * _trend_at(paths, v)
    if plan.drift_sds:
        _draw_sds(own, paths, likelihood, priors.drift, rng)
    later, initial = _backward(paths, likelihood)
    # Over-relaxing needs a current value, and the steps above have integrated that out.
    step = SweepPlan(plan.shared, 0.0 if plan.shared else plan.relaxation, False)
    draw_dimension(own, BIAS, initial, prior_of(BIAS, 1.0, priors), step, rng)
    change = _forward(own, paths, likelihood, later, rng)
    subtract_move(scores, paths.visit, other.code, (slope, change))


@kernel
def _draw_sensitivity(
    state: ChainState, items: PathState, priors: Hyperpriors, plan: SweepPlan, rng: Generator
) -> None:
    """The users' sensitivity, which multiplies an item's bias at the time of the rating."""
    users, scores, slope = state.users, state.scores, items.value[TOTAL]
    value, still = users.value[SENSITIVITY], (slope, np.zeros(len(users.degree), f32))
    likelihood = dimension_likelihood(scores, users.code, items.visit, value, slope, still)
    prior = prior_of(SENSITIVITY, state.amplitude[0], priors)
    change = draw_dimension(users, SENSITIVITY, likelihood, prior, plan, rng)
    subtract_move(scores, users.code, items.visit, (slope, change))


@fast_kernel
def _add_offset(offset: np.ndarray, side: SideState, paths: PathState, sign: float) -> None:
    total, initial = paths.value[TOTAL], side.value[BIAS]
    for n in range(len(offset)):
        offset[n] += f32(sign) * (total[paths.visit[n]] - initial[side.code[n]])


@kernel
def draw_moving_biases(
    state: ChainState,
    paths: tuple[PathState, PathState],
    priors: Hyperpriors,
    plan: SweepPlan,
    rng: Generator,
) -> None:
    """Both sides' biases and the sensitivity: the dimensions that `sweep` then leaves out."""
    sides = state.users, state.items
    for side, other in ((USERS, ITEMS), (ITEMS, USERS)):
        _add_offset(state.offset, sides[side], paths[side], -1.0)
        draw_path(state.scores, (sides[side], sides[other]), paths[side], priors, plan, rng)
        _add_offset(state.offset, sides[side], paths[side], 1.0)
        state.age_slopes[side] = paths[side].trend[AGE_SLOPE]
    if len(state.users.value) > SENSITIVITY:
        _draw_sensitivity(state, paths[ITEMS], priors, plan, rng)
