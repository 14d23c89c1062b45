"""Drawing some users or items anew, while the rest of each stored draw stays as it is."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy import float32 as f32
from numpy.random import Generator

from bayestrust.core.compiled import kernel
from bayestrust.core.tasks import checkpoint
from bayestrust.ordinal.draws import RatingDraws, SideDraws
from bayestrust.ordinal.features import who_rated
from bayestrust.ordinal.gibbs import conditionals
from bayestrust.ordinal.gibbs.state import LatentScores, SideState
from bayestrust.ordinal.priors import SENSITIVITY

_BATCH_VALUES = 8_000_000


def select_entities(ratings: RatingDraws, users: np.ndarray, items: np.ndarray) -> RatingDraws:
    """A copy that holds these members in this order, where -1 is a copy of the stranger."""
    user_side, item_side = (
        side._replace(
            bias=side.bias[entities],
            packed=side.packed.take(entities, axis=1),
            step=side.step.copy(),
        )
        for side, entities in ((ratings.users, users), (ratings.items, items))
    )
    return replace(ratings, users=user_side, items=item_side)


def draw_from_prior(
    ratings: RatingDraws,
    side: int,
    entities: np.ndarray,
    codes: tuple[np.ndarray, np.ndarray],
    rng: Generator,
) -> None:
    """Give some users (side 0) or items (1) their prior, in place: it depends on who rated what.

    `members` is sorted, and `codes` has the user and the item of every rating.
    """
    own = _sides(ratings, side)[0]
    for some in _batches(ratings, entities, np.ones(len(entities))):
        features = _features(ratings, side, some, *_ratings_of(some, codes, side)[1:])
        value = rng.standard_normal((len(own.step), len(some), ratings.count), f32)
        value -= value.mean(axis=2, keepdims=True)
        value *= own.prior_sd[:, None]
        value += features.T @ own.coefficient
        precision = rng.gamma(own.noise_shape, 1 / own.noise_shape, value.shape[1:])
        ratings.write(side, some, value, np.log(precision + 1e-4) / 2)


def resample_entities(
    ratings: RatingDraws,
    side: int,
    entities: np.ndarray,
    codes: tuple[np.ndarray, np.ndarray],
    level: np.ndarray,
    sweeps: int,
    rng: Generator,
) -> None:
    """In each stored draw, run Gibbs sweeps over some users or items, in place."""
    if not len(entities):
        return
    rows = _ratings_of(entities, codes, side)[0]
    theirs = codes[0][rows], codes[1][rows]
    for some in _batches(ratings, entities, 1 + np.bincount(theirs[side])[entities]):
        _resample_batch(ratings, side, some, theirs, level[rows], sweeps, rng)


def _resample_batch(
    ratings: RatingDraws,
    side: int,
    entities: np.ndarray,
    codes: tuple[np.ndarray, np.ndarray],
    level: np.ndarray,
    sweeps: int,
    rng: Generator,
) -> None:
    own, other = _sides(ratings, side)
    rows, code, partner = _ratings_of(entities, codes, side)
    prior_mean = _by_draw(_features(ratings, side, entities, code, partner).T @ own.coefficient)
    # Sums per member stall on consecutive ratings by one member.
    order = rng.permutation(len(rows))
    partners, partner = np.unique(partner[order], return_inverse=True)
    (value, precision), (their_value, their_precision) = (
        (_by_draw(dimensions), np.exp(2 * _by_draw(log_inverse_sd)))
        for dimensions, log_inverse_sd in (own.read(entities), other.read(partners))
    )
    free = _blank(code[order], value[0], repeats_bias=side == 1 and ratings.priors.rank > 0)
    fixed = _blank(partner, their_value[0], repeats_bias=False)
    scores = LatentScores(level[rows[order]], *np.empty((3, len(rows)), f32))
    expected = np.zeros(len(entities))
    for draw, cutpoints in enumerate(ratings.cutpoints.T.astype(float, order="C")):
        free.prior_sd[:], free.noise_shape[0] = own.prior_sd[:, draw], own.noise_shape[draw]
        _sweeps(
            scores,
            free._replace(
                value=value[draw], precision=precision[draw], prior_mean=prior_mean[draw]
            ),
            fixed._replace(value=their_value[draw], precision=their_precision[draw]),
            cutpoints,
            sweeps,
            rng,
        )
        expected += free.expected[0] / ratings.count
        checkpoint(0)
    # As in a chain, the effects are centred on their conditional means, which are less noisy.
    value[:, 0] += expected - value[:, 0].mean(axis=0)
    ratings.write(side, entities, value.transpose(1, 2, 0), np.log(precision.T) / 2)


def _sides(ratings: RatingDraws, side: int) -> tuple[SideDraws, SideDraws]:
    return (ratings.items, ratings.users) if side else (ratings.users, ratings.items)


def _batches(ratings: RatingDraws, entities: np.ndarray, size: np.ndarray) -> list[np.ndarray]:
    """Groups of members whose unpacked draws take little memory."""
    batch = np.cumsum(size) * ratings.users.step.size // _BATCH_VALUES
    return np.split(entities, np.flatnonzero(np.diff(batch)) + 1) if len(entities) else []


def _ratings_of(
    entities: np.ndarray, codes: tuple[np.ndarray, np.ndarray], side: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their ratings' rows, each one's place in `members`, and its partner."""
    rows = np.flatnonzero(np.isin(codes[side], entities, kind="table"))
    return rows, np.searchsorted(entities, codes[side][rows]), codes[1 - side][rows]


def _features(
    ratings: RatingDraws, side: int, entities: np.ndarray, code: np.ndarray, partner: np.ndarray
) -> np.ndarray:
    feature_map = ratings.feature_maps[side]
    partners = max(len(feature_map.loadings), int(partner.max(initial=0)) + 1)
    return feature_map.features(who_rated(code, partner, (len(entities), partners)))


def _by_draw(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.moveaxis(array, -1, 0))


def _blank(code: np.ndarray, value: np.ndarray, repeats_bias: bool) -> SideState:
    dimensions, entities = value.shape
    return SideState(
        code.astype(np.uint32),
        np.bincount(code, minlength=entities).astype(np.uint32),
        np.empty((0, entities), f32),
        value,
        np.empty_like(value),
        np.empty_like(value),
        np.empty((dimensions, 0)),
        np.empty(dimensions),
        np.empty(entities, f32),
        np.empty(1),
        repeats_bias,
    )


@kernel
def _sweeps(
    scores: LatentScores,
    own: SideState,
    other: SideState,
    cutpoints: np.ndarray,
    sweeps: int,
    rng: Generator,
) -> None:
    conditionals.set_means(scores, own, other)
    moved = np.zeros(len(other.degree), f32), np.zeros(len(own.degree), f32)
    standard = np.empty(len(own.degree), f32)
    for _ in range(sweeps):
        conditionals.set_weights(scores, own, other)
        conditionals.draw_latent(scores, cutpoints, rng)
        last = moved
        for dimension in range(len(own.value)):
            if own.repeats_bias and dimension == SENSITIVITY:
                continue
            slope = conditionals.slope_of(own, other, dimension)
            evidence = conditionals.dimension_likelihood(scores, own, other, dimension, slope, last)
            for entity in range(len(standard)):
                standard[entity] = rng.standard_normal()
            last = slope, conditionals.draw_values(own, dimension, evidence, standard)
        conditionals.subtract_move(scores, own, other, last)
        conditionals.draw_precisions(own, conditionals.squared_residuals(scores, own, other), rng)
