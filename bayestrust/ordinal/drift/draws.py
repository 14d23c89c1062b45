"""Stored draws of the biases' paths, and their value at any time.

A stored bias is the random walk at its entity's last visit. The paths hold the rest. Between two
visits a walk is a Brownian bridge, and outside them its variance grows with the distance.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from bayestrust.core.compiled import fast_kernel
from bayestrust.ordinal import fastmath
from bayestrust.ordinal.drift.timeline import (
    Clock,
    age_covariate,
    period_of,
    visit_day,
    visit_keys,
)
from bayestrust.ordinal.observed import USERS
from bayestrust.ordinal.priors import DAILY, WALK

STEPS_PER_SD = 25.0  # so that a byte spans five standard deviations


class _Position(NamedTuple):
    """Where some days lie on their entities' paths."""

    before: np.ndarray  # the visits on either side
    after: np.ndarray
    weight_before: np.ndarray
    weight_after: np.ndarray
    is_visit: np.ndarray
    unseen_sd: np.ndarray  # of the walk given those visits, as a share of its sd over the span
    age: np.ndarray  # the covariate
    key: np.ndarray


@dataclass(frozen=True, eq=False)
class PathDraws:
    """One side's paths. Draws run along the last axis."""

    start: np.ndarray  # entity e has the visits start[e]:start[e + 1], earliest first
    day: np.ndarray  # (visits,)
    # (parts, visits, draws) int8: `WALK` less its last value, and for users `DAILY`.
    packed: np.ndarray
    sd: np.ndarray  # (parts, draws)
    age_slope: np.ndarray  # (draws,)
    typical_age: float  # in days, of a newcomer at a rating
    key: np.ndarray  # (entities,) seeds the draws of a walk between and beyond the visits
    steps_per_sd: float = STEPS_PER_SD

    @cached_property
    def visit_keys(self) -> np.ndarray:
        return visit_keys(np.repeat(np.arange(len(self.key)), np.diff(self.start)), self.day)

    def select(self, entities: np.ndarray) -> PathDraws:
        """The paths of these entities. Each -1 but the last is a new entity, with its own key."""
        entities = entities % len(self.key)
        count = np.diff(self.start)[entities]
        start = np.r_[0, np.cumsum(count)]
        visits = np.repeat(self.start[entities] - start[:-1], count) + np.arange(start[-1])
        key, new = self.key[entities], np.flatnonzero(entities == len(self.key) - 1)[:-1]
        key[new] = self.key.max() + 1 + np.arange(len(new))
        packed = self.packed.take(visits, axis=1)
        return replace(self, start=start, day=self.day[visits], packed=packed, key=key)

    def with_visits(self, entity: np.ndarray, day: np.ndarray, packed: np.ndarray) -> PathDraws:
        """A copy in which the entities of these visits have them in place of their own."""
        owner = np.repeat(np.arange(len(self.key)), np.diff(self.start))
        kept = np.flatnonzero(~np.isin(owner, entity))
        owner = np.r_[owner[kept], entity]
        order = np.argsort(owner, kind="stable")
        visits = np.r_[kept, len(self.day) + np.arange(len(day))][order]
        return replace(
            self,
            start=np.searchsorted(owner[order], np.arange(len(self.start))),
            day=np.r_[self.day, day][visits],
            packed=np.concatenate([self.packed, packed], axis=1).take(visits, axis=1),
        )

    def thinned(self, kept: np.ndarray) -> PathDraws:
        packed, sd = self.packed.take(kept, axis=-1), self.sd.take(kept, axis=-1)
        return replace(self, packed=packed, sd=sd, age_slope=self.age_slope[kept])


def pack_path(
    value: np.ndarray, start: np.ndarray, sd: np.ndarray, steps_per_sd: float = STEPS_PER_SD
) -> tuple[np.ndarray, np.ndarray]:
    """One draw of `WALK` and any `DAILY` as bytes; and each entity's walk at its last visit."""
    count = np.diff(start)
    last = np.where(count > 0, value[WALK, start[1:] - 1], f32(0))
    steps = value[: len(sd)].copy()
    steps[WALK] -= np.repeat(last, count)
    steps *= (steps_per_sd / sd).astype(f32)[:, None]
    return np.rint(steps).clip(-127, 127).astype(np.int8), last


@dataclass(frozen=True, eq=False)
class DriftDraws:
    """The posterior of all that moves in time. Draws run along the last axis."""

    clock: Clock
    span: int  # the last day that the chains saw
    today: int  # the last day of any rating, which updates move on
    period_start: np.ndarray
    last_period_day: float  # the mean day of the last period's ratings
    level: np.ndarray  # (periods, draws)
    level_sd: np.ndarray  # (draws,) over the span
    paths: tuple[PathDraws, PathDraws]  # the users' and the items'

    def days(self, time: np.ndarray | None, pairs: int) -> np.ndarray:
        return np.full(pairs, self.today, np.int32) if time is None else self.clock.days(time)

    def thinned(self, kept: np.ndarray) -> DriftDraws:
        users, items = (paths.thinned(kept) for paths in self.paths)
        level, level_sd = self.level.take(kept, axis=-1), self.level_sd[kept]
        return replace(self, level=level, level_sd=level_sd, paths=(users, items))

    def level_at(self, day: np.ndarray) -> np.ndarray:
        """The overall level as (days, draws). After today it walks on from the last period."""
        level = self.level[period_of(self.period_start, day)]
        if (day > self.today).any():
            ahead = np.where(day > self.today, (day - self.last_period_day) / self.span, 0)
            normals = np.empty(len(self.level_sd), f32)
            _paired_normals(-len(self.level), normals)
            level += np.sqrt(ahead).astype(f32)[:, None] * (self.level_sd * normals)
        return level

    def deviation(
        self, side: int, entity: np.ndarray, day: np.ndarray, *, unseen: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each entity's bias on a day less its stored bias, as (pairs, draws), without the level;
        and whether it has a visit then, so that the effect of the day is known and included.

        Without `unseen`, the part of the walk that no visit pins down is left out.
        """
        paths = self.paths[side]
        at = self._position(side, np.asarray(entity, np.int64) % len(paths.key), day)
        at = at if unseen else at._replace(unseen_sd=0 * at.unseen_sd)
        step = paths.sd / f32(paths.steps_per_sd)
        return _deviation(at, paths.packed, step, paths.sd[WALK], paths.age_slope), at.is_visit

    def daily_variance(self) -> np.ndarray:
        return self.paths[USERS].sd[DAILY] ** 2

    def _position(self, side: int, entity: np.ndarray, day: np.ndarray) -> _Position:
        paths = self.paths[side]
        first, end = paths.start[entity], paths.start[entity + 1]
        is_seen, visit_days = first < end, paths.day if len(paths.day) else np.zeros(1, np.int32)
        first, last = np.where(is_seen, first, 0), np.where(is_seen, end - 1, 0)
        day = np.where(is_seen, visit_day(side, day, visit_days[first]), day)
        before = np.searchsorted(paths.visit_keys, visit_keys(entity, day), side="right") - 1
        before, after = before.clip(first, last), (before + 1).clip(first, last)
        since, until = np.abs(day - visit_days[before]), np.abs(visit_days[after] - day)
        share = np.where(before < after, since / np.maximum(since + until, 1), 0)
        # An entity without ratings either arrives after today, or was missed before.
        new_age = np.where(day < self.today, paths.typical_age, (day - self.today) / 2)
        return _Position(
            before=before,
            after=after,
            weight_before=((1 - share) * is_seen).astype(f32),
            weight_after=(share * is_seen).astype(f32),
            is_visit=is_seen & (since == 0),
            unseen_sd=np.sqrt(np.where(is_seen, since * (1 - share), new_age) / self.span).astype(
                f32
            ),
            age=age_covariate(np.where(is_seen, day - visit_days[first], new_age), self.span),
            key=paths.key[entity],
        )


@fast_kernel
def _deviation(
    at: _Position, packed: np.ndarray, step: np.ndarray, walk_sd: np.ndarray, slope: np.ndarray
) -> np.ndarray:
    """age slope * log age + the walk between two visits + its unseen part + the day's effect."""
    draws = len(slope)
    deviations, normals = np.empty((len(at.key), draws), f32), np.zeros(draws, f32)
    drawn_key = -1
    for n in range(len(at.key)):
        deviation, age, unseen = deviations[n], at.age[n], at.unseen_sd[n]
        if unseen > 0 and at.key[n] != drawn_key:
            drawn_key = at.key[n]
            _paired_normals(drawn_key, normals)
        for s in range(draws):
            deviation[s] = slope[s] * age + unseen * walk_sd[s] * normals[s]
        a, b = at.weight_before[n], at.weight_after[n]
        if a + b > 0:
            before, after, size = packed[WALK, at.before[n]], packed[WALK, at.after[n]], step[WALK]
            for s in range(draws):
                deviation[s] += size[s] * (a * f32(before[s]) + b * f32(after[s]))
        if at.is_visit[n] and len(packed) > DAILY:
            daily, size = packed[DAILY, at.before[n]], step[DAILY]
            for s in range(draws):
                deviation[s] += size[s] * f32(daily[s])
    return deviations


@fast_kernel
def _paired_normals(key: int, normals: np.ndarray) -> None:
    """Standard normals that depend on `key` alone. The second half mirrors the first."""
    half = len(normals) // 2
    normals[half] = 0
    seed = np.uint32(np.uint32(key) * np.uint32(0x9E3779B9))
    for s in range(half):
        # The finaliser of MurmurHash3.
        x = np.uint32(seed ^ np.uint32(np.uint32(s + 1) * np.uint32(0x7FEB352D)))
        x = np.uint32(np.uint32(x ^ (x >> 16)) * np.uint32(0x85EBCA6B))
        x = np.uint32(np.uint32(x ^ (x >> 13)) * np.uint32(0xC2B2AE35))
        x = np.uint32(x ^ (x >> 16))
        normals[s] = fastmath.quantile((f32(np.int32(x >> 9)) + f32(0.5)) * f32(2.0**-23))
    for s in range(half):
        normals[len(normals) - half + s] = -normals[s]
