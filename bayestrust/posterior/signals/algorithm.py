"""A deterministic algorithm as an adviser, run on draws of link weights and baselines."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy import float32 as f32

from bayestrust.data.dataset import Dataset
from bayestrust.ordinal.draws import RatingDraws
from bayestrust.ordinal.likelihood import Latent
from bayestrust.posterior.signals.protocol import Voice
from bayestrust.posterior.signals.stacking import Signal
from bayestrust.recommend.base import Algorithm
from bayestrust.recommend.inputs import Inputs
from bayestrust.trust.inference.posterior import LinkPosterior


@dataclass(frozen=True, eq=False)
class Heuristic:
    """One signal: the algorithm's output less the baseline, divided by `unit`."""

    data: Dataset
    links: LinkPosterior
    algorithm: Algorithm
    user_baseline: np.ndarray  # (users, draws) in rating units
    item_baseline: np.ndarray
    unit: float  # rating units per unit of the latent scale
    seed: int

    @classmethod
    def of(
        cls,
        data: Dataset,
        ratings: RatingDraws,
        links: LinkPosterior,
        algorithm: Algorithm,
        seed: int,
    ) -> Heuristic:
        """Algorithms add baselines in rating units, so the model is linearised over the ratings."""
        sample = slice(None, None, 1 + len(data) // 5000)
        user, item = data.user[sample], data.item[sample]
        latent = ratings.latent(user, item)
        below, above = (
            latent._replace(mean=latent.mean + f32(step)).forecast(data.scale.levels)[1].mean()
            for step in (-0.5, 0.5)
        )
        unit = float(above - below)
        users, items = ratings.users.bias[:-1], ratings.items.bias[:-1]
        users, items = users - users[user].mean(axis=0), items - items[item].mean(axis=0)
        mean = float(data.rating.mean())
        return cls(data, links, algorithm, unit * users, mean + unit * items, unit, seed)

    @cached_property
    def inputs(self) -> Inputs:
        weights = self.links.draws(self.user_baseline.shape[1], self.seed)
        return Inputs(self.data, weights, self.user_baseline, self.item_baseline)

    def signals(
        self, user: np.ndarray, item: np.ndarray, latent: Latent, time: np.ndarray | None = None
    ) -> list[Signal]:
        offset, raters, spread = np.zeros((3, *latent.mean.shape), f32)
        known = np.flatnonzero((user >= 0) & (item >= 0))
        estimate = self.algorithm.estimate(self.inputs, user[known], item[known])
        baseline = self.user_baseline[user[known]] + self.item_baseline[item[known]]
        columns = np.arange(len(known))[:, None], _matched(baseline, latent.mean[known])
        offset[known] = np.nan_to_num(estimate.value - baseline)[columns] / self.unit
        raters[known] = estimate.raters[columns]
        spread[known] = estimate.spread[columns] / self.unit**2
        return [Signal(offset, raters, spread, np.zeros((len(user), 1), f32))]

    def voices(self, user: int, item: int, latent: Latent) -> list[Voice]:
        if user < 0 or item < 0:
            return []
        parts = self.algorithm.contributions(self.inputs, user, item)
        baseline = self.user_baseline[user] + self.item_baseline[item]
        columns = _matched(baseline[None], latent.mean)[0]
        offsets = (parts.share * (parts.value - baseline))[:, columns] / self.unit
        voices = []
        for row, (who, what, links) in enumerate(
            zip(parts.person, parts.item, parts.links, strict=True)
        ):
            kind, told = (
                _kind(who, user, what != item, links),
                (parts.rating[row], parts.mirrored[row]),
            )
            voices.append(
                Voice(0, kind, who, what, *told, [*parts.path[row]], [*links], offsets[row])
            )
        return voices


def _kind(person: int, user: int, other_item: bool, links: np.ndarray) -> str:
    if person < 0:
        return "algorithm"
    if other_item or person == user:
        return "similar item"
    return "linked person" if len(links) else "other person"


def _matched(baseline: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """For each draw of `mean`, the algorithm's draw whose baseline has the same rank.

    The algorithm runs on fewer draws. Matched by rank, its baseline still cancels the model's.
    """
    few, many = baseline.shape[1], mean.shape[1]
    by_rank = np.argsort(baseline, axis=1)[:, (2 * np.arange(many) + 1) * few // (2 * many)]
    matched = np.empty_like(by_rank)
    np.put_along_axis(matched, np.argsort(mean, axis=1), by_rank, axis=1)
    return matched
