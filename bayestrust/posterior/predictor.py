"""Predictions for pairs of codes: the arrays beneath `Fit`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayestrust.core.parallel import blocks
from bayestrust.data.dataset import Dataset
from bayestrust.data.search import find_entries
from bayestrust.ordinal.diagnostics import MONITORED, Diagnostics
from bayestrust.ordinal.intervals import credible_interval, shortest_run
from bayestrust.ordinal.likelihood import Latent
from bayestrust.posterior.signals.algorithm import Heuristic
from bayestrust.posterior.signals.stacking import Calibration
from bayestrust.posterior.stages import Stages

BASES = (
    "ratings",
    "ratings and trust",
    "links only",
    "algorithm",
    "baseline",
    "unknown user",
    "unknown item",
    "unknown user and item",
)


class Outlook(NamedTuple):
    """The posterior of some pairs."""

    latent: Latent
    habits: np.ndarray
    basis: np.ndarray  # positions in BASES

    def forecast(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.latent.forecast(values, self.habits)


@dataclass(frozen=True, eq=False)
class Predictor:
    stages: Stages
    calibration: Calibration

    @property
    def data(self) -> Dataset:
        """The ratings that the fit rests on, and the links."""
        return self.stages.adviser.data

    def blocks(self, count: int) -> list[slice]:
        return blocks(count, max(1, 200_000 // self.stages.ratings.count))

    def outlook(
        self,
        user: np.ndarray,
        item: np.ndarray,
        baseline: Latent | None = None,
        named: list[np.ndarray] | None = None,
    ) -> Outlook:
        """For one block of pairs. `named` has codes that tell unknown users and items apart."""
        stages, calibration = self.stages, self.calibration
        baseline = stages.ratings.latent(user, item) if baseline is None else baseline
        signals = stages.adviser.signals(user, item, baseline)
        reached = [(signal.raters > 0).any(axis=1) for signal in signals]
        return Outlook(
            calibration.apply(baseline, signals, *(named or (user, item))),
            stages.habits.of_users(user).factors(calibration.habit_strength),
            self._basis(user, item, reached),
        )

    def columns(self, user: np.ndarray, item: np.ndarray, prob: float) -> dict[str, np.ndarray]:
        """The columns of `Fit.predict`, for one block of pairs."""
        scale, outlook = self.data.scale, self.outlook(user, item)
        probabilities, expected = outlook.forecast(scale.levels)
        mean = probabilities @ (scale.levels - scale.low) + scale.low
        lower, upper = credible_interval(expected, scale.levels[0], scale.levels[-1], prob)
        first, last, mass = shortest_run(probabilities, prob)
        return {
            "mean": mean,
            "lower": lower,
            "upper": upper,
            "rating_lower": scale.floors[first],
            "rating_upper": scale.ceilings[last],
            "rating_mass": mass,
            "basis": outlook.basis,
        }

    def diagnose(self) -> Diagnostics:
        """On pairs such as are asked about: a rating's user, with an item that is new to her."""
        data, rng = self.data, np.random.default_rng(self.calibration.seed)
        rows = rng.integers(len(data), size=(2, 10 * MONITORED))
        user, item = data.user[rows[0]], data.item[rows[1]]
        chosen = np.argsort(find_entries(data.by_user, user, item) >= 0, kind="stable")[:MONITORED]
        expected = self.outlook(user[chosen], item[chosen]).forecast(data.scale.levels)[1]
        return Diagnostics.of(expected, self.stages.ratings.sampling.chains)

    @cached_property
    def _has_ratings(self) -> tuple[np.ndarray, np.ndarray]:
        data = self.data
        return (
            np.bincount(data.user, minlength=len(data.users) + 1) > 0,
            np.bincount(data.item, minlength=len(data.items) + 1) > 0,
        )

    def _basis(self, user: np.ndarray, item: np.ndarray, reached: list[np.ndarray]) -> np.ndarray:
        rates, rated = self._has_ratings[0][user], self._has_ratings[1][item]
        heuristic = isinstance(self.stages.adviser, Heuristic)
        linked = np.any([np.zeros(len(user), bool), *reached], axis=0)
        on_item = np.any([np.zeros(len(user), bool), *reached[:2]], axis=0)
        cases = {
            "algorithm": linked & heuristic,
            "unknown user and item": ~rates & ~linked & ~rated,
            "unknown item": ~rated,
            "unknown user": ~rates & ~linked,
            "baseline": np.full(len(user), heuristic),
            "links only": ~rates,
            "ratings and trust": on_item,
        }
        return np.select(list(cases.values()), [BASES.index(name) for name in cases]).astype(
            np.int8
        )
