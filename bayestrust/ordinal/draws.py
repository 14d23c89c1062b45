"""Posterior draws of the rating model, stored compactly, and the latent scores they imply."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from bayestrust.core.compiled import fast_kernel
from bayestrust.core.parallel import blocks
from bayestrust.ordinal import fastmath
from bayestrust.ordinal.features import FeatureMap
from bayestrust.ordinal.gibbs.chain import Chain, SideRecord
from bayestrust.ordinal.likelihood import Latent
from bayestrust.ordinal.priors import SENSITIVITY, Priors
from bayestrust.ordinal.sampling import Sampling


class SideDraws(NamedTuple):
    """Draws for the users or the items, along the last axis. The last member is a stranger.

    Tastes and noise scales take a byte each: `packed * step`. Term 0 of `packed` is half the log
    of the noise precision, and the other terms are tastes.
    """

    bias: np.ndarray  # (members, draws) float32
    packed: np.ndarray  # (terms, members, draws) int8
    step: np.ndarray  # (terms, draws)
    coefficient: np.ndarray  # (terms, features, draws); here term 0 is the effect
    prior_sd: np.ndarray  # (terms, draws)
    noise_shape: np.ndarray  # (draws,)

    @classmethod
    def join(cls, records: list[SideRecord]) -> SideDraws:
        """Empties the records as it goes, so that the draws are never held twice."""
        dimensions, (draws, entities) = len(records[0].packed), records[0].bias.shape
        bias = np.empty((entities, draws * len(records)), f32)
        for chain, record in enumerate(records):
            _transpose(record.bias, bias, chain)
            del record.bias
        packed = np.empty((dimensions, *bias.shape), np.int8)
        for dimension in range(dimensions):
            for chain, record in enumerate(records):
                _transpose(record.packed.pop(0), packed[dimension], chain)
        small = (
            _draws_last([getattr(record, name) for record in records]) for name in cls._fields[2:]
        )
        return cls(bias, packed, *small)

    def read(self, entities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Effects and tastes (terms, members, draws), and half the log of the noise precisions."""
        value = self.packed.take(entities, axis=1) * self.step[:, None]
        log_inverse_sd = value[0].copy()
        value[0] = self.bias[entities]
        return value, log_inverse_sd

    def write(self, entities: np.ndarray, value: np.ndarray, log_inverse_sd: np.ndarray) -> None:
        """The inverse of `read`. Where a byte falls short of the values, its step grows."""
        self.bias[entities] = value[0]
        for packed, step, exact in zip(
            self.packed, self.step, [log_inverse_sd, *value[1:]], strict=True
        ):
            needed = np.abs(exact).max(axis=0, initial=0) / 127
            short = np.flatnonzero(needed > 1.001 * step)
            packed[:, short] = np.rint(packed[:, short] * (step[short] / needed[short]))
            step[short] = needed[short]
            packed[entities] = np.rint(exact / step).clip(-127, 127)


def _transpose(source: np.ndarray, target: np.ndarray, chain: int) -> None:
    draws = slice(chain * len(source), (chain + 1) * len(source))
    for entities in blocks(len(target), 1024):
        target[entities, draws] = source[:, entities].T


def _draws_last(chains: list[np.ndarray]) -> np.ndarray:
    return np.ascontiguousarray(np.moveaxis(np.concatenate(chains), 0, -1))


@dataclass(frozen=True, eq=False)
class RatingDraws:
    """The posterior of the rating model. Draws run along the last axis, chain after chain."""

    users: SideDraws
    items: SideDraws
    cutpoints: np.ndarray  # (levels - 1, draws)
    slopes: np.ndarray  # (covariates, draws)
    priors: Priors
    sampling: Sampling
    feature_maps: tuple[FeatureMap, FeatureMap]

    @classmethod
    def join(
        cls,
        chains: list[Chain],
        priors: Priors,
        sampling: Sampling,
        feature_maps: tuple[FeatureMap, FeatureMap],
    ) -> RatingDraws:
        return cls(
            SideDraws.join([chain.users for chain in chains]),
            SideDraws.join([chain.items for chain in chains]),
            _draws_last([chain.cutpoints for chain in chains]),
            _draws_last([chain.slopes for chain in chains]),
            priors,
            sampling,
            feature_maps,
        )

    @property
    def count(self) -> int:
        return self.cutpoints.shape[1]

    def write(
        self, side: int, entities: np.ndarray, value: np.ndarray, log_inverse_sd: np.ndarray
    ) -> None:
        """`SideDraws.write` for users (side 0) or items (1), whose first taste is their effect."""
        if side and self.priors.rank:
            value[SENSITIVITY] = value[0]
        (self.users, self.items)[side].write(entities, value, log_inverse_sd)

    def thinned(self, count: int) -> RatingDraws:
        """At most `count` evenly spaced draws."""
        kept = np.linspace(0, self.count - 1, min(count, self.count)).round().astype(int)
        users, items = (
            SideDraws(*(array.take(kept, axis=-1) for array in side))
            for side in (self.users, self.items)
        )
        cutpoints, slopes = self.cutpoints.take(kept, axis=-1), self.slopes.take(kept, axis=-1)
        return replace(self, users=users, items=items, cutpoints=cutpoints, slopes=slopes)

    def in_blocks(self, user: np.ndarray, item: np.ndarray) -> Iterator[tuple[slice, Latent]]:
        """The latent scores of many pairs, in blocks that fit the cache."""
        for rows in blocks(len(user), max(1, 200_000 // self.count)):
            yield rows, self.latent(user[rows], item[rows])

    def latent(
        self, user: np.ndarray, item: np.ndarray, covariates: np.ndarray | None = None
    ) -> Latent:
        """The latent score of each pair of codes in each draw. Ask in blocks of a few thousand."""
        codes = (np.array(code, dtype=np.int32) for code in (user, item))
        mean, inverse_sd = _latent(self.users, self.items, *codes)
        if covariates is not None:
            mean += covariates.astype(f32) @ self.slopes
        return Latent(mean, inverse_sd, self.cutpoints)


@fast_kernel
def _latent(
    users: SideDraws, items: SideDraws, user: np.ndarray, item: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    dimensions, draws = users.step.shape
    means, inverse_sds = np.empty((len(user), draws), f32), np.empty((len(user), draws), f32)
    product_step = np.empty((dimensions, draws), f32)
    for dimension in range(dimensions):
        for s in range(draws):
            product_step[dimension, s] = users.step[dimension, s] * items.step[dimension, s]
    for n in range(len(user)):
        u, i, mean, inverse_sd = user[n], item[n], means[n], inverse_sds[n]
        of_user, of_item = users.bias[u], items.bias[i]
        p, q = users.packed[0, u], items.packed[0, i]
        for s in range(draws):
            mean[s] = of_user[s] + of_item[s]
            inverse_sd[s] = fastmath.exp(
                users.step[0, s] * f32(p[s]) + items.step[0, s] * f32(q[s])
            )
        for dimension in range(1, dimensions):
            p, q, step = (
                users.packed[dimension, u],
                items.packed[dimension, i],
                product_step[dimension],
            )
            for s in range(draws):
                mean[s] += step[s] * f32(p[s]) * f32(q[s])
    return means, inverse_sds
