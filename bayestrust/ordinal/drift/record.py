"""Keeping the chains' draws of the paths."""

from __future__ import annotations

import numpy as np
from numpy import float32 as f32

from bayestrust.ordinal.drift.draws import DriftDraws, PathDraws, pack_path
from bayestrust.ordinal.drift.timeline import Timeline
from bayestrust.ordinal.gibbs.record import draws_last, returnable, transpose_into
from bayestrust.ordinal.gibbs.state import PathState
from bayestrust.ordinal.observed import USERS
from bayestrust.ordinal.priors import AGE_SLOPE, DAILY, LEVEL


class PathRecord:
    """One chain's draws of one side's paths, with draws along the first axis."""

    def __init__(self, paths: PathState, draws: int) -> None:
        parts = min(len(paths.sd), DAILY + 1)
        self.packed = [returnable((draws, len(paths.gap)), np.int8) for _ in range(parts)]
        self.sd = np.empty((draws, len(paths.sd)), f32)
        self.trend = np.empty((draws, len(paths.trend)), f32)

    def keep(self, paths: PathState, draw: int) -> np.ndarray:
        """Returns each entity's walk at its last visit, which belongs to its stored bias."""
        self.sd[draw], self.trend[draw] = paths.sd, paths.trend
        rows, last = pack_path(paths.value, paths.start, self.sd[draw, : DAILY + 1])
        for packed, row in zip(self.packed, rows, strict=True):
            packed[draw] = row
        return last


def join_paths(
    by_chain: list[tuple[PathRecord, ...]], timeline: Timeline, typical_ages: list[float]
) -> DriftDraws:
    """Empties the records as it goes, so that the draws are never held twice."""
    sides, first_key = [], 0
    for side, visits in enumerate(timeline.visits):
        records = [chain[side] for chain in by_chain]
        sd, trend = draws_last([r.sd for r in records]), draws_last([r.trend for r in records])
        packed = np.empty((len(records[0].packed), len(visits.day), sd.shape[1]), np.int8)
        for part in packed:
            for chain, record in enumerate(records):
                transpose_into(part, record.packed.pop(0), chain)
        key = first_key + np.arange(len(visits.start) - 1)
        first_key += 2**30
        slope, age = trend[AGE_SLOPE], typical_ages[side]
        sides.append(PathDraws(visits.start, visits.day, packed, sd[: DAILY + 1], slope, age, key))
        if side == USERS:
            level, level_sd = trend[:AGE_SLOPE], sd[LEVEL]
    users, items = sides
    return DriftDraws(
        clock=timeline.clock,
        span=timeline.span,
        today=timeline.span,
        period_start=timeline.period_start,
        last_period_day=float(timeline.period_day[-1]),
        level=level,
        level_sd=level_sd,
        paths=(users, items),
    )
