"""The part of resampling that only ratings with times need."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from bayestrust.ordinal.draws import RatingDraws
from bayestrust.ordinal.drift.draws import DriftDraws, pack_path
from bayestrust.ordinal.drift.timeline import find_visits
from bayestrust.ordinal.gibbs.factors import slope_of
from bayestrust.ordinal.gibbs.latent import set_means
from bayestrust.ordinal.gibbs.paths import TOTAL, blank_paths, draw_path
from bayestrust.ordinal.gibbs.state import LatentScores, SideState, SweepPlan
from bayestrust.ordinal.observed import ITEMS, USERS
from bayestrust.ordinal.priors import BIAS, SENSITIVITY

_KEEP_PRIORS = SweepPlan(shared=False, relaxation=0.0)


def bias_in_time(
    draws: RatingDraws, drift: DriftDraws, side: int, entity: np.ndarray, day: np.ndarray
) -> np.ndarray:
    """Each entity's whole bias on a day, as (entities, draws). A user's includes the level."""
    bias = (draws.users, draws.items)[side].bias[entity] + drift.deviation(side, entity, day)[0]
    return bias + drift.level_at(day) if side == USERS else bias


def partners_in_time(
    draws: RatingDraws, drift: DriftDraws, side: int, partner: np.ndarray, day: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """As `SideDraws.read`, for the partner of each rating on its day."""
    value, log_inverse_sd = (draws.users, draws.items)[side].read(partner)
    value[BIAS] = bias_in_time(draws, drift, side, partner, day)
    if side == ITEMS and draws.priors.rank:
        value[SENSITIVITY] = value[BIAS]
    return value, log_inverse_sd


class PathSampler:
    """Draws the paths of some entities anew, in one stored draw after another."""

    def __init__(
        self,
        draws: RatingDraws,
        drift: DriftDraws,
        side: int,
        entities: np.ndarray,
        code: np.ndarray,
        day: np.ndarray,
    ) -> None:
        self.visits = visits = find_visits(side, code, day, len(entities))
        self.stored, self.priors = drift.paths[side], draws.priors.hyperpriors
        self.current = bias_in_time(draws, drift, side, entities[visits.entity], visits.day)
        # Each day is a period of its own here, since the level may have walked on since the last.
        days, period = np.unique(visits.day, return_inverse=True)
        self.trend = np.vstack([drift.level_at(days) * (side == USERS), self.stored.age_slope])
        self.state = blank_paths(visits, drift.span, period, np.empty(len(self.stored.sd)))
        self.packed = np.empty((len(self.stored.sd), *self.current.shape), np.int8)

    def start(self, draw: int, scores: LatentScores, sides: tuple[SideState, SideState]) -> None:
        """Put the latent scores at their means in this draw."""
        (own, other), state = sides, self.state
        state.trend[:], state.sd[:] = self.trend[:, draw], self.stored.sd[:, draw]
        state.value[TOTAL] = self.current[:, draw]
        own.value[: 1 + own.repeats_bias] = 0
        set_means(scores, own, other)
        scores.latent[:] += slope_of(own, other, BIAS) * state.value[TOTAL, state.visit]

    def draw(
        self, scores: LatentScores, sides: tuple[SideState, SideState], rng: Generator
    ) -> None:
        draw_path(scores, sides, self.state, self.priors, _KEEP_PRIORS, rng)

    def keep(self, draw: int, sides: tuple[SideState, SideState]) -> None:
        """Pack the paths, and move the biases on to their last visits."""
        state, (own, _) = self.state, sides
        packed, last = pack_path(state.value, state.start, state.sd, self.stored.steps_per_sd)
        self.packed[:, :, draw] = packed
        own.value[BIAS] += last
