"""The conditionals of the rating model, one function each. All update their state in place."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import float32 as f32
from numpy.random import Generator

from bayestrust.core.compiled import fast_kernel, inline_kernel, kernel
from bayestrust.ordinal import fastmath
from bayestrust.ordinal.gibbs.state import ChainState, LatentScores, SideState, SweepPlan
from bayestrust.ordinal.priors import SENSITIVITY, Hyperpriors, LogNormal
from bayestrust.ordinal.truncated import in_lower_tail

_BLOCK = 2048
# Perfectly predictable ratings drive precisions to either extreme, and out of single precision.
_PRECISION_BOUND = 1e4

# A change in one term of the means: a factor per partner, times a factor per member.
type Move = tuple[np.ndarray, np.ndarray]


@fast_kernel
def draw_latent(scores: LatentScores, cutpoints: np.ndarray, rng: Generator) -> None:
    """z | level: normal, truncated to the level's cutpoints, by inverting its CDF."""
    edges = np.full(len(cutpoints) + 2, f32(1e9))
    edges[0] = -1e9
    for k in range(len(cutpoints)):
        edges[k + 1] = cutpoints[k]
    floor, ceiling, uniform = np.empty(_BLOCK, f32), np.empty(_BLOCK, f32), np.empty(_BLOCK, f32)
    for start in range(0, len(scores.level), _BLOCK):
        block = slice(start, start + _BLOCK)
        level, latent = scores.level[block], scores.latent[block]
        residual, weight = scores.residual[block], scores.weight[block]
        for n in range(len(level)):
            floor[n], ceiling[n] = edges[level[n]], edges[level[n] + np.uint8(1)]
            uniform[n] = rng.random()
        _truncated_normals(latent, residual, weight, floor, ceiling, uniform)


@fast_kernel
def _truncated_normals(
    latent: np.ndarray,
    residual: np.ndarray,
    weight: np.ndarray,
    floor: np.ndarray,
    ceiling: np.ndarray,
    uniform: np.ndarray,
) -> None:
    for n in range(len(latent)):
        mean, root = latent[n] - residual[n], np.sqrt(weight[n])
        side, low, high = in_lower_tail((floor[n] - mean) * root, (ceiling[n] - mean) * root)
        below = fastmath.cdf(low)
        share = min(max(uniform[n], f32(1e-7)), f32(1 - 1e-7))
        standard = fastmath.quantile(below + share * (fastmath.cdf(high) - below))
        residual[n] = side * min(max(standard, low), high) / root
        latent[n] = mean + residual[n]


@fast_kernel
def set_means(scores: LatentScores, own: SideState, other: SideState) -> None:
    """Put each latent score at its mean: the two effects, plus the products of the tastes."""
    scores.latent[:], scores.residual[:] = 0, 0
    for dimension in range(len(own.value)):
        mine, theirs = own.value[dimension], other.value[dimension]
        for n in range(len(own.code)):
            x, y = mine[own.code[n]], theirs[other.code[n]]
            scores.latent[n] += x * y if dimension else x + y


@fast_kernel
def slope_of(own: SideState, partners: SideState, dimension: int) -> np.ndarray:
    """What each partner multiplies a member's term by."""
    if dimension:
        return partners.value[dimension]
    slope = np.ones(len(partners.degree), f32)
    for partner in range(len(slope) if own.repeats_bias else 0):
        slope[partner] += partners.value[SENSITIVITY, partner]
    return slope


@fast_kernel
def subtract_move(scores: LatentScores, own: SideState, other: SideState, moved: Move) -> None:
    """Take a move out of the residuals."""
    code, partner, residual = own.code, other.code, scores.residual
    by_partner, by_entity = moved
    for n in range(len(code)):
        residual[n] -= by_partner[partner[n]] * by_entity[code[n]]


@fast_kernel
def dimension_likelihood(
    scores: LatentScores,
    own: SideState,
    other: SideState,
    dimension: int,
    slope: np.ndarray,
    moved: Move,
) -> np.ndarray:
    """Each member's likelihood for one term, as rows: precision, and precision times mean.

    The same pass over the ratings takes the last move out of the residuals.
    """
    code, partner, residual, weight = own.code, other.code, scores.residual, scores.weight
    by_partner, by_entity = moved
    # Side by side, a member's two sums share a cache line.
    sums = np.zeros((len(own.degree), 2), f32)
    for n in range(len(code)):
        entity, x = code[n], slope[partner[n]]
        left = residual[n] - by_partner[partner[n]] * by_entity[entity]
        residual[n], weighted = left, weight[n] * x
        sums[entity, 0] += weighted * x
        sums[entity, 1] += weighted * left
    evidence, value = np.empty((2, len(sums)), f32), own.value[dimension]
    for entity in range(len(sums)):
        evidence[0, entity] = sums[entity, 0]
        evidence[1, entity] = sums[entity, 1] + sums[entity, 0] * value[entity]
    return evidence


@inline_kernel
def slice_step(
    log_density: Callable[[float, Any], float], start: float, given: Any, size: int, rng: Generator
) -> float:
    """Neal's slice sampler, shrinking a bracket that suits evidence from `size` members."""
    width = min(2.0, 40 / math.sqrt(size))
    height = log_density(start, given) - rng.standard_exponential()
    low = start - width * rng.random()
    high = low + width
    for _ in range(40):
        proposal = low + (high - low) * rng.random()
        if log_density(proposal, given) >= height:
            return proposal
        low, high = (proposal, high) if proposal < start else (low, proposal)
    return start


@inline_kernel
def log_normal(log_value: float, prior: LogNormal) -> float:
    return -(((log_value - math.log(prior.median)) / prior.width) ** 2) / 2


@fast_kernel
def _prior_sd_density(log_spread: float, given: tuple[np.ndarray, np.ndarray, LogNormal]) -> float:
    """With the members' values integrated out; `pull` is precision times (mean - centre)."""
    precision, gradient_at_prior, prior = given
    variance, total = f32(math.exp(2 * log_spread)), 0.0
    for entity in range(len(precision)):
        widening = f32(1) + variance * precision[entity]
        total += variance * gradient_at_prior[entity] * gradient_at_prior[
            entity
        ] / widening - fastmath.log(widening)
    return total / 2 + log_normal(log_spread, prior)


@fast_kernel
def draw_prior_sd(
    side: SideState, dimension: int, evidence: np.ndarray, prior: LogNormal, rng: Generator
) -> None:
    """The spread of one term around its prior means | evidence."""
    precision, prior_mean = evidence[0], side.prior_mean[dimension]
    gradient_at_prior = np.empty_like(prior_mean)
    for entity in range(len(gradient_at_prior)):
        gradient_at_prior[entity] = evidence[1, entity] - precision[entity] * prior_mean[entity]
    start, given = math.log(side.prior_sd[dimension]), (precision, gradient_at_prior, prior)
    side.prior_sd[dimension] = math.exp(
        slice_step(_prior_sd_density, start, given, len(gradient_at_prior), rng)
    )


@fast_kernel
def draw_coefficients(
    side: SideState,
    dimension: int,
    evidence: np.ndarray,
    prior: float,
    relaxation: float,
    rng: Generator,
) -> None:
    """Coefficients | evidence, one at a time, with the members' values integrated out."""
    prior_mean, coefficient = side.prior_mean[dimension], side.coefficient[dimension]
    variance = f32(side.prior_sd[dimension] ** 2)
    weight, gradient_at_prior = np.empty_like(prior_mean), np.empty_like(prior_mean)
    for entity in range(len(prior_mean)):
        widening = f32(1) + variance * evidence[0, entity]
        weight[entity] = evidence[0, entity] / widening
        gradient_at_prior[entity] = evidence[1, entity] / widening
    prior_precision, fresh = prior**-2, math.sqrt(1 - relaxation**2)
    # Each pass over the members first applies the step of the coefficient before it.
    step, before = f32(0), side.features[0]
    for feature in range(len(coefficient)):
        x, curvature, gradient = side.features[feature], f32(0), f32(0)
        for entity in range(len(x)):
            moved = prior_mean[entity] + step * before[entity]
            prior_mean[entity] = moved
            curvature += weight[entity] * x[entity] * x[entity]
            gradient += (gradient_at_prior[entity] - weight[entity] * moved) * x[entity]
        precision = curvature + prior_precision
        to_mean = (gradient - prior_precision * coefficient[feature]) / precision
        noise = fresh * rng.standard_normal() / math.sqrt(precision)
        step, before = f32((1 - relaxation) * to_mean + noise), x
        coefficient[feature] += step
    for entity in range(len(prior_mean)):
        prior_mean[entity] += step * before[entity]


@fast_kernel
def relaxed_normals(
    side: SideState, dimension: int, evidence: np.ndarray, relaxation: float, rng: Generator
) -> np.ndarray:
    """Standard normals that lean away from where each value now lies in its conditional."""
    value, prior_mean = side.value[dimension], side.prior_mean[dimension]
    standard = np.empty_like(value)
    for entity in range(len(value)):
        standard[entity] = rng.random()
    prior, fresh = f32(side.prior_sd[dimension] ** -2), f32(math.sqrt(1 - relaxation**2))
    for entity in range(len(value)):
        precision = prior + evidence[0, entity]
        mean = (prior * prior_mean[entity] + evidence[1, entity]) / precision
        now = (value[entity] - mean) * np.sqrt(precision)
        noise = fastmath.quantile(min(max(standard[entity], f32(1e-7)), f32(1 - 1e-7)))
        standard[entity] = f32(relaxation) * now + fresh * noise
    return standard


@fast_kernel
def draw_values(
    side: SideState, dimension: int, evidence: np.ndarray, standard: np.ndarray
) -> np.ndarray:
    """Each member's effect or taste | everything else: normal. Returns the changes."""
    value, prior_mean, expected = (
        side.value[dimension],
        side.prior_mean[dimension],
        side.expected[dimension],
    )
    prior, change = f32(side.prior_sd[dimension] ** -2), np.empty_like(value)
    for entity in range(len(value)):
        precision = prior + evidence[0, entity]
        mean = (prior * prior_mean[entity] + evidence[1, entity]) / precision
        drawn = mean + standard[entity] / np.sqrt(precision)
        change[entity], value[entity], expected[entity] = drawn - value[entity], drawn, mean
    for entity in range(len(value) if side.repeats_bias and dimension == 0 else 0):
        side.value[SENSITIVITY, entity] = value[entity]
    return change


@fast_kernel
def prior_of(dimension: int, amplitude: float, priors: Hyperpriors) -> tuple[LogNormal, float]:
    """The prior of one term's spread, and the standard deviation of its coefficients."""
    if dimension == 0:
        return priors.bias, priors.feature
    return LogNormal(
        amplitude * priors.factor.median, priors.factor.width
    ), amplitude * priors.feature


@fast_kernel
def draw_biases_and_factors(
    state: ChainState, priors: Hyperpriors, plan: SweepPlan, rng: Generator
) -> None:
    """Every effect and taste, each with its prior as one block."""
    users, items, scores = state.users, state.items, state.scores
    moved = np.zeros(len(items.degree), f32), np.zeros(len(users.degree), f32)
    for dimension in range(len(users.value)):
        for own, other, amplitude in ((users, items, state.amplitude[0]), (items, users, 1.0)):
            if own.repeats_bias and dimension == SENSITIVITY:
                moved = moved[1], moved[0]
                continue
            slope = slope_of(own, other, dimension)
            evidence = dimension_likelihood(scores, own, other, dimension, slope, moved)
            standard = relaxed_normals(own, dimension, evidence, plan.relaxation, rng)
            if plan.shared:
                prior_sd, deviation = prior_of(dimension, amplitude, priors)
                draw_coefficients(own, dimension, evidence, deviation, plan.relaxation, rng)
                draw_prior_sd(own, dimension, evidence, prior_sd, rng)
            moved = draw_values(own, dimension, evidence, standard), slope
    subtract_move(scores, users, items, moved)


@fast_kernel
def squared_residuals(scores: LatentScores, own: SideState, other: SideState) -> np.ndarray:
    """Half of each member's sum of squared residuals, weighted by the partners' precisions."""
    code, partner, precision, residual = own.code, other.code, other.precision, scores.residual
    squares = np.zeros(len(own.degree), f32)
    for n in range(len(code)):
        squares[code[n]] += f32(0.5) * precision[partner[n]] * residual[n] * residual[n]
    return squares


@fast_kernel
def _shape_density(log_shape: float, given: tuple[Any, ...]) -> float:
    """With the precisions integrated out."""
    count, squares, entities_by_count, prior = given
    shape, total = math.exp(log_shape), 0.0
    for entity in range(len(count)):
        growth = fastmath.log(f32(1) + squares[entity] / f32(shape))
        total -= float((f32(shape) + f32(0.5) * f32(count[entity])) * growth)
    for n, entities in enumerate(entities_by_count):
        if entities:
            total += entities * (
                math.lgamma(shape + n / 2) - math.lgamma(shape) - n / 2 * log_shape
            )
    return total + log_normal(log_shape, prior)


@fast_kernel
def draw_noise_shape(
    side: SideState, squares: np.ndarray, prior: LogNormal, rng: Generator
) -> None:
    """The shape of the precisions' prior | residuals."""
    given = (side.degree, squares, np.bincount(side.degree), prior)
    start = math.log(side.noise_shape[0])
    side.noise_shape[0] = math.exp(slice_step(_shape_density, start, given, len(squares), rng))


@fast_kernel
def draw_precisions(side: SideState, squares: np.ndarray, rng: Generator) -> None:
    """Each member's noise precision | residuals: Gamma."""
    shape, count, precision = side.noise_shape[0], side.degree, side.precision
    for entity in range(len(count)):
        drawn = rng.standard_gamma(shape + count[entity] / 2) / (shape + squares[entity])
        precision[entity] = min(max(drawn, 1 / _PRECISION_BOUND), _PRECISION_BOUND)


@fast_kernel
def set_weights(scores: LatentScores, users: SideState, items: SideState) -> None:
    weight, user, item = scores.weight, users.code, items.code
    of_user, of_item = users.precision, items.precision
    for n in range(len(weight)):
        weight[n] = of_user[user[n]] * of_item[item[n]]


@kernel
def draw_noise(
    scores: LatentScores,
    users: SideState,
    items: SideState,
    prior: LogNormal,
    plan: SweepPlan,
    rng: Generator,
) -> None:
    """The noise precisions of both sides, each with its prior as one block."""
    for own, other in ((users, items), (items, users)):
        squares = squared_residuals(scores, own, other)
        if plan.shared:
            draw_noise_shape(own, squares, prior, rng)
        draw_precisions(own, squares, rng)
    set_weights(scores, users, items)
