"""Drawing some users or items anew, while the rest of each stored draw stays as it is."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy import float32 as f32
from numpy.random import Generator

from bayestrust.core.compiled import kernel
from bayestrust.core.tasks import checkpoint
from bayestrust.ordinal.draws import RatingDraws, SideDraws, write_entities
from bayestrust.ordinal.features import who_rated
from bayestrust.ordinal.gibbs import factors, latent, noise
from bayestrust.ordinal.gibbs.state import LatentScores, SideState
from bayestrust.ordinal.observed import ITEMS, USERS
from bayestrust.ordinal.priors import BIAS, SENSITIVITY

_BATCH_VALUES = 8_000_000


def select_entities(draws: RatingDraws, users: np.ndarray, items: np.ndarray) -> RatingDraws:
    """A copy that holds these entities in this order, where -1 is the cold-start row."""
    user_side, item_side = (
        side._replace(
            bias=side.bias[entities],
            packed=side.packed.take(entities, axis=1),
            step=side.step.copy(),
        )
        for side, entities in ((draws.users, users), (draws.items, items))
    )
    return replace(draws, users=user_side, items=item_side)


def draw_from_prior(
    draws: RatingDraws,
    side: int,
    entities: np.ndarray,
    codes: tuple[np.ndarray, np.ndarray],
    rng: Generator,
) -> None:
    """Give some users or items their prior, in place: it depends on who rated what.

    `entities` is sorted, and `codes` has the user and the item of every rating.
    """
    own = _sides(draws, side)[0]
    for some in _batches(draws, entities, np.ones(len(entities))):
        features = _features(draws, side, some, *_ratings_of(some, codes, side)[1:])
        value = rng.standard_normal((len(own.step), len(some), draws.count), f32)
        value -= value.mean(axis=2, keepdims=True)
        value *= own.prior_sd[:, None]
        value += features.T @ own.coefficient
        precision = rng.gamma(own.noise_shape, 1 / own.noise_shape, value.shape[1:])
        write_entities(draws, side, some, value, np.log(precision + 1e-4) / 2)


def resample_entities(
    draws: RatingDraws,
    side: int,
    entities: np.ndarray,
    codes: tuple[np.ndarray, np.ndarray],
    level: np.ndarray,
    *,
    sweeps: int,
    rng: Generator,
) -> None:
    """In each stored draw, run Gibbs sweeps over some users or items, in place."""
    if not len(entities):
        return
    rows = _ratings_of(entities, codes, side)[0]
    theirs = codes[USERS][rows], codes[ITEMS][rows]
    for some in _batches(draws, entities, 1 + np.bincount(theirs[side])[entities]):
        _resample_batch(draws, side, some, theirs, level[rows], sweeps=sweeps, rng=rng)


def _resample_batch(
    draws: RatingDraws,
    side: int,
    entities: np.ndarray,
    codes: tuple[np.ndarray, np.ndarray],
    level: np.ndarray,
    *,
    sweeps: int,
    rng: Generator,
) -> None:
    own, other = _sides(draws, side)
    rows, code, partner = _ratings_of(entities, codes, side)
    prior_mean = _by_draw(_features(draws, side, entities, code, partner).T @ own.coefficient)
    # Sums per entity stall on consecutive ratings by one entity.
    order = rng.permutation(len(rows))
    partners, partner = np.unique(partner[order], return_inverse=True)
    (value, precision), (their_value, their_precision) = (
        (_by_draw(values), np.exp(2 * _by_draw(log_inverse_sd)))
        for values, log_inverse_sd in (own.read(entities), other.read(partners))
    )
    free = _blank(code[order], value[0], repeats_bias=side == ITEMS and draws.priors.rank > 0)
    fixed = _blank(partner, their_value[0], repeats_bias=False)
    scores = LatentScores(level[rows[order]], *np.empty((3, len(rows)), f32))
    expected = np.zeros(len(entities))
    for draw, cutpoints in enumerate(draws.cutpoints.T.astype(float, order="C")):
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
        expected += free.expected[BIAS] / draws.count
        checkpoint(0)
    # As in a chain, the biases are centred on their conditional means, which are less noisy.
    value[:, BIAS] += expected - value[:, BIAS].mean(axis=0)
    write_entities(draws, side, entities, value.transpose(1, 2, 0), np.log(precision.T) / 2)


def _sides(draws: RatingDraws, side: int) -> tuple[SideDraws, SideDraws]:
    return (draws.items, draws.users) if side == ITEMS else (draws.users, draws.items)


def _batches(draws: RatingDraws, entities: np.ndarray, size: np.ndarray) -> list[np.ndarray]:
    """Groups of entities whose unpacked draws take little memory."""
    batch = np.cumsum(size) * draws.users.step.size // _BATCH_VALUES
    return np.split(entities, np.flatnonzero(np.diff(batch)) + 1) if len(entities) else []


def _ratings_of(
    entities: np.ndarray, codes: tuple[np.ndarray, np.ndarray], side: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their ratings' rows, each one's place in `entities`, and its partner."""
    rows = np.flatnonzero(np.isin(codes[side], entities, kind="table"))
    return rows, np.searchsorted(entities, codes[side][rows]), codes[1 - side][rows]


def _features(
    draws: RatingDraws, side: int, entities: np.ndarray, code: np.ndarray, partner: np.ndarray
) -> np.ndarray:
    feature_map = draws.feature_maps[side]
    partners = max(len(feature_map.loadings), int(partner.max(initial=0)) + 1)
    return feature_map.features(who_rated(code, partner, (len(entities), partners)))


def _by_draw(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.moveaxis(array, -1, 0))


def _blank(code: np.ndarray, value: np.ndarray, repeats_bias: bool) -> SideState:
    dims, entities = value.shape
    return SideState(
        code.astype(np.uint32),
        np.bincount(code, minlength=entities).astype(np.uint32),
        np.empty((0, entities), f32),
        value,
        np.empty_like(value),
        np.empty_like(value),
        np.empty((dims, 0)),
        np.empty(dims),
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
    latent.set_means(scores, own, other)
    move = np.zeros(len(other.degree), f32), np.zeros(len(own.degree), f32)
    standard = np.empty(len(own.degree), f32)
    for _ in range(sweeps):
        noise.set_weights(scores, own, other)
        latent.draw_latent(scores, cutpoints, rng)
        last = move
        for dim in range(len(own.value)):
            if own.repeats_bias and dim == SENSITIVITY:
                continue
            slope = factors.slope_of(own, other, dim)
            likelihood = factors.dimension_likelihood(scores, own, other, dim, slope, last)
            for entity in range(len(standard)):
                standard[entity] = rng.standard_normal()
            last = slope, factors.draw_values(own, dim, likelihood, standard)
        factors.subtract_move(scores, own, other, last)
        noise.draw_precisions(own, noise.squared_residuals(scores, own, other), rng)
