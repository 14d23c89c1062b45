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
from bayestrust.ordinal.observed import ITEMS
from bayestrust.ordinal.priors import BIAS, NOISE, SENSITIVITY, Priors
from bayestrust.ordinal.sampling import Sampling


class SideDraws(NamedTuple):
    """Draws for the users or the items, along the last axis.

    The last entity is the cold-start row, which stands for any unknown id. Factors and noise take
    a byte each, and their value is `packed * step`. Row `NOISE` of `packed` is the log of the
    inverse noise sd, and the other rows are factors.
    """

    bias: np.ndarray  # (entities, draws) float32
    packed: np.ndarray  # (dims, entities, draws) int8
    step: np.ndarray  # (dims, draws)
    coefficient: np.ndarray  # (dims, features, draws); these dimensions start with `BIAS`
    prior_sd: np.ndarray  # (dims, draws)
    noise_shape: np.ndarray  # (draws,)

    @classmethod
    def join(cls, records: list[SideRecord]) -> SideDraws:
        """Empties the records as it goes, so that the draws are never held twice."""
        dims, (draws, entities) = len(records[0].packed), records[0].bias.shape
        bias = np.empty((entities, draws * len(records)), f32)
        for chain, record in enumerate(records):
            _transpose(record.bias, bias, chain)
            del record.bias
        packed = np.empty((dims, *bias.shape), np.int8)
        for dim in range(dims):
            for chain, record in enumerate(records):
                _transpose(record.packed.pop(0), packed[dim], chain)
        small = (
            _draws_last([getattr(record, name) for record in records]) for name in cls._fields[2:]
        )
        return cls(bias, packed, *small)

    def read(self, entities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Biases and factors (dims, entities, draws), and the log inverse noise sds."""
        value = self.packed.take(entities, axis=1) * self.step[:, None]
        log_inverse_sd = value[NOISE].copy()
        value[BIAS] = self.bias[entities]
        return value, log_inverse_sd

    def write(self, entities: np.ndarray, value: np.ndarray, log_inverse_sd: np.ndarray) -> None:
        """The inverse of `read`. Where a byte falls short of the values, its step grows."""
        self.bias[entities] = value[BIAS]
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
    """The posterior of the rating model. Draws run along the last axis, chain after chain.

    Attributes
    ----------
    users, items : SideDraws
        Each side's biases, latent factors and noise, and the parameters of their priors.
    cutpoints : ndarray of shape (levels - 1, draws)
        Where one level of the scale ends and the next begins.
    slopes : ndarray of shape (covariates, draws)
        The coefficients of any covariates.
    priors : Priors
    sampling : Sampling
    feature_maps : tuple of FeatureMap
        What gives a user, and an item, its implicit features.
    """

    users: SideDraws
    items: SideDraws
    cutpoints: np.ndarray
    slopes: np.ndarray
    priors: Priors
    sampling: Sampling
    feature_maps: tuple[FeatureMap, FeatureMap]

    @property
    def count(self) -> int:
        """The number of draws, over all chains."""
        return self.cutpoints.shape[1]

    def thinned(self, count: int) -> RatingDraws:
        """Keep evenly spaced draws.

        Parameters
        ----------
        count : int
            The most draws to keep.

        Returns
        -------
        RatingDraws

        Examples
        --------
        >>> import bayestrust as bt
        >>> from bayestrust.ordinal import RatingModel, Sampling
        >>> model = RatingModel.of(bt.datasets.simulate(users=30), bt.Priors(rank=2))
        >>> draws = model.sample(Sampling(chains=2, draws=10, thin=1))
        >>> draws.count, draws.thinned(4).count
        (20, 4)
        """
        kept = np.linspace(0, self.count - 1, min(count, self.count)).round().astype(int)
        users, items = (
            SideDraws(*(array.take(kept, axis=-1) for array in side))
            for side in (self.users, self.items)
        )
        cutpoints, slopes = self.cutpoints.take(kept, axis=-1), self.slopes.take(kept, axis=-1)
        return replace(self, users=users, items=items, cutpoints=cutpoints, slopes=slopes)

    def in_blocks(self, user: np.ndarray, item: np.ndarray) -> Iterator[tuple[slice, Latent]]:
        """The latent scores of many pairs, in blocks that fit the processor's cache.

        Parameters
        ----------
        user, item : ndarray of int
            The codes of each pair. The code -1 is the cold-start row.

        Yields
        ------
        rows : slice
            The pairs of this block.
        latent : Latent

        Examples
        --------
        >>> import bayestrust as bt
        >>> from bayestrust.ordinal import RatingModel, Sampling
        >>> model = RatingModel.of(bt.datasets.simulate(users=30), bt.Priors(rank=2))
        >>> draws = model.sample(Sampling(chains=2, draws=10, thin=1))
        >>> [rows for rows, _ in draws.in_blocks(np.zeros(15_000), np.zeros(15_000))]
        [slice(0, 10000, None), slice(10000, 15000, None)]
        """
        for rows in blocks(len(user), max(1, 200_000 // self.count)):
            yield rows, self.latent(user[rows], item[rows])

    def latent(
        self, user: np.ndarray, item: np.ndarray, covariates: np.ndarray | None = None
    ) -> Latent:
        """The latent score of each pair in each draw. For many pairs, use `in_blocks`.

        Parameters
        ----------
        user, item : ndarray of int
            The codes of each pair. The code -1 is the cold-start row.
        covariates : ndarray of shape (pairs, covariates), optional
            Left out, they count as 0.

        Returns
        -------
        Latent

        Examples
        --------
        >>> import bayestrust as bt
        >>> from bayestrust.ordinal import RatingModel, Sampling
        >>> model = RatingModel.of(bt.datasets.simulate(users=30), bt.Priors(rank=2))
        >>> draws = model.sample(Sampling(chains=2, draws=10, thin=1))
        >>> draws.latent(np.array([0, 1, -1]), np.array([5, 5, 5])).mean.shape
        (3, 20)
        """
        codes = (np.array(code, dtype=np.int32) for code in (user, item))
        mean, inverse_sd = _latent(self.users, self.items, *codes)
        if covariates is not None:
            mean += covariates.astype(f32) @ self.slopes
        return Latent(mean, inverse_sd, self.cutpoints)


def join_chains(
    chains: list[Chain],
    priors: Priors,
    sampling: Sampling,
    feature_maps: tuple[FeatureMap, FeatureMap],
) -> RatingDraws:
    return RatingDraws(
        SideDraws.join([chain.users for chain in chains]),
        SideDraws.join([chain.items for chain in chains]),
        _draws_last([chain.cutpoints for chain in chains]),
        _draws_last([chain.slopes for chain in chains]),
        priors,
        sampling,
        feature_maps,
    )


def write_entities(
    draws: RatingDraws,
    side: int,
    entities: np.ndarray,
    value: np.ndarray,
    log_inverse_sd: np.ndarray,
) -> None:
    """`SideDraws.write` for one side. An item's first factor is kept equal to its bias."""
    if side == ITEMS and draws.priors.rank:
        value[SENSITIVITY] = value[BIAS]
    (draws.users, draws.items)[side].write(entities, value, log_inverse_sd)


@fast_kernel
def _latent(
    users: SideDraws, items: SideDraws, user: np.ndarray, item: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """mean = user bias + item bias + the dot product of their factors."""
    dims, draws = users.step.shape
    means, inverse_sds = np.empty((len(user), draws), f32), np.empty((len(user), draws), f32)
    product_step = np.empty((dims, draws), f32)
    for dim in range(dims):
        for s in range(draws):
            product_step[dim, s] = users.step[dim, s] * items.step[dim, s]
    for n in range(len(user)):
        u, i, mean, inverse_sd = user[n], item[n], means[n], inverse_sds[n]
        of_user, of_item = users.bias[u], items.bias[i]
        p, q = users.packed[NOISE, u], items.packed[NOISE, i]
        for s in range(draws):
            mean[s] = of_user[s] + of_item[s]
            inverse_sd[s] = fastmath.exp(
                users.step[NOISE, s] * f32(p[s]) + items.step[NOISE, s] * f32(q[s])
            )
        for dim in range(1, dims):
            p, q, step = (users.packed[dim, u], items.packed[dim, i], product_step[dim])
            for s in range(draws):
                mean[s] += step[s] * f32(p[s]) * f32(q[s])
    return means, inverse_sds
