"""The rating model bound to its data: the entry point of this layer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from bayestrust.core.parallel import map_tasks
from bayestrust.data.dataset import Dataset
from bayestrust.ordinal.draws import RatingDraws
from bayestrust.ordinal.features import FeatureMap, who_rated
from bayestrust.ordinal.gibbs.chain import run_chain
from bayestrust.ordinal.observed import ObservedRatings
from bayestrust.ordinal.priors import Priors
from bayestrust.ordinal.sampling import Sampling

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, eq=False)
class RatingModel:
    """Ordinal ratings with effects, tastes and a noise scale for each user and item.

    Each side has one member more than the data: a stranger without ratings, whom the code -1
    reaches, so that unknown ids need no path of their own.
    """

    observed: ObservedRatings
    priors: Priors
    feature_maps: tuple[FeatureMap, FeatureMap]

    @classmethod
    def of(cls, data: Dataset, priors: Priors, *, seed: int = 0, n_jobs: int = -1) -> RatingModel:
        shape = len(data.users), len(data.items), len(data.scale)
        return cls.of_codes(
            data.user, data.item, data.level, shape, priors, seed=seed, n_jobs=n_jobs
        )

    @classmethod
    def of_codes(
        cls,
        user: np.ndarray,
        item: np.ndarray,
        level: np.ndarray,
        shape: tuple[int, int, int],
        priors: Priors,
        *,
        covariates: np.ndarray | None = None,
        seed: int = 0,
        n_jobs: int = -1,
    ) -> RatingModel:
        """`shape` counts users, items and levels; `covariates` has one row per rating."""
        rng = np.random.default_rng(seed)
        by_user = who_rated(user, item, (shape[0] + 1, shape[1] + 1))
        sides = [by_user, by_user.T.tocsr()]
        feature_maps, features = zip(
            *map_tasks(_learn_features, sides, shared=(priors.features, seed), n_jobs=n_jobs),
            strict=True,
        )
        # Sums per user stall on consecutive ratings by one user, and miss the cache on ratings in
        # random order. So shuffle within blocks of users.
        order = rng.permutation(len(user))
        order = order[np.argsort((user[order] >> 11).astype(np.uint16), kind="stable")]
        covariates = np.empty((len(user), 0)) if covariates is None else covariates
        observed = ObservedRatings(
            user[order].astype(np.uint32),
            item[order].astype(np.uint32),
            level[order].astype(np.uint8),
            shape[2],
            features[0],
            features[1],
            np.ascontiguousarray(covariates[order].T, dtype=np.float32),
        )
        return cls(observed, priors, (feature_maps[0], feature_maps[1]))

    def sample(
        self, sampling: Sampling, *, seed: int = 0, n_jobs: int = -1, progress: str | None = None
    ) -> RatingDraws:
        sampling = sampling.sized_for(self.observed, self.priors)
        chains = map_tasks(
            run_chain,
            np.random.SeedSequence(seed).spawn(sampling.chains),
            shared=(self.observed, self.priors, sampling),
            n_jobs=n_jobs,
            progress=progress,
            steps=sampling.sweeps,
        )
        return RatingDraws.join(list(chains), self.priors, sampling, self.feature_maps)

    def to_pymc(self) -> pm.Model:
        from bayestrust.ordinal.pymc_model import rating_model

        return rating_model(self.observed, self.priors)


def _learn_features(
    rated: sparse.csr_array, components: int, seed: int
) -> tuple[FeatureMap, np.ndarray]:
    feature_map = FeatureMap.learn(rated, components, np.random.default_rng(seed))
    return feature_map, feature_map.features(rated)
